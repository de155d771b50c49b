package engine

import (
	"errors"

	"github.com/spillway-mq/spillway/codec"
)

// op is a change to durable state. The journal holds the operations since the
// last checkpoint, and a manifest those that rebuild the state at one. Either
// way an operation takes effect in apply, whose result depends only on the
// operations before it.
type op interface {
	encode(w *opWriter)
	apply()
}

type opKind uint8

// The numbers are stored.
const (
	opPublish opKind = iota + 1
	opSettle
	opMark
	opDelete
	opLane
	opOwed
	opChunks
)

func readOp(kind opKind, r *opReader) (op, error) {
	switch kind {
	case opPublish:
		return readPublishOp(r)
	case opSettle:
		o := &settleOp{r.cursor(), r.set()}
		if r.err() == nil && o.messages.end() > o.cursor.lane.end {
			return nil, errors.New("it acknowledges messages that were never published")
		}
		return o, nil
	case opMark:
		return &markOp{r.cursor(), r.Uint()}, nil
	case opDelete:
		return &deleteOp{r.destination()}, nil
	case opLane:
		return &laneOp{r.lane(), r.Uint()}, nil
	case opOwed:
		return &owedOp{r.cursor(), r.set()}, nil
	case opChunks:
		o := &chunksOp{lane: r.lane()}
		for range r.Len() {
			o.chunks = append(o.chunks, readChunkSummary(&r.Reader))
		}
		return o, nil
	}
	return nil, errNewerFormat
}

// ops is several operations in order.
type ops []op

func (list ops) encode(w *opWriter) {
	for _, o := range list {
		o.encode(w)
	}
}

func (list ops) apply() {
	for _, o := range list {
		o.apply()
	}
}

// publishOp appends a batch to a lane. It holds a reference to the batch.
type publishOp struct {
	lane     *lane
	batch    *batch
	producer *Producer // to confirm it to; not stored
}

func (o *publishOp) encode(w *opWriter) {
	w.begin(opPublish).key(o.lane.key)
	w.b = codec.AppendEnvelope(w.b, &o.batch.Envelope)
	w.body(o.batch.data).end()
}

func readPublishOp(r *opReader) (op, error) {
	l, envelope, messages := r.lane(), r.envelope(), r.body()
	if err := r.err(); err != nil {
		return nil, err
	}
	b, err := r.batch(l, &envelope, messages)
	if err != nil {
		return nil, err
	}
	l.dest.addUnspilled(b.cost())
	return &publishOp{lane: l, batch: b}, nil
}

func (o *publishOp) apply() {
	l, b, producer := o.lane, o.batch, o.producer
	end, cost := b.First.Seq+uint64(b.Count), b.cost()
	l.dest.noteChange()
	l.dest.publish(l, b) // b, and o within it, may be recycled from here on
	if producer != nil {
		producer.commit(end, cost)
	}
}

// settleOp ends a cursor's claim on messages.
type settleOp struct {
	cursor   *cursor
	messages seqSet
}

func (o *settleOp) encode(w *opWriter) { w.begin(opSettle).cursor(o.cursor).set(&o.messages).end() }

func (o *settleOp) apply() {
	d := o.cursor.lane.dest.lockToChange()
	defer d.unlock()
	d.acked += o.cursor.settle(&o.messages)
}

// markOp moves a cursor's [deliveryMark].
type markOp struct {
	cursor *cursor
	mark   uint64
}

func (o *markOp) encode(w *opWriter) { w.begin(opMark).cursor(o.cursor).uints(o.mark).end() }

func (o *markOp) apply() {
	defer o.cursor.lane.dest.lockToChange().unlock()
	o.cursor.applyMark(o.mark)
	o.cursor.sub.feedIdle()
}

// deleteOp removes a destination with all that it holds.
type deleteOp struct{ dest *destination }

func (o *deleteOp) encode(w *opWriter) {
	w.begin(opDelete).key(appendDestination(nil, o.dest.name)).end()
}

func (o *deleteOp) apply() {
	o.dest.noteChange()
	o.dest.engine.remove(o.dest)
	o.dest.engine.store.deleted.Add(1)
}

// laneOp restores the numbering of a lane.
type laneOp struct {
	lane *lane
	end  uint64
}

func (o *laneOp) encode(w *opWriter) { w.begin(opLane).key(o.lane.key).uints(o.end).end() }

func (o *laneOp) apply() {
	defer o.lane.dest.lockToChange().unlock()
	o.lane.end = o.end
}

// owedOp restores what a cursor is owed. It precedes its lane's chunks.
type owedOp struct {
	cursor   *cursor
	messages seqSet
}

func (o *owedOp) encode(w *opWriter) { w.begin(opOwed).cursor(o.cursor).set(&o.messages).end() }

func (o *owedOp) apply() {
	defer o.cursor.lane.dest.lockToChange().unlock()
	o.cursor.sub.backlog += o.cursor.owed.addAll(&o.messages, everything)
}

// chunksOp restores where a lane's messages are.
type chunksOp struct {
	lane   *lane
	chunks extents[chunk]
}

func (o *chunksOp) encode(w *opWriter) { w.chunks(o.lane.key, o.chunks) }

func (o *chunksOp) apply() {
	l := o.lane
	defer l.dest.lockToChange().unlock()
	for _, stored := range o.chunks {
		for _, c := range l.cursors {
			stored.value.owed += c.owed.count(stored.span)
		}
		if stored.value.owed > 0 {
			l.dest.engine.store.spill.Retain(stored.value.Ref)
			l.addChunk(stored)
		}
	}
}
