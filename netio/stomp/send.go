package stomp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
	"github.com/spillway-mq/spillway/netio/internal/relay"
)

// role is what a header of a message means.
type role uint8

const (
	property role = iota
	contentType
	originalDestination

	// The rest are not properties.

	ofDelivery // it is about one frame, and does not travel with the message
	destination
	receiptID
	transactionID
	persistent
	priority
	expires
	timestamp
	correlationID
	replyTo
	messageType
	group
	bodyKind
	roleCount
)

func roleOf(name []byte) role {
	switch string(name) {
	case "content-type":
		return contentType
	case "original-destination":
		return originalDestination
	case "content-length", "message-id", "subscription", "ack", "redelivered":
		return ofDelivery
	case "destination":
		return destination
	case "receipt":
		return receiptID
	case "transaction":
		return transactionID
	case "persistent":
		return persistent
	case "priority":
		return priority
	case "expires":
		return expires
	case "timestamp":
		return timestamp
	case "correlation-id":
		return correlationID
	case "reply-to":
		return replyTo
	case "type":
		return messageType
	case "JMSXGroupID":
		return group
	case "amq-msg-type":
		return bodyKind
	}
	return property
}

// known is the first header of each role, or nil.
type known [roleCount][]byte

func (s *session) send(f *stomp.Frame) (err error) {
	var h known
	properties := 0
	for i := range f.Headers {
		if r := roleOf(f.Headers[i].Name); r < ofDelivery {
			properties++
		} else if h[r] == nil {
			h[r] = f.Headers[i].Value
		}
	}
	m := relay.Message{Patient: h[receiptID] == nil}
	m.Body, m.CorrelationID, m.Type, m.Group = f.Body, h[correlationID], h[messageType], h[group]
	if len(h[destination]) == 0 {
		_, err = required(f, "destination")
		return err
	}
	if m.To, err = s.resolve(h[destination]); err != nil {
		return err
	}
	if h[transactionID] != nil {
		t, err := s.transaction(h[transactionID])
		if err != nil {
			return err
		}
		m.Transaction = t.Transaction
	}
	if err := cmp.Or(h.readDelivery(&m), h.readKind(&m, f.Sized), s.readReplyTo(&m, h[replyTo])); err != nil {
		return err
	}
	if opaqueReplyTo := len(h[replyTo]) > 0 && m.ReplyTo == nil; properties > 0 || opaqueReplyTo {
		m.Properties = s.encodeProperties(f, opaqueReplyTo)
	}
	if err := s.outbox.Send(&m, ticket{s.receipts.next(), h[receiptID] != nil}); err != nil {
		return err
	}
	if s.receipts.unasked++; h[receiptID] != nil {
		s.receipts.ask(h[receiptID])
	}
	return nil
}

// readDelivery reads the headers that say how and until when m is delivered.
func (h *known) readDelivery(m *relay.Message) (err error) {
	if m.Persistent = true; h[persistent] != nil {
		if m.Persistent, err = parseBool("persistent", h[persistent]); err != nil {
			return err
		}
	}
	if h[priority] != nil {
		level, ok := stomp.ParseNumber(h[priority])
		if !ok {
			return badHeader("priority", h[priority], "a number from 0 to 9")
		}
		m.Priority = codec.PriorityOf(int(min(level, codec.MaxPriority)))
	}
	if h[expires] != nil {
		if m.Expiry, err = parseTime("expires", h[expires]); err != nil {
			return err
		}
	}
	if m.Origin.Timed = h[timestamp] != nil; m.Origin.Timed {
		m.Origin.Timestamp, err = parseTime("timestamp", h[timestamp])
	}
	return err
}

func parseTime(name string, value []byte) (micros int64, err error) {
	millis, ok := stomp.ParseNumber(value)
	if !ok {
		return 0, badHeader(name, value, "a whole number of milliseconds since 1970")
	}
	return min(millis, math.MaxInt64/1000) * 1000, nil
}

// readKind keeps a body that was only presumed to be text, and is not, as bytes.
func (h *known) readKind(m *relay.Message, sized bool) error {
	switch kind := h[bodyKind]; {
	case kind == nil && sized || bytes.EqualFold(kind, []byte("bytes")):
	case kind != nil && !bytes.EqualFold(kind, []byte("text")):
		return badHeader("amq-msg-type", kind, "text or bytes")
	case utf8.Valid(m.Body):
		m.Kind = codec.TextBody
	case kind != nil:
		return codec.Errorf(codec.CodeInvalidMessage, "the body is not UTF-8, although amq-msg-type says that it is text")
	}
	return nil
}

// readReplyTo leaves out a header that is not the name of one destination.
func (s *session) readReplyTo(m *relay.Message, header []byte) error {
	if header == nil || !hasPrefix(header) {
		return nil
	}
	to, err := s.resolve(header)
	if err == nil && len(to) == 1 && !to[0].IsPattern() {
		s.replyTo = to[0].Append(s.replyTo[:0])
		m.ReplyTo = s.replyTo
	}
	return err
}

// encodeProperties returns a msgpack map of the first header of each name.
func (s *session) encodeProperties(f *stomp.Frame, withReplyTo bool) []byte {
	const map16, fixmap, fewHeaders = 0xde, 0x80, 64
	var seen map[string]bool // only where comparing each with each would be slow
	if len(f.Headers) > fewHeaders {
		seen = make(map[string]bool, len(f.Headers))
	}
	b, n := s.properties[:0], 0
	b = append(b, map16, 0, 0)
	isDeadLetter := f.Get(codec.PropertyOriginalDestination) != nil
	for i, h := range f.Headers {
		switch r := roleOf(h.Name); {
		case r >= ofDelivery && (r != replyTo || !withReplyTo):
			continue
		case r == originalDestination && isDeadLetter: // each delivery makes it anew
			continue
		case seen == nil:
			if slices.ContainsFunc(f.Headers[:i], func(earlier stomp.Header) bool { return bytes.Equal(earlier.Name, h.Name) }) {
				continue
			}
		case seen[string(h.Name)]:
			continue
		default:
			seen[msgp.UnsafeString(h.Name)] = true
		}
		b, n = msgp.AppendStringFromBytes(msgp.AppendStringFromBytes(b, h.Name), h.Value), n+1
	}
	if s.properties = b; n < 16 {
		b[2] = fixmap | byte(n)
		return b[2:]
	}
	binary.BigEndian.PutUint16(b[1:], uint16(n))
	return b
}
