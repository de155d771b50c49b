package codec

import (
	"iter"
	"math/bits"

	"github.com/tinylib/msgp/msgp"
)

// View is an encoded message's fields, which alias it.
type View struct {
	Body                         []byte
	Kind                         BodyKind
	Properties                   []byte
	CorrelationID, ReplyTo, Type []byte
	Group, DedupKey              []byte
	Expiry, DeliveryTime         int64 // microseconds since 1970, or 0
	Origin                       Origin
}

// Origin is what a message keeps of the protocol that it was sent in.
type Origin struct {
	ID        []byte // the text that stands for its id, in place of the envelope's
	Timestamp int64  // likewise, if Timed; microseconds since 1970
	Timed     bool
	Extra     []byte // only that protocol reads it
}

// Read reads the first message of b, which [Summary.Scan] has passed, and
// returns what follows it.
func (v *View) Read(b []byte) []byte {
	body, fields, rest, _ := readBody(b)
	if *v = (View{Body: body}); fields > 1 {
		rest, _ = v.readHeaders(rest, fields, false)
	}
	return rest
}

// Time returns the timestamp of v, which is in a batch with that envelope.
func (v *View) Time(e *Envelope) int64 {
	if v.Origin.Timed {
		return v.Origin.Timestamp
	}
	return e.Timestamp
}

// ReplyDestination returns ReplyTo, if v has one. Its name aliases v.
func (v *View) ReplyDestination() Destination {
	d, _ := splitDestination(msgp.UnsafeString(v.ReplyTo)) // Scan has passed it
	return d
}

// Append appends v as a message. It checks nothing: see [Summary.Scan].
func (v *View) Append(b []byte) []byte {
	last := v.lastField()
	return v.appendHeaders(msgp.AppendBytes(msgp.AppendArrayHeader(b, uint32(1+last)), v.Body), last)
}

// Size returns a bound, and a close one, on what [View.Append] appends.
func (v *View) Size() int { return len(v.Body) + v.headerBytes() + (1+v.lastField())*msgp.Int64Size }

// CheckLimits reports why [Summary.Scan] would refuse the headers of v, given
// that they are well formed and UTF-8. It leaves room for a reply-to.
func (v *View) CheckLimits() error {
	const longestReplyTo = len("temp-queue://") + MaxNameSize
	if v.headerBytes()-len(v.ReplyTo)+longestReplyTo+fieldCount*msgp.Int64Size > MaxHeaderSize {
		return headersTooLarge()
	}
	if err := EncodedProperties(v.Properties).check(); err != nil {
		return err
	}
	if err := checkIDText(v.Origin.ID); err != nil {
		return invalidMessage(fieldNames[fieldOriginID], err)
	}
	return nil
}

func (v *View) headerBytes() int {
	return len(v.Properties) + len(v.CorrelationID) + len(v.ReplyTo) + len(v.Type) + len(v.Group) + len(v.DedupKey) +
		len(v.Origin.ID) + len(v.Origin.Extra)
}

func (v *View) lastField() int {
	present := [fieldCount]bool{
		fieldBody: true, fieldKind: v.Kind != BytesBody, fieldProperties: len(v.Properties) > 0,
		fieldCorrelationID: len(v.CorrelationID) > 0, fieldReplyTo: len(v.ReplyTo) > 0, fieldType: len(v.Type) > 0,
		fieldGroup: len(v.Group) > 0, fieldExpiry: v.Expiry != 0, fieldDeliveryTime: v.DeliveryTime != 0,
		fieldDedupKey: len(v.DedupKey) > 0, fieldOriginID: len(v.Origin.ID) > 0, fieldOriginTimestamp: v.Origin.Timed,
		fieldOriginExtra: len(v.Origin.Extra) > 0,
	}
	last := fieldCount - 1
	for !present[last] {
		last--
	}
	return last
}

func (v *View) appendHeaders(b []byte, last int) []byte {
	for field := fieldKind; field <= last; field++ {
		switch field {
		case fieldKind:
			b = msgp.AppendUint8(b, uint8(v.Kind))
		case fieldProperties:
			if b = append(b, v.Properties...); len(v.Properties) == 0 {
				b = msgp.AppendNil(b)
			}
		case fieldCorrelationID:
			b = appendText(b, v.CorrelationID)
		case fieldReplyTo:
			b = appendText(b, v.ReplyTo)
		case fieldType:
			b = appendText(b, v.Type)
		case fieldGroup:
			b = appendText(b, v.Group)
		case fieldExpiry:
			b = appendTime(b, v.Expiry, v.Expiry != 0)
		case fieldDeliveryTime:
			b = appendTime(b, v.DeliveryTime, v.DeliveryTime != 0)
		case fieldDedupKey:
			b = appendText(b, v.DedupKey)
		case fieldOriginID:
			b = appendText(b, v.Origin.ID)
		case fieldOriginTimestamp:
			b = appendTime(b, v.Origin.Timestamp, v.Origin.Timed)
		case fieldOriginExtra:
			b = msgp.AppendBytes(b, v.Origin.Extra)
		}
	}
	return b
}

func appendText(b, text []byte) []byte {
	if len(text) == 0 {
		return msgp.AppendNil(b)
	}
	return msgp.AppendStringFromBytes(b, text)
}

func appendTime(b []byte, micros int64, present bool) []byte {
	if !present {
		return msgp.AppendNil(b)
	}
	return msgp.AppendInt64(b, micros)
}

// Each reads d's messages into v in turn, and yields their ids.
func (d *Delivery) Each(v *View) iter.Seq[ID] {
	return func(yield func(ID) bool) {
		for i, rest, mask := 0, d.Messages, d.Mask; i < d.Count; i++ {
			id, index := d.First, i
			if mask != 0 {
				index, mask = bits.TrailingZeros64(mask), mask&(mask-1)
			}
			id.Seq += uint64(index)
			if rest = v.Read(rest); !yield(id) {
				return
			}
		}
	}
}
