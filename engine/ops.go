package engine

import (
	"bytes"
	"errors"
)

// op is a change to durable state. The journal holds the operations since the
// last checkpoint, and a manifest those that rebuild the state at one. Either
// way an operation takes effect in apply, whose result depends only on the
// operations before it.
type op interface {
	// encode writes nothing for a change that is not durable.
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
	opSubscribe
	opUnsubscribe
	opFailed
	opEnd
	opStaged
	opStream
	opKeys
	opDeclare
	opCluster
	opAdopt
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
	case opSubscribe:
		return readSubscribeOp(r)
	case opUnsubscribe:
		return readUnsubscribeOp(r)
	case opFailed:
		return readFailedOp(r)
	case opEnd:
		return readEndOp(r)
	case opStaged:
		return readStagedOp(r)
	case opStream:
		return readStreamOp(r)
	case opKeys:
		return readKeysOp(r)
	case opCluster:
		return &clusterOp{r.engine, bytes.Clone(r.Bytes())}, nil
	case opAdopt:
		return readAdoptOp(r)
	case opDeclare:
		return &declareOp{r.destination()}, nil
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

// settleOp ends a cursor's claim on messages.
type settleOp struct {
	cursor   *cursor
	messages seqSet
}

func (o *settleOp) encode(w *opWriter) {
	if o.cursor.durable {
		w.begin(opSettle).cursor(o.cursor).set(&o.messages).end()
	}
}

func (o *settleOp) apply() {
	defer o.cursor.lane.dest.lockToChange(o.cursor.durable).unlock()
	o.cursor.settle(&o.messages)
}

// markOp moves a cursor's [deliveryMark].
type markOp struct {
	cursor *cursor
	mark   uint64
}

func (o *markOp) encode(w *opWriter) { w.begin(opMark).cursor(o.cursor).uints(o.mark).end() }

func (o *markOp) apply() {
	defer o.cursor.lane.dest.lockToChange(true).unlock()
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
	defer o.lane.dest.lockToChange(true).unlock()
	o.lane.end = o.end
}

// owedOp restores what a cursor is owed. It precedes its lane's chunks.
type owedOp struct {
	cursor   *cursor
	messages seqSet
}

func (o *owedOp) encode(w *opWriter) { w.begin(opOwed).cursor(o.cursor).set(&o.messages).end() }

func (o *owedOp) apply() {
	defer o.cursor.lane.dest.lockToChange(true).unlock()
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
	defer l.dest.lockToChange(true).unlock()
	for _, stored := range o.chunks {
		for _, c := range l.cursors {
			stored.value.owed += c.owed.count(stored.span)
		}
		if stored.value.owed > 0 {
			l.dest.engine.store.spill.Retain(stored.value.Ref)
			stored.value.expiry = stored.value.firstExpiry
			l.addChunk(stored)
			l.dest.noteExpiry(stored.value.expiry)
		}
	}
}
