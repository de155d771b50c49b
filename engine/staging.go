package engine

import (
	"github.com/tinylib/msgp/msgp"
)

const stagedKeyMemory = 48

// staging is what an open transaction has sent to lanes of one durability.
// Only operations change it.
type staging struct {
	engine  *Engine
	id      uint64
	durable bool
	parts   map[*lane]*stagedPart
}

type stagedPart struct {
	messages seqSet
	keys     []stagedKey // they count only from the commit
}

type stagedKey struct {
	hash   keyHash
	seq    uint64
	window int64
}

// hide is called under the lock of l's destination.
func (s *staging) hide(l *lane, messages *seqSet, keys []stagedKey) {
	if s.parts == nil {
		s.parts = map[*lane]*stagedPart{}
		if s.durable {
			s.engine.stagings[s.id] = s
		}
	}
	part := s.parts[l]
	if part == nil {
		part = new(stagedPart)
		s.parts[l] = part
	}
	part.messages.addAll(messages, everything)
	l.dest.uncommitted += l.uncommitted.addAll(messages, everything)
	if len(keys) > 0 {
		part.keys = append(part.keys, keys...)
		s.engine.budget.addFixed(int64(len(keys)) * stagedKeyMemory)
	}
}

// endOp commits or rolls back what a transaction has sent.
type endOp struct {
	*staging
	commit bool
	now    int64
}

func (o *endOp) encode(w *opWriter) {
	if o.durable {
		w.begin(opEnd).uints(o.id).flag(o.commit).uints(uint64(o.now)).end()
	}
}

func readEndOp(r *opReader) (op, error) {
	return &endOp{r.staging(r.Uint()), r.Bool(), int64(r.Uint())}, nil
}

func (o *endOp) apply() {
	if o.durable {
		delete(o.engine.stagings, o.id)
	}
	for l, part := range o.parts {
		o.endPart(l, part)
	}
}

func (o *endOp) endPart(l *lane, part *stagedPart) {
	d := l.dest.lockToChange(o.durable && !l.dest.removed.Load())
	defer d.unlock()
	d.uncommitted -= l.uncommitted.removeAll(&part.messages, everything)
	if len(part.keys) > 0 {
		o.engine.budget.addFixed(-int64(len(part.keys)) * stagedKeyMemory)
	}
	dropped := part.messages
	if o.commit {
		dropped = l.repeated(part.keys, o.now)
		d.counts.Published += part.messages.count(everything) - dropped.count(everything)
	}
	for _, c := range l.cursors {
		c.delayed.removeAll(&dropped, everything)
		c.settle(&dropped)
		if o.commit && !c.sub.browser {
			shown := c.owed.intersect(&part.messages)
			shown.removeAll(&c.delayed, span{part.messages.first(), part.messages.end()})
			c.offerNow(&shown)
		}
	}
}

// stagedOp restores a part of an open transaction, after its lane.
type stagedOp struct {
	*staging
	lane *lane
	stagedPart
}

func (o *stagedOp) encode(w *opWriter) {
	w.begin(opStaged).uints(o.id).key(o.lane.key).set(&o.messages)
	w.b = msgp.AppendArrayHeader(w.b, uint32(len(o.keys)))
	for _, k := range o.keys {
		w.b = msgp.AppendBytes(w.b, k.hash[:])
		w.uints(k.seq, uint64(k.window))
	}
	w.end()
}

func readStagedOp(r *opReader) (op, error) {
	o := &stagedOp{staging: r.staging(r.Uint()), lane: r.lane(), stagedPart: stagedPart{messages: r.set()}}
	for range r.Len() {
		var k stagedKey
		copy(k.hash[:], r.Bytes())
		k.seq, k.window = r.Uint(), int64(r.Uint())
		o.keys = append(o.keys, k)
	}
	return o, nil
}

func (o *stagedOp) apply() {
	defer o.lane.dest.lockToChange(true).unlock()
	o.hide(o.lane, &o.messages, o.keys)
}

// encodeShared writes the operations that restore what belongs to no one
// destination. The caller holds the apply lock.
func (e *Engine) encodeShared(w *opWriter) {
	for _, s := range e.stagings {
		for l, part := range s.parts {
			if !l.dest.removed.Load() {
				(&stagedOp{s, l, *part}).encode(w)
			}
		}
	}
	e.streams.encode(w)
	e.durableKeys.encode(w)
}

// abortOpen rolls back the transactions that the last process left open.
func (e *Engine) abortOpen() {
	for _, s := range e.stagings {
		(&endOp{staging: s}).apply()
	}
}
