package relay

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

const (
	maxBatchSize = 255 << 10
	// maxUnconfirmed bounds the tickets of one connection.
	maxUnconfirmed = 1 << 14
	// A sender that is unused for an idleInterval gives back its credit and its
	// destination, and so do all the idle ones once there are manySenders.
	idleInterval = time.Second
	manySenders  = 1 << 10
)

// ReleaseTime is the longest that a connection holds a destination after its last
// message there was confirmed.
const ReleaseTime = 3 * idleInterval

// Message is one message from a client.
type Message struct {
	codec.View
	To          []codec.Destination // no two the same
	Priority    codec.Priority
	Persistent  bool
	Transaction *engine.Transaction // may be nil

	// Producer is set for a client that may send a message again on a later
	// connection. It names a sequence, in which this message is number Seq.
	Producer string
	Seq      uint64
	// Window is how many bytes the client limits itself to, if it does.
	Window int
	// Patient says that the client awaits no answer. Its message is not refused
	// for lack of memory or disk, but waits for as long as that lasts.
	Patient bool
}

// Outbox publishes a connection's messages in the order they came. Each has a
// ticket of type T, which comes back with its outcome.
type Outbox[T any] struct {
	conn        *Conn
	done        func(T, error)
	senders     map[senderKey]*sender[T]
	last        *sender[T] // the last one used, whose batch is the open one
	woken       netio.WakeList[*sender[T]]
	asker       *sender[T] // the one whose credit the last Send waits for
	targets     []*sender[T]
	unconfirmed int
	sweptAt     time.Time
	sweepAbove  int

	envelope codec.Envelope
	batch    *codec.Buffer // nil if none is open
}

// NewOutbox gives conn its outbox. done is told of each message that Send has
// taken, once it is confirmed or refused: for one destination, in order.
func NewOutbox[T any](conn *Conn, done func(ticket T, err error)) *Outbox[T] {
	o := &Outbox[T]{conn: conn, done: done, sweepAbove: manySenders}
	conn.outbox = o
	return o
}

// Idle reports that every message has its outcome.
func (o *Outbox[T]) Idle() bool { return o.unconfirmed == 0 }

// Send takes a copy of m, or returns [ErrWait], or refuses it. A refusal fails
// m's transaction.
func (o *Outbox[T]) Send(m *Message, ticket T) error {
	o.asker = nil
	err := o.send(m, ticket)
	if err != nil && err != ErrWait && m.Transaction != nil { //nolint:errorlint // it is never wrapped
		m.Transaction.Fail(err)
	}
	return err
}

func (o *Outbox[T]) send(m *Message, ticket T) error {
	if err := codec.CheckBodySize(len(m.Body), o.conn.MaxBodySize()); err != nil {
		return err
	}
	if o.unconfirmed >= maxUnconfirmed {
		return ErrWait
	}
	if err := applySchedule(&m.View); err != nil {
		return err
	}
	if len(o.senders) > o.sweepAbove {
		o.sweep(true)
	}
	// All have room before any gets it, so that a wait repeats nothing.
	size := m.Size()
	o.targets = o.targets[:0]
	for _, to := range m.To {
		s, err := o.senderFor(senderKey{m.Producer, to})
		if err == nil {
			err = s.prepare(m, size)
		}
		if err != nil {
			return err
		}
		o.targets = append(o.targets, s)
	}
	var shared *copies
	if len(o.targets) > 1 {
		shared = &copies{left: len(o.targets)}
	}
	for _, s := range o.targets {
		if err := o.add(s, m, size); err != nil {
			return err // of the first, since they are alike
		}
		s.pending = append(s.pending, pending[T]{s.next, ticket, shared})
		s.next++
		o.unconfirmed++
	}
	return nil
}

// continues reports whether m can join the open batch.
func (o *Outbox[T]) continues(s *sender[T], m *Message, size int) bool {
	e := &o.envelope
	return o.batch != nil && o.last == s && e.Priority == m.Priority && e.Persistent == m.Persistent && s.tx == m.Transaction &&
		(!s.numbered || m.Seq == s.next) && e.Count < codec.MaxBatchCount &&
		len(o.batch.B)+size <= min(maxBatchSize, s.producer.Credit()-codec.BatchOverhead)
}

