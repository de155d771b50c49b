package engine

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/spill"
)

// opWriter encodes operations. Each is its kind and then a bin that holds its
// fields as msgpack values, so a later format can add fields at the end.
type opWriter struct {
	b      []byte
	bodies [][]byte // borrowed; they follow the operations
	start  int      // of the open operation's fields
}

func (w *opWriter) begin(kind opKind) *opWriter {
	const bin32 = 0xc6
	w.b = append(msgp.AppendUint8(w.b, uint8(kind)), bin32, 0, 0, 0, 0)
	w.start = len(w.b)
	return w
}

func (w *opWriter) end() { binary.BigEndian.PutUint32(w.b[w.start-4:], uint32(len(w.b)-w.start)) }

func (w *opWriter) key(encoded []byte) *opWriter {
	w.b = append(w.b, encoded...)
	return w
}

func (w *opWriter) uints(values ...uint64) *opWriter {
	w.b = appendUints(w.b, values...)
	return w
}

// cursor writes the lane's key and the subscription's name. A queue's has none.
func (w *opWriter) cursor(c *cursor) *opWriter {
	return w.key(c.lane.key).text(c.sub.name.stored())
}

func (w *opWriter) text(s string) *opWriter {
	w.b = append(msgp.AppendBytesHeader(w.b, uint32(len(s))), s...)
	return w
}

// lastText is an operation's last field, which is left out if it is empty.
func (w *opWriter) lastText(s string) *opWriter {
	if s == "" {
		return w
	}
	return w.text(s)
}

func (w *opWriter) flag(set bool) *opWriter {
	w.b = msgp.AppendBool(w.b, set)
	return w
}

func (w *opWriter) set(s *seqSet) *opWriter {
	w.b = msgp.AppendArrayHeader(w.b, uint32(len(s.words)))
	var previous uint64
	for _, p := range s.words {
		w.uints(p.first-previous, p.len(), p.value)
		previous = p.end
	}
	return w
}

func (w *opWriter) body(messages []byte) *opWriter {
	w.bodies = append(w.bodies, messages)
	return w.uints(uint64(len(messages)))
}

// chunks writes a whole [chunksOp].
func (w *opWriter) chunks(laneKey []byte, chunks extents[chunk]) {
	w.begin(opChunks).key(laneKey)
	w.b = msgp.AppendArrayHeader(w.b, uint32(len(chunks)))
	for _, c := range chunks {
		w.b = appendChunkSummary(w.b, c)
	}
	w.end()
}

func appendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = msgp.AppendUint64(b, v)
	}
	return b
}

func appendDestination(b []byte, name codec.Destination) []byte {
	return msgp.AppendBytes(msgp.AppendUint8(b, uint8(name.Kind)), []byte(name.Name))
}

// appendLaneKey appends what names a lane in operations and chunks.
func appendLaneKey(b []byte, name codec.Destination, priority int) []byte {
	return msgp.AppendUint8(appendDestination(b, name), uint8(priority))
}

const chunkSummaryFields = 9

func appendChunkSummary(b []byte, c extent[chunk]) []byte {
	return appendUints(msgp.AppendArrayHeader(b, chunkSummaryFields),
		c.first, c.len(), c.value.File, uint64(c.value.Offset), uint64(c.value.Size), uint64(c.value.count),
		uint64(c.value.oldest), uint64(c.value.firstExpiry), uint64(c.value.notBefore))
}

// readChunkSummary takes absent fields for 0.
func readChunkSummary(in *codec.Reader) extent[chunk] {
	var f [chunkSummaryFields]uint64
	for i := range in.Len() {
		if v := in.Uint(); i < len(f) {
			f[i] = v
		}
	}
	return extent[chunk]{span{f[0], f[0] + f[1]}, chunk{
		Ref: spill.Ref{File: f[2], Offset: int64(f[3]), Size: int64(f[4])}, count: int64(f[5]),
		oldest: int64(f[6]), firstExpiry: int64(f[7]), notBefore: int64(f[8]),
	}}
}

// applyStored reads and applies operations, and copies what it keeps of bodies.
func (e *Engine) applyStored(encoded, bodies []byte) error {
	r := &opReader{engine: e, bodies: bodies}
	for o, err := range r.all(encoded) {
		if err != nil {
			return err
		}
		o.apply()
	}
	return nil
}

