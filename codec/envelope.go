package codec

import (
	"errors"
	"fmt"

	"github.com/tinylib/msgp/msgp"
)

// Limits on one batch.
const (
	// MaxBatchCount bounds the messages in a batch.
	MaxBatchCount = 1 << 16
	// MaxBatchSize bounds the encoded messages of a batch of more than one.
	MaxBatchSize = 1 << 20
	// BatchOverhead is the credit that a batch costs beyond its messages' bytes.
	BatchOverhead = 256
	// IdleCredit is the credit that a producer may keep while it sends nothing.
	IdleCredit = 2 << 10
)

// Envelope holds the headers that all the messages of a batch share, so that
// they cost nothing per message.
type Envelope struct {
	First      ID    // the id of the first message; the others count up from it
	Count      int   // the number of messages
	Timestamp  int64 // microseconds since 1970
	Priority   Priority
	Persistent bool
}

const envelopeFields = 6

// AppendEnvelope appends e as a msgpack array.
func AppendEnvelope(b []byte, e *Envelope) []byte {
	b = msgp.AppendArrayHeader(b, envelopeFields)
	b = msgp.AppendBytes(b, e.First.Stream[:])
	b = msgp.AppendUint64(b, e.First.Seq)
	b = msgp.AppendUint64(b, uint64(e.Count))
	b = msgp.AppendInt64(b, e.Timestamp)
	b = msgp.AppendUint8(b, uint8(e.Priority.Level()))
	return msgp.AppendBool(b, e.Persistent)
}

// ReadEnvelope reads what [AppendEnvelope] wrote, and returns what follows.
func ReadEnvelope(b []byte, e *Envelope) ([]byte, error) {
	r := NewReader(b)
	r.Array(envelopeFields)
	stream := r.Bytes()
	seq, count, timestamp, priority := r.Uint(), r.Uint(), r.Int(), r.Uint()
	persistent := r.Bool()
	switch {
	case r.Err() != nil:
		return nil, r.Err()
	case len(stream) != len(StreamID{}):
		return nil, errors.New("a stream id has 16 bytes")
	case count == 0 || count > MaxBatchCount:
		return nil, fmt.Errorf("a batch holds 1 to %d messages, not %d", MaxBatchCount, count)
	case priority > MaxPriority:
		return nil, fmt.Errorf("priority %d is not 0 to 9", priority)
	}
	*e = Envelope{
		First:      ID{Stream: StreamID(stream), Seq: seq},
		Count:      int(count),
		Timestamp:  timestamp,
		Priority:   PriorityOf(int(priority)),
		Persistent: persistent,
	}
	return r.Rest(), nil
}
