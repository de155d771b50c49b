package stomp

import (
	"bytes"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/codec/stomp"
)

// acknowledge handles ACK and NACK.
func (s *session) acknowledge(f *stomp.Frame) (err error) {
	var t *transaction
	if id := f.Get("transaction"); id != nil {
		if t, err = s.transaction(id); err != nil {
			return err
		}
	}
	outcome := codec.OutcomeDead
	if f.Command == stomp.Nack {
		if requeue, err := parseBool("requeue", f.Get("requeue")); err != nil {
			return err
		} else if requeue {
			outcome = codec.OutcomeRetry
		}
	}
	sub, err := s.take(f)
	if err != nil {
		return err
	}
	for _, run := range s.taken {
		switch {
		case run.feed.consumer == nil: // it has been browsed
		case f.Command == stomp.Ack && t == nil:
			s.gatherAck(run)
		case f.Command == stomp.Ack:
			t.acked, err = appendSent(t.acked, run), run.feed.consumer.AckIn(t.Transaction, run.tag, run.count)
		case t == nil:
			err = s.reject(run, outcome, f)
		case outcome == codec.OutcomeDead:
			t.dead = appendSent(t.dead, run)
		default:
			t.retried = appendSent(t.retried, run)
		}
		if err != nil {
			return err
		}
	}
	if sub.touch(); t != nil {
		return s.chargeFor(t)
	}
	return nil
}

// take moves the messages that f settles from their subscription to s.taken.
func (s *session) take(f *stomp.Frame) (*subscription, error) {
	header, find := "id", s.findByAckID
	if s.version < stomp.V12 {
		header, find = "message-id", s.findByMessageID
	}
	id, err := required(f, header)
	if err != nil {
		return nil, err
	}
	if sub, number := find(id, f); sub != nil {
		s.taken = sub.unacked.take(s.taken[:0], number, sub.mode == cumulative)
		// Workers that share a subscription may acknowledge what a later ACK has covered.
		if len(s.taken) > 0 || f.Command == stomp.Ack && sub.mode == cumulative && number < sub.numbered {
			return sub, nil
		}
	}
	return nil, codec.Errorf(codec.CodeNotFound, "the %v frame's %s, %.80q, names no message that awaits an acknowledgement on this connection", f.Command, header, id)
}

// findByAckID reads what [feed.Deliver] wrote: the subscription's number and the message's.
func (s *session) findByAckID(id []byte, _ *stomp.Frame) (*subscription, uint64) {
	first, second, _ := bytes.Cut(id, []byte("-"))
	of, _ := stomp.ParseNumber(first) // none has the number 0
	if number, ok := stomp.ParseNumber(second); ok {
		return s.byNumber[uint64(of)], uint64(number)
	}
	return nil, 0
}

func (s *session) findByMessageID(id []byte, f *stomp.Frame) (found *subscription, number uint64) {
	key := keyOf(id)
	consider := func(sub *subscription) {
		if n, ok := sub.unacked.numberOf(key); ok && (found == nil || sub.number < found.number) {
			found, number = sub, n
		}
	}
	if named := f.Get("subscription"); named == nil {
		for _, sub := range s.subscriptions {
			consider(sub)
		}
	} else if sub := s.subscriptions[string(named)]; sub != nil {
		consider(sub)
	}
	return found, number
}

// gatherAck makes one call of the engine, and one record, of consecutive ACK frames.
func (s *session) gatherAck(run sent) {
	if a := &s.acked; a.feed == run.feed && a.tag+a.count == run.tag {
		a.count += run.count
		return
	}
	s.tellAcks()
	s.acked = run
}

func (s *session) tellAcks() {
	if a := s.acked; a.feed != nil {
		s.acked = sent{}
		_ = a.feed.consumer.Ack(a.tag, a.count) // those tags are its own
	}
}

// reject makes the receipt of f, and any later one, wait for the outcome.
func (s *session) reject(run sent, outcome codec.Outcome, f *stomp.Frame) error {
	if run.feed.consumer == nil { // closing it gave them back
		return nil
	}
	run.feed.subscription.touch()
	done := s.conn.Waits().Later(s.await(f.Get("receipt") != nil))
	return run.feed.consumer.Reject(run.tag, run.count, outcome, "its consumer sent NACK", done)
}