// all yields each operation, or why it cannot be read. Reading one depends on
// those before it, so the caller applies each before it asks for the next.
func (r *opReader) all(encoded []byte) iter.Seq2[op, error] {
	return func(yield func(op, error) bool) {
		for list := codec.NewReader(encoded); len(list.Rest()) > 0; {
			kind, fields := opKind(list.Uint()), list.Bytes()
			if err := list.Err(); err != nil {
				yield(nil, err)
				return
			}
			r.Reader, r.failure = codec.NewReader(fields), nil
			o, err := readOp(kind, r)
			if err = cmp.Or(r.err(), err); err != nil {
				err = fmt.Errorf("operation of kind %d: %w", kind, err)
			}
			if !yield(o, err) {
				return
			}
		}
	}
}

// opReader reads the fields of one operation, and finds or makes what they
// name. After a failure it returns zero values.
type opReader struct {
	codec.Reader
	engine  *Engine
	bodies  []byte
	failure error
	check   *inspection // nil in a running broker
}

func (r *opReader) err() error { return cmp.Or(r.Err(), r.failure) }

func (r *opReader) fail(err error) { r.failure = cmp.Or(r.failure, err) }

func (r *opReader) lastText() string {
	if len(r.Rest()) == 0 {
		return ""
	}
	return string(r.Bytes())
}

func (r *opReader) destination() *destination {
	name := codec.Destination{Kind: codec.DestinationKind(r.Uint()), Name: string(r.Bytes())}
	if r.fail(name.ValidatePattern()); r.err() != nil {
		return nil
	}
	return r.engine.destination(name)
}

func (r *opReader) lane() *lane {
	d, priority := r.destination(), r.Uint()
	if priority > codec.MaxPriority {
		r.fail(fmt.Errorf("there is no priority %d", priority))
	}
	if r.err() != nil {
		return nil
	}
	l := d.lane(int(priority), true)
	if r.check != nil {
		r.check.fence(l)
	}
	return l
}

// batch copies the messages that an operation carries to a lane.
func (r *opReader) batch(l *lane, envelope *codec.Envelope, messages []byte) (*batch, error) {
	if r.check != nil {
		return r.check.batch(l, envelope, messages)
	}
	return copyBatch(&r.engine.budget, envelope, messages)
}

func (r *opReader) cursor() *cursor {
	l, name := r.lane(), r.Bytes()
	if r.err() != nil {
		return nil
	}
	var s *subscription
	if len(name) > 0 || l.dest.name.Kind != codec.Queue {
		s = r.subscription(name)
	} else {
		s = l.dest.subs[0]
	}
	if s != nil && s.dest == l.dest {
		return s.cursors[slices.Index(l.dest.lanes, l)]
	}
	r.fail(fmt.Errorf("%v has no subscription %q", l.dest.name, name))
	return nil
}

func (r *opReader) subscription(name []byte) *subscription {
	s := r.engine.subscriptions[storedName(name)]
	if s == nil {
		r.fail(fmt.Errorf("there is no subscription %q", name))
	}
	return s
}

func (r *opReader) staging(id uint64) *staging {
	if s := r.engine.stagings[id]; s != nil {
		return s
	}
	return &staging{engine: r.engine, id: id, durable: true}
}

func (r *opReader) set() (s seqSet) {
	var previous uint64
	for range r.Len() {
		first := previous + r.Uint()
		p := piece{span{first, first + r.Uint()}, r.Uint()}
		if first < previous || p.end <= first || p.end > everything.end/wordSize || p.value == 0 {
			r.fail(errors.New("a set of messages is malformed"))
			return seqSet{}
		}
		s.words, previous = append(s.words, p), p.end
	}
	return s
}

func (r *opReader) envelope() (e codec.Envelope) {
	if r.err() == nil {
		rest, err := codec.ReadEnvelope(r.Rest(), &e)
		r.Reader = codec.NewReader(rest)
		r.fail(err)
	}
	return e
}

func (r *opReader) body() (messages []byte) {
	if size := r.Uint(); size <= uint64(len(r.bodies)) {
		messages, r.bodies = r.bodies[:size], r.bodies[size:]
	} else {
		r.fail(errors.New("its messages are missing"))
	}
	return messages
}
