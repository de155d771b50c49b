package engine

import (
	"github.com/spillway-mq/spillway/codec"
)

// mover rewrites messages for where they are going, and builds the record that
// takes them there. They keep their ids.
type mover struct {
	engine *Engine
	*move
	moved seqSet
	bytes int64

	list    ops
	targets []*destination // in use until the record is submitted
	durable bool

	// The batch that is being built.
	to       target
	envelope codec.Envelope
	data     []byte
}

// target is a queue, or one durable subscription of a topic.
type target struct {
	dest codec.Destination
	sub  subscriptionName
	died string // where, if dest is the shared dead-letter queue
}

func (w *mover) take(b *batch, index int, v *codec.View, seq uint64) {
	if w.expired && !b.Persistent {
		w.moved.addOne(seq)
		return
	}
	var m codec.Message
	_ = v.CopyHeaders(&m) // it was validated on arrival
	from, to, ok := w.cursor.sub.dest, target{}, true
	if w.requeue == nil {
		to = w.markDead(&m, b)
	} else if ok = w.requeue.access.mayRequeue(from.name, b) && w.requeue.filter.matches(b, index, v, 0); ok {
		to, ok = w.revive(&m)
	}
	if !ok {
		return
	}
	if to.dest == sharedDeadLetters {
		to.died = from.originInShared(b)
	}
	out := *v
	out.Properties, out.Expiry, out.DeliveryTime = m.Properties.Encoded(), 0, 0
	if w.requeue != nil {
		out.Expiry, out.DeliveryTime = v.Expiry, v.DeliveryTime
	}
	if m.Properties.Len() > codec.MaxProperties || out.Size()-len(out.Body) > codec.MaxHeaderSize {
		// It is at the limits already, so it goes without its history, and without one that its sender made up.
		_ = v.CopyHeaders(&m)
		if !w.keepsOrigin() {
			m.Properties.Delete(codec.PropertyOriginalDestination)
		}
		out.Properties = m.Properties.Encoded()
	}
	id := b.First.Seq + uint64(index)
	if to != w.to || id != w.envelope.First.Seq+uint64(w.envelope.Count) || len(w.data)+out.Size() > chunkSize {
		w.flush()
	}
	if w.envelope.Count == 0 {
		w.to, w.envelope = to, b.Envelope
		w.envelope.First.Seq, w.envelope.Count = id, 0
	}
	w.data = out.Append(w.data)
	w.envelope.Count++
	w.moved.addOne(seq)
}

// keepsOrigin reports that the messages were dead letters already.
func (w *mover) keepsOrigin() bool {
	from := w.cursor.sub.dest.name
	return from.Kind == codec.Queue && w.engine.policies.Load().deadLetter[from.Name]
}

func (w *mover) markDead(m *codec.Message, b *batch) target {
	s := w.cursor.sub
	m.Properties.Set(codec.PropertyFailureCause, w.reason)
	if _, again := m.Properties.Get(codec.PropertyOriginalDestination); !again || !w.keepsOrigin() {
		m.Properties.Set(codec.PropertyOriginalDestination, s.dest.sourceOf(b).String())
	}
	if s.name.durable {
		m.Properties.Set(codec.PropertyOriginalSubscription, s.name.name)
		setUnlessEmpty(m, propertyOriginalClientID, s.name.clientID)
		setUnlessEmpty(m, propertyOriginalUser, s.name.user)
	}
	if !m.Expiry.IsZero() {
		m.Properties.Set(codec.PropertyOriginalExpiry, m.Expiry.UnixMilli())
	}
	return target{dest: codec.Destination{Name: s.dest.policy().DeadLetterQueue}}
}

func setUnlessEmpty(m *codec.Message, property, value string) {
	if m.Properties.Delete(property); value != "" {
		m.Properties.Set(property, value)
	}
}

// revive undoes markDead, but for the expiry, if there is somewhere to go back to.
func (w *mover) revive(m *codec.Message) (to target, ok bool) {
	origin, _ := m.Properties.Text(codec.PropertyOriginalDestination)
	to.dest, _ = codec.ParseDestination(origin)
	if to.dest.Validate() != nil || to.dest.Kind.IsTemporary() {
		return to, false
	}
	if a := w.requeue.access; !a.May(Send, to.dest) && !a.May(Manage, to.dest) { // its sender may have made the origin up
		return to, false
	}
	if w.engine.checkCreate(to.dest, w.requeue.access) != nil {
		return to, false
	}
	if to.dest.Kind == codec.Topic {
		to.sub.name, to.sub.durable = m.Properties.Text(codec.PropertyOriginalSubscription)
		to.sub.clientID, _ = m.Properties.Text(propertyOriginalClientID)
		to.sub.user, _ = m.Properties.Text(propertyOriginalUser)
		if !to.sub.durable || w.engine.topicOf(to) == nil {
			return to, false
		}
	}
	for _, name := range [...]string{
		codec.PropertyFailureCause, codec.PropertyOriginalDestination, codec.PropertyOriginalSubscription, propertyOriginalClientID, propertyOriginalUser,
		codec.PropertyOriginalExpiry,
	} {
		m.Properties.Delete(name)
	}
	return to, true
}

// topicOf returns the topic or pattern of a target's subscription, if that
// still takes the target's messages.
func (e *Engine) topicOf(to target) *destination {
	e.naming.RLock()
	defer e.naming.RUnlock()
	if s := e.subscriptions[to.sub]; s != nil && s.dest.name.Matches(to.dest) {
		return s.dest
	}
	return nil
}

func (w *mover) flush() {
	if w.envelope.Count == 0 {
		return
	}
	e, name := w.engine, w.to.dest
	b, _ := copyBatch(&e.budget, &w.envelope, w.data) // it was encoded just now
	b.origin, w.envelope.Count, w.data = w.to.died, 0, w.data[:0]
	if w.to.sub.durable {
		if d := e.topicOf(w.to); d != nil {
			b.origin, name = name.Name, d.name
		}
	}
	d := e.hold(name)
	l := d.lane(b.Priority.Level(), b.Persistent && e.store != nil)
	d.addUnspilled(b.cost())
	w.list = append(w.list, &publishOp{lane: l, batch: b, only: w.to.sub})
	w.targets, w.durable, w.bytes = append(w.targets, d), w.durable || l.durable, w.bytes+b.memory()
}

func (w *mover) submit() {
	e := w.engine
	e.naming.RLock()
	if w.cursor.sub.retired { // they have been deleted meanwhile
		for _, o := range w.list {
			o.(*publishOp).abandon()
		}
	} else if !w.moved.empty() {
		e.submit(append(w.list, &settleOp{w.cursor, w.moved}), w.durable || w.cursor.durable, nil)
	}
	e.naming.RUnlock()
	for _, d := range w.targets {
		d.release()
	}
}
