package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// Session groups producers and consumers under one way of acknowledging.
type Session struct {
	conn      *Connection
	clientAck bool
	closed    atomic.Bool
	links     map[uint64]link // the connection's lock guards it
}

// SessionOption changes a new [Session].
type SessionOption func(*Session)

// ClientAck leaves messages unacknowledged until [Session.Acknowledge]. Use it
// with [Consumer.Receive] when a crash must not lose the work in hand.
func ClientAck() SessionOption { //nolint:revive // the name that JMS gives it
	return func(s *Session) { s.clientAck = true }
}

// Session returns a new session. By default it acknowledges a message when
// [Consumer.Receive] returns it, or when a listener's handler returns nil.
func (c *Connection) Session(options ...SessionOption) *Session {
	s := &Session{conn: c, links: map[uint64]link{}}
	for _, option := range options {
		option(s)
	}
	return s
}

// Acknowledge acknowledges every message that the session's open consumers
// have given to the program, except one whose handler has failed. Once it
// returns nil, none of them comes back, even after a crash of the broker.
func (s *Session) Acknowledge(ctx context.Context) error {
	if s.closed.Load() {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	covered := map[*Consumer]uint64{}
	for _, l := range s.openLinks() {
		if consumer, ok := l.(*Consumer); ok {
			if n, open := consumer.acks.acknowledgeTaken(); open {
				covered[consumer] = n
			}
		}
	}
	if err := s.conn.await(ctx, &codec.Request{Op: codec.OpSync}); err != nil {
		return fmt.Errorf("the acknowledgement is %w: %w", ErrUnconfirmed, err)
	}
	var errs []error
	for consumer, n := range covered {
		errs = append(errs, consumer.settle(n, nil))
	}
	return errors.Join(errs...)
}

// Close closes the session's consumers and then its producers, as their own
// Close does. Do not call it from a handler, for which it would wait.
func (s *Session) Close() error { return closeOwner(s.openLinks, &s.closed) }

func (s *Session) openLinks() []link {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return slices.Collect(maps.Values(s.links))
}

func (s *Session) newEndpoint() endpoint { return endpoint{owner: s, id: s.conn.newID()} }
