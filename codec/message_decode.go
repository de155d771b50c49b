package codec

import (
	"errors"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// SkipMessages validates the first n messages of b and returns what follows
// them. It allocates nothing, and whatever it accepts a [Decoder] can read.
func SkipMessages(b []byte, n, maxBodySize int) ([]byte, error) {
	for range n {
		body, fields, rest, err := readBody(b)
		if err == nil && fields > 1 {
			rest, err = readHeaders(rest, fields, nil)
		}
		if err == nil {
			err = CheckBodySize(len(body), maxBodySize)
		}
		if err != nil {
			return nil, err
		}
		b = rest
	}
	return b, nil
}

func readBody(b []byte) (body []byte, fields uint32, rest []byte, err error) {
	fields, b, err = msgp.ReadArrayHeaderBytes(b)
	if err != nil {
		return nil, 0, nil, invalidMessage("array", err)
	}
	if fields == 0 || fields > fieldCount {
		return nil, 0, nil, Errorf(CodeInvalidMessage, "a message has 1 to %d fields, not %d", fieldCount, fields)
	}
	body, b, err = msgp.ReadBytesZC(b)
	if err != nil {
		return nil, 0, nil, invalidMessage("body", err)
	}
	return body, fields, b, nil
}

var fieldNames = [fieldCount]string{
	"body", "body kind", "properties", "correlation id", "reply-to", "type", "group", "expiry", "delivery time",
}

// invalidMessage names the part that err is about, unless err names a limit.
func invalidMessage(part string, err error) error {
	if e := AsError(err); e.Code == CodeTooLarge {
		return e
	}
	return Errorf(CodeInvalidMessage, "bad message %s: %v", part, err)
}

// readHeaders reads the fields after the body into m, or only checks them if
// m is nil. Nothing in m aliases b.
func readHeaders(all []byte, fields uint32, m *Message) ([]byte, error) {
	// Nothing past the limit is looked at, or allocated for.
	limit := min(len(all), MaxHeaderSize)
	b := all[:limit]
	for field := fieldKind; field < int(fields); field++ {
		if msgp.IsNil(b) {
			b = b[1:]
			continue
		}
		var err error
		switch field {
		case fieldKind:
			b, err = readKind(b, m)
		case fieldProperties:
			b, err = readProperties(b, m)
		case fieldExpiry, fieldDeliveryTime:
			b, err = readTime(b, field, m)
		default:
			b, err = readText(b, field, m)
		}
		if err != nil {
			if limit < len(all) && errors.Is(err, msgp.ErrShortBytes) {
				return nil, headersTooLarge()
			}
			return nil, invalidMessage(fieldNames[field], err)
		}
	}
	return all[limit-len(b):], nil
}

func readKind(b []byte, m *Message) ([]byte, error) {
	kind, b, err := msgp.ReadUint64Bytes(b)
	if err != nil {
		return nil, err
	}
	if m != nil {
		m.Kind = BodyKind(kind)
	}
	return b, checkKind(kind)
}

func readTime(b []byte, field int, m *Message) ([]byte, error) {
	micros, b, err := msgp.ReadInt64Bytes(b)
	switch {
	case err != nil || m == nil:
	case field == fieldExpiry:
		m.Expiry = time.UnixMicro(micros)
	default:
		m.DeliveryTime = time.UnixMicro(micros)
	}
	return b, err
}

func readText(b []byte, field int, m *Message) ([]byte, error) {
	text, b, err := readString(b)
	switch {
	case err != nil:
	case field == fieldReplyTo:
		err = readReplyTo(text, m)
	case m == nil:
	case field == fieldCorrelationID:
		m.CorrelationID = string(text)
	case field == fieldType:
		m.Type = string(text)
	default:
		m.Group = string(text)
	}
	return b, err
}

func readReplyTo(text []byte, m *Message) error {
	if m != nil {
		return m.ReplyTo.UnmarshalText(text)
	}
	_, err := ParseDestination(msgp.UnsafeString(text))
	return err
}

// Decoder reads the messages of one delivery in turn.
type Decoder struct {
	shared  Message // what the delivery says of all its messages
	data    []byte
	offset  int // of the next message in data
	last    int // of the message before it
	nextSeq uint64
}

// Reset starts on the messages of d, which the decoder borrows.
func (dec *Decoder) Reset(d *Delivery, from Destination) {
	*dec = Decoder{
		shared: Message{
			NonPersistent: !d.Persistent,
			Priority:      d.Priority,
			ID:            d.First,
			Timestamp:     time.UnixMicro(d.Timestamp),
			Destination:   from,
			Redeliveries:  d.Redeliveries,
		},
		data:    d.Messages,
		nextSeq: d.First.Seq,
	}
}

// Next decodes the next message into m, whose Body then aliases the delivery.
func (dec *Decoder) Next(m *Message) error {
	body, fields, rest, err := readBody(dec.data[dec.offset:])
	if err != nil {
		return err
	}
	*m = dec.shared
	m.Body = body[:len(body):len(body)]
	m.ID.Seq = dec.nextSeq
	if fields > 1 {
		if rest, err = readHeaders(rest, fields, m); err != nil {
			return err
		}
	}
	dec.last, dec.offset = dec.offset, len(dec.data)-len(rest)
	dec.nextSeq++
	return nil
}

// Unread undoes the last call to Next.
func (dec *Decoder) Unread() {
	dec.offset = dec.last
	dec.nextSeq--
}

// Remaining returns the number of bytes not yet decoded.
func (dec *Decoder) Remaining() int { return len(dec.data) - dec.offset }
