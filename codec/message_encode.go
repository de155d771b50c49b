package codec

import (
	"errors"
	"math"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// A message is a msgpack array of these fields, commonest first. An absent
// field is nil, and trailing absent fields are left out.
const (
	fieldBody = iota
	fieldKind
	fieldProperties
	fieldCorrelationID
	fieldReplyTo
	fieldType
	fieldGroup
	fieldExpiry
	fieldDeliveryTime
	fieldDedupKey
	fieldCount
)

// Headers is the encoded part of a message that follows its body. Encoding it
// apart tells a sender the message's size, and that it is valid, before any
// of it enters a batch. The zero value stands for a message that is only a body.
type Headers struct {
	fields  uint32
	encoded []byte
}

// Size returns the encoded size in bytes.
func (h Headers) Size() int { return len(h.encoded) }

// HasHeaders reports whether m has anything for [EncodeHeaders] to encode.
func HasHeaders(m *Message) bool { return lastField(m) != fieldBody }

func lastField(m *Message) int {
	switch {
	case m.DedupKey != "":
		return fieldDedupKey
	case !m.DeliveryTime.IsZero():
		return fieldDeliveryTime
	case !m.Expiry.IsZero():
		return fieldExpiry
	case m.Group != "":
		return fieldGroup
	case m.Type != "":
		return fieldType
	case m.ReplyTo != Destination{}:
		return fieldReplyTo
	case m.CorrelationID != "":
		return fieldCorrelationID
	case len(m.Properties.encoded) > 0 || m.Properties.err != nil:
		return fieldProperties
	case m.Kind != BytesBody:
		return fieldKind
	}
	return fieldBody
}

// EncodeHeaders encodes m's headers into scratch, which the result borrows.
func EncodeHeaders(scratch []byte, m *Message) (Headers, error) {
	b, last := scratch[:0], lastField(m)
	for field := fieldKind; field <= last; field++ {
		var err error
		if b, err = appendField(b, m, field); err != nil {
			return Headers{}, invalidMessage(fieldNames[field], err)
		}
	}
	if len(b) > MaxHeaderSize {
		return Headers{}, headersTooLarge()
	}
	return Headers{fields: uint32(last), encoded: b}, nil
}

// overLimit returns the error for MaxHeaderSize or MaxBodySize.
func overLimit(limit int) error {
	if limit == MaxHeaderSize {
		return headersTooLarge()
	}
	return Errorf(CodeTooLarge, "a message body is over the limit of %d bytes", limit)
}

func headersTooLarge() error {
	return Errorf(CodeTooLarge, "headers and properties are over the limit of %d bytes", MaxHeaderSize)
}

// CheckBodySize returns the error for a body past limit, or nil.
func CheckBodySize(size, limit int) error {
	if size <= limit {
		return nil
	}
	return bodyTooLarge(size, limit)
}

func bodyTooLarge(size, limit int) error {
	return Errorf(CodeTooLarge, "a message body of %d bytes is over the broker's limit of %d", size, limit)
}

func appendField(b []byte, m *Message, field int) ([]byte, error) {
	switch field {
	case fieldKind:
		return msgp.AppendUint8(b, uint8(m.Kind)), checkKind(uint64(m.Kind))
	case fieldProperties:
		return m.Properties.appendTo(b)
	case fieldCorrelationID:
		return appendText(b, m.CorrelationID)
	case fieldReplyTo:
		return appendDestination(b, m.ReplyTo)
	case fieldType:
		return appendText(b, m.Type)
	case fieldGroup:
		return appendText(b, m.Group)
	case fieldDedupKey:
		return appendText(b, m.DedupKey)
	case fieldExpiry:
		return appendTime(b, m.Expiry)
	default:
		return appendTime(b, m.DeliveryTime)
	}
}

func checkKind(kind uint64) error {
	if kind > uint64(NoBody) {
		return Errorf(CodeInvalidMessage, "unknown body kind %d", kind)
	}
	return nil
}

func appendText(b []byte, s string) ([]byte, error) {
	if s == "" {
		return msgp.AppendNil(b), nil
	}
	return appendString(b, s, MaxHeaderSize)
}

func appendDestination(b []byte, d Destination) ([]byte, error) {
	if d == (Destination{}) {
		return msgp.AppendNil(b), nil
	}
	if err := d.Validate(); err != nil {
		return nil, err
	}
	var text [len("temp-queue://") + MaxNameSize]byte
	return msgp.AppendStringFromBytes(b, d.appendTo(text[:0])), nil
}

// Outside these, UnixMicro wraps around: the far future would become the past.
var earliestTime, latestTime = time.UnixMicro(math.MinInt64), time.UnixMicro(math.MaxInt64)

func appendTime(b []byte, t time.Time) ([]byte, error) {
	switch {
	case t.IsZero():
		return msgp.AppendNil(b), nil
	case t.Before(earliestTime) || t.After(latestTime):
		return nil, errors.New("it is more than 292,000 years from 1970")
	}
	return msgp.AppendInt64(b, t.UnixMicro()), nil
}

// AppendMessage appends one encoded message to b.
func AppendMessage(b, body []byte, h Headers) []byte {
	b = msgp.AppendBytes(msgp.AppendArrayHeader(b, 1+h.fields), body)
	if h.fields == 0 {
		return b
	}
	return append(b, h.encoded...)
}

// MessageSize returns how many bytes [AppendMessage] appends.
func MessageSize(body []byte, h Headers) int {
	size := len(body) + len(h.encoded)
	switch {
	case len(body) < 1<<8:
		return size + 3
	case len(body) < 1<<16:
		return size + 4
	}
	return size + 6
}
