package codec

import (
	"cmp"
	"errors"
	"math/bits"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// Summary says which of the features that a broker acts on some messages use.
// Times are in microseconds since 1970.
type Summary struct {
	FirstExpiry int64 // the earliest, or 0 if none expires
	FirstDue    int64 // the earliest delivery time, or 0 if none has one
	Delayed     int   // how many have a delivery time
	Groups      bool
	DedupKeys   bool
}

// Earlier returns the earlier of two times, of which 0 means never.
func Earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

func (s *Summary) add(v *View) {
	s.FirstExpiry, s.FirstDue = Earlier(s.FirstExpiry, v.Expiry), Earlier(s.FirstDue, v.DeliveryTime)
	if v.DeliveryTime != 0 {
		s.Delayed++
	}
	s.Groups, s.DedupKeys = s.Groups || len(v.Group) > 0, s.DedupKeys || len(v.DedupKey) > 0
}

// Scan validates the first n messages of b, adds them to s and returns what
// follows them. It allocates nothing.
func (s *Summary) Scan(b []byte, n, maxBodySize int) ([]byte, error) {
	for range n {
		body, fields, rest, err := readBody(b)
		if err == nil && fields > 1 {
			var v View
			if rest, err = v.readHeaders(rest, fields, true); err == nil && fields > fieldGroup {
				s.add(&v)
			}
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

// Skip returns what follows the first n messages of b, which [Summary.Scan] has passed.
func Skip(b []byte, n int) []byte {
	for range n {
		_, fields, rest, _ := readBody(b)
		if b = rest; fields > 1 {
			b, _ = new(View).readHeaders(b, fields, false)
		}
	}
	return b
}

func readBody(b []byte) (body []byte, fields uint32, rest []byte, err error) {
	// Most messages are short, and are read several times on their way.
	const fixarray, bin8 = 0x90, 0xc4
	if len(b) > 2 && b[0] > fixarray && b[0] <= fixarray+fieldCount && b[1] == bin8 && int(b[2]) <= len(b)-3 {
		end := 3 + int(b[2])
		return b[3:end], uint32(b[0] - fixarray), b[end:], nil
	}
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
	"body", "body kind", "properties", "correlation id", "reply-to", "type", "group", "expiry", "delivery time", "dedup key",
	"id", "timestamp", "protocol data",
}

// invalidMessage names the part that err is about, unless err names a limit.
func invalidMessage(part string, err error) error {
	if e := AsError(err); e.Code == CodeTooLarge {
		return e
	}
	return Errorf(CodeInvalidMessage, "bad message %s: %v", part, err)
}

// readHeaders reads the fields after the body. Without check it makes sure
// only of their lengths.
func (v *View) readHeaders(all []byte, fields uint32, check bool) ([]byte, error) {
	// Nothing past the limit is looked at.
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
			var kind uint64
			if kind, b, err = msgp.ReadUint64Bytes(b); err == nil {
				v.Kind, err = BodyKind(kind), checkKind(kind)
			}
		case fieldProperties:
			v.Properties, b, err = cutProperties(b, check)
		case fieldCorrelationID:
			v.CorrelationID, b, err = readLabel(b, check)
		case fieldReplyTo:
			if v.ReplyTo, b, err = readString(b, check); check && err == nil {
				_, err = parseConcrete(msgp.UnsafeString(v.ReplyTo))
			}
		case fieldType:
			v.Type, b, err = readLabel(b, check)
		case fieldGroup:
			v.Group, b, err = readLabel(b, check)
		case fieldExpiry:
			v.Expiry, b, err = msgp.ReadInt64Bytes(b)
		case fieldDeliveryTime:
			v.DeliveryTime, b, err = msgp.ReadInt64Bytes(b)
		case fieldDedupKey:
			v.DedupKey, b, err = readLabel(b, check)
		case fieldOriginID:
			if v.Origin.ID, b, err = readString(b, check); check && err == nil {
				err = checkIDText(v.Origin.ID)
			}
		case fieldOriginTimestamp:
			v.Origin.Timed = true
			v.Origin.Timestamp, b, err = msgp.ReadInt64Bytes(b)
		default:
			v.Origin.Extra, b, err = msgp.ReadBytesZC(b)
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

// CopyHeaders sets m's headers from v. Its properties alias v's.
func (v *View) CopyHeaders(m *Message) (err error) {
	m.Kind, m.Properties = v.Kind, EncodedProperties(v.Properties)
	m.CorrelationID, m.Type, m.Group, m.DedupKey = string(v.CorrelationID), string(v.Type), string(v.Group), string(v.DedupKey)
	if v.Expiry != 0 {
		m.Expiry = time.UnixMicro(v.Expiry)
	}
	if v.DeliveryTime != 0 {
		m.DeliveryTime = time.UnixMicro(v.DeliveryTime)
	}
	if m.ID.Text = string(v.Origin.ID); v.Origin.Timed {
		m.Timestamp = time.UnixMicro(v.Origin.Timestamp)
	}
	if len(v.ReplyTo) > 0 {
		m.ReplyTo, err = parseConcrete(string(v.ReplyTo))
	}
	return err
}

// Decoder reads the messages of one delivery in turn. It relies on the broker
// to have checked their text.
type Decoder struct {
	shared Message // what the delivery says of all its messages
	data   []byte
	mask   uint64 // of a sparse delivery: those that remain
	index  uint64 // of the next message in a dense one
}

// Reset starts on the messages of d, which the decoder borrows. They are from
// the consumer's own destination, unless d names another.
func (dec *Decoder) Reset(d *Delivery, from Destination) {
	*dec = Decoder{
		shared: Message{
			NonPersistent: !d.Persistent,
			Priority:      d.Priority,
			ID:            d.First,
			Timestamp:     time.UnixMicro(d.Timestamp),
			Destination:   cmp.Or(d.From, from),
			Redeliveries:  d.Redeliveries,
		},
		data: d.Messages,
		mask: d.Mask,
	}
}

// Next decodes the next message into m, whose Body and Properties then alias
// the delivery.
func (dec *Decoder) Next(m *Message) error {
	body, fields, rest, err := readBody(dec.data)
	if err != nil {
		return err
	}
	*m = dec.shared
	m.Body = body[:len(body):len(body)]
	if dec.mask != 0 {
		dec.index = uint64(bits.TrailingZeros64(dec.mask))
		dec.mask &= dec.mask - 1
	}
	m.ID.Seq += dec.index
	dec.index++
	if fields > 1 {
		var v View
		if rest, err = v.readHeaders(rest, fields, false); err == nil {
			err = v.CopyHeaders(m)
		}
	}
	dec.data = rest
	return err
}

// Remaining returns the number of bytes not yet decoded.
func (dec *Decoder) Remaining() int { return len(dec.data) }
