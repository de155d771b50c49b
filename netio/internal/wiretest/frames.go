package wiretest

import (
	"encoding/binary"

	"github.com/spillway-mq/spillway/codec"
)

// Header returns the start of a frame that claims a payload of size bytes.
func Header(t codec.FrameType, size int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(size)), byte(t))
}

// Frame returns a frame with any payload.
func Frame(t codec.FrameType, payload string) []byte {
	return append(Header(t, len(payload)), payload...)
}

// Hello returns a hello frame of the current version.
func Hello() []byte { return codec.AppendControl(nil, &codec.Hello{Version: codec.Version}) }

// Request returns a request frame.
func Request(req codec.Request) []byte {
	req.ID = max(req.ID, 1) // or it would get no reply
	return codec.AppendControl(nil, &req)
}

// Counts returns a want, credit or ack frame.
func Counts(t codec.FrameType, link, a, b uint64) []byte {
	return codec.AppendCounts(nil, t, codec.Counts{Link: link, A: a, B: b})
}

// Messages encodes messages that have only a body.
func Messages(bodies ...string) (messages []byte) {
	for _, body := range bodies {
		messages = codec.AppendMessage(messages, []byte(body), codec.Headers{})
	}
	return messages
}

// Batch returns a publish frame that claims count persistent messages.
func Batch(link, seq uint64, count int, messages []byte) []byte {
	envelope := codec.Envelope{First: codec.ID{Seq: seq}, Count: count, Persistent: true}
	return append(codec.AppendPublishHeader(nil, &codec.Publish{Link: link, Envelope: envelope, Messages: messages}), messages...)
}
