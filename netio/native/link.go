package native

import (
	"math"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

// link is a producer or a consumer. One that has neither is closed, or has
// failed and waits for the client to close it.
type link struct {
	netio.Wakeable[*link]
	session   *session
	id        uint64
	producer  *engine.Producer
	consumer  *engine.Consumer
	paused    bool
	idleBeats int // while its producer is overdrawn
}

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
	case l == nil || (f.Type == codec.FrameWant) != (l.producer != nil):
		return noSuchLink(f.Type, counts.Link)
	case f.Type == codec.FrameWant:
		s.credit -= int(counts.B)
		err = l.producer.Want(int64(counts.A), int64(counts.B))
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
}

func (l *link) dispatch() {
	s := l.session
	if err := l.consumer.Dispatch(l); err != nil {
		s.write(&codec.Failure{Link: l.id, Error: *codec.AsError(err)})
		l.close(math.MaxUint64)
	} else if s.conn.Full() && !l.paused {
		l.paused = true
		s.paused = append(s.paused, l)
	}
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
	if l.producer != nil {
		l.session.credit -= l.producer.Credit()
		l.producer.Close()
	}
	if l.consumer != nil {
		l.consumer.Close(seen)
	}
	l.producer, l.consumer = nil, nil
}