func (o *Outbox[T]) add(s *sender[T], m *Message, size int) error {
	if !o.continues(s, m, size) {
		if o.Publish(); s.numbered {
			s.next = m.Seq
		}
		o.last, o.batch = s, codec.GetBuffer(size)
		o.envelope = codec.Envelope{
			First: codec.ID{Stream: s.stream, Seq: s.next}, Timestamp: time.Now().UnixMicro(), Priority: m.Priority, Persistent: m.Persistent,
		}
	} else if old := o.batch; len(old.B)+size > cap(old.B) {
		o.batch = codec.GetBuffer(len(old.B) + size)
		o.batch.B = append(o.batch.B, old.B...)
		codec.PutBuffer(old)
	}
	// One bad message must not cost the others their batch.
	with := m.Append(o.batch.B)
	if _, err := new(codec.Summary).Scan(with[len(o.batch.B):], 1, len(m.Body)); err != nil {
		return err
	}
	o.batch.B = with
	o.envelope.Count++
	return nil
}

// Publish ends the open batch, as the end of each read does. Call it before a
// frame that must take effect after the messages so far.
func (o *Outbox[T]) Publish() {
	buf, s := o.batch, o.last
	if buf == nil {
		return
	}
	if o.batch = nil; o.envelope.Count == 0 {
		codec.PutBuffer(buf)
		return
	}
	s.producer.Skip(o.envelope.First.Seq)
	if err := s.producer.Publish(&o.envelope, buf.B, buf); err != nil {
		panic(err) // its messages and its credit have been checked
	}
	o.woken.Add(&s.Wakeable)
}

// Commit commits tx after the messages that were sent in it. done runs with the
// connection's waits.
func (o *Outbox[T]) Commit(tx *engine.Transaction, done func(error)) {
	o.Publish()
	tx.Commit(engine.Mark{}, o.conn.Waits().Later(done))
}

// Rollback rolls tx back, with the messages that were sent in it.
func (o *Outbox[T]) Rollback(tx *engine.Transaction) {
	o.Publish()
	tx.Rollback()
}

// Forget says that a [Message.Producer] will send no more.
func (o *Outbox[T]) Forget(producer string) {
	for key, s := range o.senders {
		if key.producer == producer {
			if s.final = true; len(s.pending) == 0 {
				o.drop(s)
			}
		}
	}
}

// Release lets go of the destinations that no message is on its way to.
func (o *Outbox[T]) Release() { o.sweep(true) }

// blocked reports that the last Send would only have to wait again. It asks on
// behalf of a patient one, whose frame may be costly to decode each time.
func (o *Outbox[T]) blocked() bool {
	s := o.asker
	switch {
	case s == nil || s.producer == nil:
		return false
	case s.patientFor > 0:
		return s.await(s.patientFor, true) != nil
	}
	return s.refusal == nil && s.producer.Credit() < s.asked
}

func (o *Outbox[T]) flush() {
	o.Publish()
	o.woken.Drain((*sender[T]).poll)
	if len(o.senders) == 0 {
		return
	}
	if time.Since(o.sweptAt) >= idleInterval {
		o.sweep(false)
	}
	o.conn.WakeIn(idleInterval)
}

func (o *Outbox[T]) sweep(all bool) {
	for _, s := range o.senders {
		if len(s.pending) == 0 && (all || !s.used) && s != o.asker {
			o.drop(s)
		}
		s.used = false
	}
	o.sweptAt, o.sweepAbove = time.Now(), len(o.senders)+manySenders
}

func (o *Outbox[T]) drop(s *sender[T]) {
	if o.last == s {
		o.Publish()
		o.last = nil
	}
	s.close()
	delete(o.senders, s.key)
}

func (o *Outbox[T]) close() {
	for _, s := range o.senders {
		o.drop(s)
	}
}

func (o *Outbox[T]) senderFor(key senderKey) (*sender[T], error) {
	if o.last != nil && o.last.key == key {
		return o.last, nil
	}
	if s := o.senders[key]; s != nil {
		return s, nil
	}
	s := &sender[T]{outbox: o, key: key}
	s.Value = s
	if err := s.open(key.producer != ""); err != nil {
		return nil, err
	}
	if o.senders == nil {
		o.senders = map[senderKey]*sender[T]{}
	}
	o.senders[key] = s
	return s, nil
}
