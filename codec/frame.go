package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"

	"github.com/tinylib/msgp/msgp"
)

// Version is the version of the native protocol.
const Version = 1

// FrameHeaderSize is what precedes a payload: its length as a big-endian
// uint32, then the frame's type.
const FrameHeaderSize = 5

// MaxBatchHeaderSize bounds what precedes the messages in the payload of a
// publish or deliver frame.
const MaxBatchHeaderSize = 128 + MaxNameSize + 1

// FrameType says what a frame's payload holds.
type FrameType uint8

// The frames. A link is a producer or a consumer, numbered by the client.
const (
	FrameHello   FrameType = iota + 1 // client: [Hello]
	FrameWelcome                      // broker: [Welcome]
	FramePing                         // either side: empty
	FrameRequest                      // client: [Request]
	FrameReply                        // broker: [Reply]
	FrameFailure                      // broker: [Failure]
	FramePublish                      // client: [Publish]
	FrameConfirm                      // broker: [Counts] of the first unconfirmed sequence number, and bytes of new credit
	FrameWant                         // client: [Counts] of bytes of credit needed, and bytes given back
	FrameRefusal                      // broker: [Refusal]
	FrameDeliver                      // broker: [Delivery]
	FrameCredit                       // client: [Counts] of further messages and bytes to deliver
	FrameAck                          // client: [Counts] of the first tag and the number of messages to settle
	FrameResume                       // client: [Counts] of the next sequence number, after a refusal of what was sent
)

var frameNames = [...]string{
	FrameHello: "hello", FrameWelcome: "welcome", FramePing: "ping", FrameRequest: "request", FrameReply: "reply",
	FrameFailure: "failure", FramePublish: "publish", FrameConfirm: "confirm", FrameWant: "want", FrameRefusal: "refusal",
	FrameDeliver: "deliver", FrameCredit: "credit", FrameAck: "ack", FrameResume: "resume",
}

func (t FrameType) String() string {
	if t == 0 || int(t) >= len(frameNames) {
		return fmt.Sprintf("type-%d", uint8(t))
	}
	return frameNames[t]
}

func beginFrame(b []byte, t FrameType) []byte { return append(b, 0, 0, 0, 0, byte(t)) }

// endFrame sets the length of the frame that begins at start. The caller will
// send trailing more bytes after b.
func endFrame(b []byte, start, trailing int) []byte {
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-FrameHeaderSize+trailing))
	return b
}

func badFrame(t FrameType, err error) error {
	return Errorf(CodeProtocol, "bad %v frame: %v", t, err)
}

// AppendPing appends a ping frame.
func AppendPing(b []byte) []byte { return beginFrame(b, FramePing) }

// Counts is the payload of the small frames that steer a link. The frame's
// type gives A and B their meaning.
type Counts struct {
	Link uint64
	A, B uint64
}

// AppendCounts appends a frame of type t.
func AppendCounts(b []byte, t FrameType, c Counts) []byte {
	start := len(b)
	b = msgp.AppendArrayHeader(beginFrame(b, t), 3)
	b = msgp.AppendUint64(msgp.AppendUint64(msgp.AppendUint64(b, c.Link), c.A), c.B)
	return endFrame(b, start, 0)
}

// ParseCounts reads the payload of f. A and B are below 2^62, so that they
// can be added without overflow.
func ParseCounts(f Frame) (Counts, error) {
	r := NewReader(f.Payload)
	r.Array(3)
	c := Counts{r.Uint(), r.Uint(), r.Uint()}
	switch {
	case r.Err() != nil:
		return Counts{}, badFrame(f.Type, r.Err())
	case len(r.Rest()) > 0:
		return Counts{}, badFrame(f.Type, errTrailingBytes)
	case max(c.A, c.B) >= 1<<62:
		return Counts{}, badFrame(f.Type, fmt.Errorf("the count %d is out of range", max(c.A, c.B)))
	}
	return c, nil
}

// Publish carries a batch from a producer.
type Publish struct {
	Link uint64
	Envelope
	Messages []byte
}

// AppendPublishHeader appends the frame up to p.Messages, which must follow it.
func AppendPublishHeader(b []byte, p *Publish) []byte {
	start := len(b)
	b = msgp.AppendArrayHeader(beginFrame(b, FramePublish), 2)
	b = AppendEnvelope(msgp.AppendUint64(b, p.Link), &p.Envelope)
	return endFrame(b, start, len(p.Messages))
}

// ParsePublish reads a payload into p. p.Messages aliases it, and is not yet
// validated: see [SkipMessages].
func ParsePublish(payload []byte, p *Publish) (err error) {
	r := NewReader(payload)
	r.Array(2)
	p.Link = r.Uint()
	p.Messages, err = readBatch(&r, FramePublish, &p.Envelope)
	return err
}

// Delivery carries a run of one batch to a consumer.
type Delivery struct {
	Link         uint64
	Tag          uint64 // names the first message in an ack; the others count up from it
	Redeliveries int
	// Mask, unless it is 0, says that the delivery leaves messages out: bit i
	// stands for the one whose id is i after the envelope's.
	Mask uint64
	From Destination // if it may differ from the consumer's
	Envelope
	Messages []byte
}

// AppendDeliveryHeader appends the frame up to d.Messages, which must follow it.
func AppendDeliveryHeader(b []byte, d *Delivery) []byte {
	start := len(b)
	b = msgp.AppendArrayHeader(beginFrame(b, FrameDeliver), 6)
	b = msgp.AppendUint64(msgp.AppendUint64(b, d.Link), d.Tag)
	b = msgp.AppendUint64(msgp.AppendUint64(b, uint64(d.Redeliveries)), d.Mask)
	b, _ = appendDestination(b, d.From) // the broker has validated it
	b = AppendEnvelope(b, &d.Envelope)
	return endFrame(b, start, len(d.Messages))
}

// ParseDelivery reads a payload into d. d.Messages aliases it.
func ParseDelivery(payload []byte, d *Delivery) (err error) {
	r := NewReader(payload)
	r.Array(6)
	d.Link, d.Tag = r.Uint(), r.Uint()
	d.Redeliveries = int(min(r.Uint(), math.MaxInt32))
	d.Mask, d.From = r.Uint(), next(&r, readDestination)
	if d.Messages, err = readBatch(&r, FrameDeliver, &d.Envelope); err == nil && d.Mask != 0 && bits.OnesCount64(d.Mask) != d.Count {
		err = badFrame(FrameDeliver, errors.New("its mask does not match its count"))
	}
	return err
}

func readDestination(b []byte) (d Destination, rest []byte, err error) {
	if msgp.IsNil(b) {
		return d, b[1:], nil
	}
	text, rest, err := msgp.ReadStringBytes(b)
	if err == nil {
		d, err = parseConcrete(text)
	}
	return d, rest, err
}

func readBatch(r *Reader, t FrameType, e *Envelope) ([]byte, error) {
	if r.Err() != nil {
		return nil, badFrame(t, r.Err())
	}
	messages, err := ReadEnvelope(r.Rest(), e)
	if err != nil {
		return nil, badFrame(t, err)
	}
	if e.Count > 1 && len(messages) > MaxBatchSize {
		return nil, badFrame(t, fmt.Errorf("a batch of several messages takes %d bytes; the limit is %d", len(messages), MaxBatchSize))
	}
	return messages, nil
}
