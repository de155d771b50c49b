package stomp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"strconv"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/engine"
)

const (
	// Frames are gathered in a buffer of pieceSize, which is handed to the
	// connection once a message might not fit.
	pieceSize = 64 << 10
	pieceFull = pieceSize - 2*largeBody
	// largeBody and more goes out by reference.
	largeBody = 4 << 10
)

var idSeed = maphash.MakeSeed()

// keyOf is never 0.
func keyOf(messageID []byte) uint64 { return maphash.Bytes(idSeed, messageID) | 1 }

// Deliver is part of [engine.Sink].
func (f *feed) Deliver(d engine.Delivery) {
	defer d.Hold.Release()
	sub, s := f.subscription, f.subscription.session
	f.repeated = d.Redeliveries > 0
	var sharedSpace [256]byte
	var idSpace, escapedSpace, timeSpace [64]byte
	shared := f.appendShared(sharedSpace[:0], &d)
	// Ids of one delivery differ only in their last part.
	stem := codec.ID{Stream: d.First.Stream}.Append(idSpace[:0])
	stem = stem[:len(stem)-1]
	escapedStem := stomp.AppendEscaped(escapedSpace[:0], s.version, stem)
	timestamp := stomp.AppendNumber(timeSpace[:0], "timestamp", d.Timestamp/1000)
	byID := sub.mode != auto && s.version < stomp.V12
	if !byID {
		sub.note(sent{sub.numbered, uint64(d.Count), f, d.Tag, 0})
	}

	out := codec.GetBuffer(pieceSize)
	var v codec.View
	tag := d.Tag
	for native := range d.Each(&v) {
		b, id := out.B, v.Origin.ID
		b = append(b, shared...)
		if len(id) > 0 {
			b = stomp.AppendEscaped(b, s.version, id)
		} else {
			id = strconv.AppendUint(stem, native.Seq, 10)
			b = append(append(b, escapedStem...), id[len(stem):]...)
		}
		if b = append(b, '\n'); byID {
			sub.note(sent{sub.numbered, 1, f, tag, keyOf(id)})
		} else if sub.mode != auto {
			b = append(strconv.AppendUint(append(b, sub.ackStem...), sub.numbered, 10), '\n')
		}
		sub.numbered, tag = sub.numbered+1, tag+1
		if v.Origin.Timed {
			b = stomp.AppendNumber(b, "timestamp", v.Origin.Timestamp/1000)
		} else {
			b = append(b, timestamp...)
		}
		out.B = s.appendHeaders(b, &v)
		if s.appendBody(out, &v, d.Hold); len(out.B) >= pieceFull {
			s.conn.WriteHeld(out.B, s.conn.Engine().HoldBuffer(out))
			out = codec.GetBuffer(pieceSize)
		}
	}
	s.conn.Write(out.B)
	codec.PutBuffer(out)
}

// appendShared appends the start of each of d's frames, up to its id.
func (f *feed) appendShared(b []byte, d *engine.Delivery) []byte {
	s := f.subscription.session
	b = append(b, f.subscription.start...)
	if d.From == (codec.Destination{}) {
		b = s.appendDestination(b, "destination", f.from)
	} else {
		b = s.appendDestination(b, "destination", d.From)
	}
	b = stomp.AppendNumber(b, "priority", int64(d.Priority.Level()))
	// Said either way, so that a message keeps its mode when it is sent on.
	b = append(strconv.AppendBool(append(b, "persistent:"...), d.Persistent), '\n')
	if d.Redeliveries > 0 {
		b = append(b, "redelivered:true\n"...)
	}
	return append(b, "message-id:"...)
}

func (s *session) appendHeaders(b []byte, v *codec.View) []byte {
	if v.Expiry == 0 {
		b = append(b, "expires:0\n"...)
	} else {
		b = stomp.AppendNumber(b, "expires", max(v.Expiry/1000, 1))
	}
	if len(v.CorrelationID) > 0 {
		b = stomp.AppendHeader(b, s.version, "correlation-id", v.CorrelationID)
	}
	if len(v.ReplyTo) > 0 {
		b = s.appendStored(b, "reply-to", v.ReplyTo)
	}
	if len(v.Type) > 0 {
		b = stomp.AppendHeader(b, s.version, "type", v.Type)
	}
	if len(v.Group) > 0 {
		b = stomp.AppendHeader(b, s.version, "JMSXGroupID", v.Group)
	}
	if len(v.Properties) > 0 {
		b = s.appendProperties(b, v)
	}
	return b
}

// appendStored appends a destination that a message has as text, if it is one.
func (s *session) appendStored(b []byte, header string, text []byte) []byte {
	d, err := codec.ParseDestination(msgp.UnsafeString(text))
	if err != nil {
		return b
	}
	return s.appendDestination(b, header, d)
}

