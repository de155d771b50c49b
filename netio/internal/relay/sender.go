package relay

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
	"github.com/spillway-mq/spillway/netio"
)

type senderKey struct {
	producer string
	to       codec.Destination
}

// sender is an engine producer and the messages that await its word.
type sender[T any] struct {
	netio.Wakeable[*sender[T]]
	outbox   *Outbox[T]
	key      senderKey
	producer *engine.Producer // nil after a rejection, until the next message
	tx       *engine.Transaction

	stream codec.StreamID
	// numbered says that the stream has the client's own numbers, so that the
	// engine knows a message that comes again.
	numbered bool
	next     uint64
	pending  []pending[T]

	asked      int   // for this much credit, if not 0
	refusal    error // the answer
	patientFor int   // this much credit, after a refusal
	used       bool  // since the last sweep
	final      bool  // nothing of it will be sent again
}

type pending[T any] struct {
	seq    uint64
	ticket T
	copies *copies // nil if it has one destination
}

// copies is a message's progress to several destinations.
type copies struct {
	left int
	err  error
}

func (s *sender[T]) open(numbered bool) (err error) {
	if s.numbered, s.next, s.tx, s.asked = numbered, 0, nil, 0; numbered {
		sum := sha256.Sum256([]byte(s.key.producer + "\x00" + s.key.to.String()))
		copy(s.stream[:], sum[:])
	} else {
		rand.Read(s.stream[:])
	}
	s.producer, err = s.outbox.conn.Client.NewProducer(s.key.to, nil, s.wake)
	return err
}

func (s *sender[T]) wake() {
	if s.outbox.woken.Add(&s.Wakeable) {
		s.outbox.conn.Wake()
	}
}

func (s *sender[T]) close() {
	switch {
	case s.producer == nil:
	case s.numbered && !s.final:
		s.producer.Abandon()
	default:
		s.producer.Close()
	}
	s.producer = nil
}

const (
	maxSeq = 1 << 60 // far below where the engine's numbers end
	// patientInterval is how often a patient sender asks again after a refusal.
	patientInterval = 100 * time.Millisecond
)

// prepare returns nil once s has credit for m.
func (s *sender[T]) prepare(m *Message, size int) error {
	s.used = true
	if s.outbox.continues(s, m, size) && len(m.To) == 1 {
		return nil
	}
	s.outbox.Publish()
	if s.producer != nil && s.numbered && (m.Seq < s.next || m.Seq > maxSeq) {
		// Its numbers do not rise, so they cannot tell a repeat from a new message.
		if s.poll(); len(s.pending) > 0 {
			return ErrWait
		}
		s.close()
	}
	for {
		if s.producer == nil {
			if err := s.open(false); err != nil {
				return err
			}
		}
		if !s.producer.Join(m.Transaction) {
			return ErrWait
		}
		s.tx = m.Transaction
		s.producer.SetOwnWindow(int64(m.Window))
		if err := s.await(size+codec.BatchOverhead, m.Patient); err != nil || s.producer != nil {
			return err
		}
	}
}

// await asks for credit. It also returns nil if a rejection has closed the producer.
func (s *sender[T]) await(cost int, patient bool) error {
	if s.patientFor = 0; s.producer.Credit() < cost && s.asked != cost {
		if err := s.producer.Want(int64(cost), 0); err != nil {
			return err
		}
		s.asked, s.refusal = cost, nil
		s.poll()
	}
	switch {
	case s.producer == nil || s.producer.Credit() >= cost:
		s.asked = 0
		return nil
	case s.refusal == nil:
	case patient:
		s.asked, s.patientFor = 0, cost
		s.outbox.conn.WakeIn(patientInterval)
	default:
		s.asked = 0
		return s.refusal
	}
	s.outbox.asker = s
	return ErrWait
}

func (s *sender[T]) poll() {
	if s.producer == nil {
		return
	}
	progress := s.producer.Poll()
	n := 0
	for n < len(s.pending) && s.pending[n].seq < progress.Confirmed {
		n++
	}
	s.finish(n, nil)
	if progress.Refusal != nil {
		s.refusal = progress.Refusal
	}
	if progress.Rejection != nil {
		// The next message starts a stream that is not numbered. If it raised this
		// one's mark, the resend of a refused message would pass for a repeat.
		s.finish(len(s.pending), progress.Rejection)
		s.close()
	}
}

// finish tells the outcome of the first n pending messages.
func (s *sender[T]) finish(n int, err error) {
	s.outbox.unconfirmed -= n
	for i := range s.pending[:n] {
		p, outcome := &s.pending[i], err
		if c := p.copies; c != nil {
			c.left, c.err = c.left-1, cmp.Or(c.err, err)
			if outcome = c.err; c.left > 0 {
				continue
			}
		}
		s.outbox.done(p.ticket, outcome)
	}
	if clear(s.pending[:n]); n == len(s.pending) {
		s.pending = s.pending[:0]
	} else {
		s.pending = s.pending[n:]
	}
}
