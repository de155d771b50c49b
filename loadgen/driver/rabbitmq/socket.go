package rabbitmq

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// socket makes up for two habits of amqp091-go. It writes each message with a
// system call that no context can end, so socket queues writes, which the
// producer's window bounds. It reads ahead without limit, so socket can pause.
type socket struct {
	net.Conn
	alive context.Context
	end   context.CancelCauseFunc
	full  atomic.Pointer[func() bool] // reading pauses while this holds

	mu     sync.Mutex
	queued []byte
	wake   chan struct{}
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn, wake: make(chan struct{}, 1)}
	s.alive, s.end = context.WithCancelCause(context.Background())
	go s.drain()
	return s
}

func (s *socket) Write(p []byte) (int, error) {
	if s.alive.Err() != nil {
		return 0, context.Cause(s.alive)
	}
	s.mu.Lock()
	s.queued = append(s.queued, p...)
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (s *socket) drain() {
	var out []byte
	for {
		select {
		case <-s.wake:
		case <-s.alive.Done():
			return
		}
		s.mu.Lock()
		out, s.queued = s.queued, out[:0]
		s.mu.Unlock()
		if len(out) == 0 {
			continue
		}
		if _, err := s.Conn.Write(out); err != nil {
			s.end(err)
			_ = s.Conn.Close()
		}
	}
}

func (s *socket) Read(p []byte) (int, error) {
	for full := s.full.Load(); full != nil && (*full)() && s.alive.Err() == nil; full = s.full.Load() {
		time.Sleep(time.Millisecond)
	}
	return s.Conn.Read(p)
}

// SetReadDeadline does nothing: the library would take a pause for a missed
// heartbeat. TCP keep-alives find a broker that has vanished.
func (*socket) SetReadDeadline(time.Time) error { return nil }

func (s *socket) Close() error {
	s.end(net.ErrClosed)
	return s.Conn.Close()
}