func (s *session) appendProperties(b []byte, v *codec.View) []byte {
	n, rest, _ := msgp.ReadMapHeaderBytes(v.Properties) // the engine has checked them
	for range n {
		var name []byte
		name, rest, _ = msgp.ReadStringZC(rest)
		value := rest
		if rest, _ = msgp.Skip(rest); len(name) == 0 || msgp.IsNil(value) || isTaken(name, v) {
			continue
		}
		b = append(appendValue(stomp.AppendName(b, s.version, name), s.version, value[:len(value)-len(rest)]), '\n')
		if string(name) == codec.PropertyOriginalDestination {
			text, _, _ := msgp.ReadStringZC(value)
			b = s.appendStored(b, "original-destination", text)
		}
	}
	return b
}

// isTaken reports whether a property would pass for one of the frame's own headers.
func isTaken(name []byte, v *codec.View) bool {
	switch role := roleOf(name); role {
	case correlationID:
		return len(v.CorrelationID) > 0
	case replyTo:
		return len(v.ReplyTo) > 0
	case messageType:
		return len(v.Type) > 0
	case group:
		return len(v.Group) > 0
	case contentType:
		return v.Kind != codec.BytesBody && v.Kind != codec.TextBody && v.Kind != codec.NoBody
	default:
		return role != property && role != originalDestination
	}
}

// appendValue appends the text of the property's value that starts encoded.
func appendValue(b []byte, version stomp.Version, encoded []byte) []byte {
	switch msgp.NextType(encoded) {
	case msgp.StrType:
		text, _, _ := msgp.ReadStringZC(encoded)
		return stomp.AppendEscaped(b, version, text)
	case msgp.BinType:
		data, _, _ := msgp.ReadBytesZC(encoded)
		return base64.StdEncoding.AppendEncode(b, data)
	case msgp.MapType, msgp.ArrayType:
		if text := toJSON(encoded); text != nil {
			defer codec.PutBuffer(text)
			return stomp.AppendEscaped(b, version, text.B)
		}
		return base64.StdEncoding.AppendEncode(b, encoded)
	case msgp.BoolType:
		value, _, _ := msgp.ReadBoolBytes(encoded)
		return strconv.AppendBool(b, value)
	case msgp.Float32Type:
		value, _, _ := msgp.ReadFloat32Bytes(encoded)
		return strconv.AppendFloat(b, float64(value), 'g', -1, 32)
	case msgp.Float64Type:
		value, _, _ := msgp.ReadFloat64Bytes(encoded)
		return strconv.AppendFloat(b, value, 'g', -1, 64)
	}
	value, _, _ := msgp.ReadInt64Bytes(encoded)
	return strconv.AppendInt(b, value, 10)
}

// appendBody ends the frame that out ends with.
func (s *session) appendBody(out *codec.Buffer, v *codec.View, hold engine.Hold) {
	body, sized := v.Body, true
	var converted *codec.Buffer
	switch v.Kind {
	case codec.BytesBody:
	case codec.NoBody:
		body, sized = nil, false
	case codec.TextBody:
		// Text that is not UTF-8 goes as bytes, which no client will try to decode.
		if valid := utf8.Valid(body); valid && bytes.IndexByte(body, 0) < 0 {
			sized = false
		} else if valid {
			out.B = append(out.B, "amq-msg-type:text\n"...)
		}
	case codec.JavaObjectBody:
		out.B = append(out.B, "content-type:application/x-java-serialized-object\n"...)
	default:
		if converted = toJSON(body); converted == nil {
			out.B = append(out.B, "content-type:application/msgpack\n"...)
		} else {
			body, out.B = converted.B, append(out.B, "content-type:application/json\n"...)
		}
	}
	if sized {
		out.B = stomp.AppendNumber(out.B, "content-length", int64(len(body)))
	}
	if len(body) < largeBody {
		if out.B = stomp.AppendBody(out.B, body); converted != nil {
			codec.PutBuffer(converted)
		}
		return
	}
	s.conn.Write(append(out.B, '\n'))
	if converted != nil {
		s.conn.WriteHeld(body, s.conn.Engine().HoldBuffer(converted))
	} else {
		s.conn.WriteHeld(body, hold.Another())
	}
	out.B = append(out.B[:0], 0)
}

// toJSON returns nil for a body that has no JSON form, such as one with a NaN.
func toJSON(body []byte) *codec.Buffer {
	buf := codec.GetBuffer(2 * len(body))
	text := bytes.NewBuffer(buf.B)
	if _, err := msgp.UnmarshalAsJSON(text, body); err != nil || !json.Valid(text.Bytes()) {
		codec.PutBuffer(buf)
		return nil
	}
	buf.B = text.Bytes()
	return buf
}
