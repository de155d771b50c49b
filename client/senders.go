package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	senderIdleTime = 5 * time.Second
	maxIdleSenders = 256
)

// senders keeps the producers of Request and Reply for a while, so that a send
// costs no more than on the program's own.
type senders struct {
	session *Session
	mu      sync.Mutex
	open    map[Destination]*sender
}

type sender struct {
	opened   chan struct{} // closed once producer and err are set
	producer *Producer
	err      error

	users int
	idle  *time.Timer
}

func (s *senders) init(c *Connection) {
	s.session, s.open = c.internalSession(), map[Destination]*sender{}
}

func (s *senders) send(ctx context.Context, to Destination, m *Message) error {
	shared := s.acquire(ctx, to)
	var err error
	select {
	case <-shared.opened:
		if err = shared.err; err == nil {
			err = shared.producer.Send(ctx, m)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	s.release(to, shared, err != nil && !errors.Is(err, ErrFull))
	return err
}

func (s *senders) acquire(ctx context.Context, to Destination) *sender {
	s.mu.Lock()
	defer s.mu.Unlock()
	shared := s.open[to]
	if shared == nil {
		shared = &sender{opened: make(chan struct{})}
		shared.idle = time.AfterFunc(senderIdleTime, func() { s.closeIdle(to) })
		s.open[to] = shared
		go func() { // no one caller's context may fail it for the others
			shared.producer, shared.err = s.session.Producer(context.WithoutCancel(ctx), to)
			close(shared.opened)
		}()
	}
	shared.users++
	return shared
}

// release retires a sender that has failed, so that the next send starts afresh.
func (s *senders) release(to Destination, shared *sender, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[to] == shared && (failed || len(s.open) > maxIdleSenders) {
		delete(s.open, to)
	}
	if shared.users--; shared.users > 0 {
		return
	}
	if s.open[to] == shared {
		shared.idle.Reset(senderIdleTime)
	} else {
		go shared.close()
	}
}

func (s *senders) closeIdle(to Destination) {
	s.mu.Lock()
	shared := s.open[to]
	idle := shared != nil && shared.users == 0
	if idle {
		delete(s.open, to)
	}
	s.mu.Unlock()
	if idle {
		shared.close()
	}
}

func (s *sender) close() {
	s.idle.Stop()
	if <-s.opened; s.producer != nil {
		_ = s.producer.Close() // each send has had its own answer
		s.producer.owner.conn.forget(&s.producer.endpoint)
	}
}
