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
	fieldOriginID
	fieldOriginTimestamp
	fieldOriginExtra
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
func HasHeaders(m *Message) bool {
	return m.Kind != BytesBody || len(m.Properties.encoded) > 0 || m.Properties.err != nil ||
		len(m.CorrelationID)+len(m.Type)+len(m.Group)+len(m.DedupKey) > 0 || m.ReplyTo != Destination{} ||
		!m.Expiry.IsZero() || !m.DeliveryTime.IsZero()
}

// EncodeHeaders encodes m's headers into scratch, which the result borrows.
func EncodeHeaders(scratch []byte, m *Message) (Headers, error) {
	v := View{
		Kind: m.Kind, Properties: m.Properties.encoded, Expiry: micros(m.Expiry), DeliveryTime: micros(m.DeliveryTime),
		CorrelationID: msgp.UnsafeBytes(m.CorrelationID), Type: msgp.UnsafeBytes(m.Type),
		Group: msgp.UnsafeBytes(m.Group), DedupKey: msgp.UnsafeBytes(m.DedupKey),
	}
	if v.headerBytes() > MaxHeaderSize {
		return Headers{}, headersTooLarge()
	}
	if m.ReplyTo != (Destination{}) {
		var text [len("temp-queue://") + MaxNameSize]byte
		v.ReplyTo = m.ReplyTo.Append(text[:0])
	}
	last := v.lastField()
	for field := fieldKind; field <= fieldDedupKey; field++ {
		if err := checkField(m, field); err != nil {
			return Headers{}, invalidMessage(fieldNames[field], err)
		}
	}
	b := v.appendHeaders(scratch[:0], last)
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

func checkField(m *Message, field int) error {
	switch field {
	case fieldKind:
		return checkKind(uint64(m.Kind))
	case fieldProperties:
		return m.Properties.check()
	case fieldCorrelationID:
		return checkLabel(m.CorrelationID)
	case fieldReplyTo:
		if m.ReplyTo == (Destination{}) {
			return nil
		}
		return m.ReplyTo.Validate()
	case fieldType:
		return checkLabel(m.Type)
	case fieldGroup:
		return checkLabel(m.Group)
	case fieldDedupKey:
		return checkLabel(m.DedupKey)
	case fieldExpiry:
		return checkTime(m.Expiry)
	default:
		return checkTime(m.DeliveryTime)
	}
}

func checkKind(kind uint64) error {
	if kind > uint64(LastBodyKind) {
		return Errorf(CodeInvalidMessage, "unknown body kind %d", kind)
	}
	return nil
}

func appendDestination(b []byte, d Destination) ([]byte, error) {
	if d == (Destination{}) {
		return msgp.AppendNil(b), nil
	}
	if err := d.Validate(); err != nil {
		return nil, err
	}
	var text [len("temp-queue://") + MaxNameSize]byte
	return msgp.AppendStringFromBytes(b, d.Append(text[:0])), nil
}

// Outside these, UnixMicro wraps around: the far future would become the past.
var earliestTime, latestTime = time.UnixMicro(math.MinInt64), time.UnixMicro(math.MaxInt64)

func checkTime(t time.Time) error {
	if !t.IsZero() && (t.Before(earliestTime) || t.After(latestTime)) {
		return errors.New("it is more than 292,000 years from 1970")
	}
	return nil
}

func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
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
