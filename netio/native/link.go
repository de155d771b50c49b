package native

import (
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

// link is a producer or a consumer. One that has neither is closed, or has
// failed and waits for the client to close it.
type link struct {
	netio.Wakeable[*link]
	session     *session
	id          uint64
	producer    *engine.Producer
	consumer    *engine.Consumer
	failure     *codec.Error
	transaction uint64
	pulls       []pull
	polling     atomic.Bool
	idleBeats   int // while its producer is overdrawn
}

// pull is a request that waits until its consumer has caught up.
type pull struct {
	reply  *codec.Reply
	revoke bool
}

// pullInterval is how often a pull that waits for the disk is looked at.
const pullInterval = 2 * time.Millisecond

func (l *link) wake() {
	if l.session.woken.Add(&l.Wakeable) {
		l.session.conn.Wake()
	}
}

// touch is wake from within Receive, which a Flush follows anyway.
func (l *link) touch() { l.session.woken.Add(&l.Wakeable) }

func (s *session) publish(f codec.Frame) error {
	var p codec.Publish
	if err := codec.ParsePublish(f.Payload, &p); err != nil {
		return err
	}
	l := s.links[p.Link]
	if l == nil || l.producer == nil {
		return noSuchLink(f.Type, p.Link)
	}
	messages, buf := s.frames.Keep(p.Messages)
	s.credit -= len(messages) + codec.BatchOverhead
	l.touch()
	return l.producer.Publish(&p.Envelope, messages, buf)
}

func (s *session) steer(f codec.Frame) error {
	counts, err := codec.ParseCounts(f)
	if err != nil {
		return err
	}
	l := s.links[counts.Link]
	switch {
	case l == nil || (f.Type == codec.FrameWant || f.Type == codec.FrameResume) != (l.producer != nil):
		return noSuchLink(f.Type, counts.Link)
	case f.Type == codec.FrameWant:
		s.credit -= int(counts.B)
		err = l.producer.Want(int64(counts.A), int64(counts.B))
	case f.Type == codec.FrameResume:
		err = l.producer.Resume(counts.A)
	case l.consumer == nil: // it crossed the link's failure frame
	case f.Type == codec.FrameAck:
		err = l.consumer.Ack(counts.A, counts.B)
	default:
		l.consumer.Grant(int64(counts.A), int64(counts.B))
	}
	l.touch()
	return err
}

func noSuchLink(t codec.FrameType, id uint64) error {
	return codec.Errorf(codec.CodeProtocol, "the %v frame names link %d, which is not open for that", t, id)
}

func (l *link) flush() {
	switch {
	case l.producer != nil:
		l.confirm()
	case l.consumer != nil:
		l.dispatch()
	}
}

func (l *link) confirm() {
	s, progress := l.session, l.producer.Poll()
	if progress.Advanced || progress.Credit > 0 {
		s.credit += progress.Credit
		var frame [64]byte
		s.conn.Write(codec.AppendCounts(frame[:0], codec.FrameConfirm, codec.Counts{Link: l.id, A: progress.Confirmed, B: uint64(progress.Credit)}))
	}
	if progress.Refusal != nil {
		s.write(&codec.Refusal{Link: l.id, Error: *progress.Refusal})
	}
	if progress.Rejection != nil {
		s.write(&codec.Refusal{Link: l.id, Sent: true, Error: *progress.Rejection})
	}
}

func (l *link) dispatch() {
	s := l.session
	if err := l.consumer.Dispatch(l); err != nil {
		l.failure = codec.AsError(err)
		s.write(&codec.Failure{Link: l.id, Error: *l.failure})
		l.abandon()
		return
	}
	if s.conn.Full() {
		s.paused.Add(&l.Wakeable)
	}
	switch {
	case len(l.pulls) == 0:
	case l.consumer.CaughtUp():
		l.answerPulls()
	case !l.polling.Swap(true):
		time.AfterFunc(pullInterval, func() {
			l.polling.Store(false)
			l.wake()
		})
	}
}

func (l *link) answerPulls() {
	for _, p := range l.pulls {
		if p.revoke {
			l.consumer.Revoke()
		}
		p.reply.Next = l.consumer.NextTag()
		l.session.reply(p.reply)
	}
	l.session.pulls -= len(l.pulls)
	l.pulls = nil
}

// Full is part of [engine.Sink].
func (l *link) Full() bool { return l.session.conn.Full() }

// Deliver is part of [engine.Sink].
func (l *link) Deliver(d engine.Delivery) {
	var header [codec.FrameHeaderSize + codec.MaxBatchHeaderSize]byte
	d.Link = l.id
	l.session.conn.Write(codec.AppendDeliveryHeader(header[:0], &d.Delivery))
	l.session.conn.WriteHeld(d.Messages, d.Hold)
}

func (l *link) close(seen uint64) {
	l.end((*engine.Producer).Close, func(c *engine.Consumer) { c.Close(seen) })
}

// abandon is close where there is no telling what the application has seen.
func (l *link) abandon() { l.end((*engine.Producer).Abandon, (*engine.Consumer).Abandon) }

func (l *link) end(producer func(*engine.Producer), consumer func(*engine.Consumer)) {
	switch {
	case l.producer != nil:
		l.session.credit -= l.producer.Credit()
		producer(l.producer)
	case l.consumer != nil:
		l.answerPulls()
		consumer(l.consumer)
	default:
		return
	}
	l.producer, l.consumer = nil, nil
	l.session.leaveTransaction(l.transaction)
}
