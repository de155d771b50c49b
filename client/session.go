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
	conn     *Connection
	mode     ackMode
	tx       *transaction // if it is transacted
	internal bool         // it serves the connection's own calls, which Stop does not hold up
	closed   atomic.Bool
	links    map[uint64]link // the connection's lock guards it
}

type ackMode uint8

const (
	autoAck ackMode = iota
	individualAck
	clientAck
	transacted
)

// SessionOption changes a new [Session]. Of several modes, the last counts.
type SessionOption func(*Session)

// ClientAck leaves messages unacknowledged until [Session.Acknowledge]. Use it
// with [Consumer.Receive] when a crash must not lose the work in hand.
func ClientAck() SessionOption { //nolint:revive // the name that JMS gives it
	return func(s *Session) { s.mode = clientAck }
}

// IndividualAck leaves each message unacknowledged until [Consumer.Ack].
func IndividualAck() SessionOption { return func(s *Session) { s.mode = individualAck } }

// DupsOK is the JMS mode that acknowledges lazily. It is the same as the
// default, whose acknowledgements already go out in batches.
func DupsOK() SessionOption { return func(s *Session) { s.mode = autoAck } }

// Transacted makes what the session sends and receives take effect together,
// at [Session.Commit].
func Transacted() SessionOption { return func(s *Session) { s.mode = transacted } }

// Session returns a new session. By default it acknowledges a message when
// [Consumer.Receive] returns it, or when a listener's handler returns nil.
func (c *Connection) Session(options ...SessionOption) *Session {
	s := &Session{conn: c, links: map[uint64]link{}}
	for _, option := range options {
		option(s)
	}
	if s.mode == transacted {
		s.tx = newTransaction(s)
	}
	return s
}

func (c *Connection) internalSession() *Session {
	return c.Session(func(s *Session) { s.internal = true })
}

// Acknowledge acknowledges every message that the session's open consumers
// have given to the program. Once it returns nil, none of them comes back, even
// after a crash of the broker. If some were given before a reconnect, it
// acknowledges the others and returns [ErrUnconfirmed]: those may come again.
func (s *Session) Acknowledge(ctx context.Context) error {
	if err := s.allows(ctx, "Acknowledge", s.tx == nil); err != nil {
		return err
	}
	covered := s.cover()
	var errs []error
	_, err := s.conn.query(ctx, &codec.Request{Op: codec.OpSync}, func(reply *codec.Reply) {
		if reply.Error == nil {
			for consumer, n := range covered {
				errs = append(errs, consumer.acknowledged(n))
			}
		}
	})
	if err != nil {
		return unconfirmed("the acknowledgement", err)
	}
	return errors.Join(errs...)
}

// cover sends acknowledgements for all that the program has been given, and
// returns how far those of each consumer reach.
func (s *Session) cover() map[*Consumer]uint64 {
	covered := map[*Consumer]uint64{}
	for _, consumer := range only[*Consumer](s.openLinks()) {
		if n, open := consumer.cover(); open {
			covered[consumer] = n
		}
	}
	return covered
}

// Recover starts again from the oldest unacknowledged message of each of the
// session's consumers. Those that the program has seen count as failed.
func (s *Session) Recover(ctx context.Context) error {
	if err := s.allows(ctx, "Recover", s.tx == nil); err != nil {
		return err
	}
	return s.recover(ctx)
}

func (s *Session) recover(ctx context.Context) error {
	var calls []*call
	for _, consumer := range only[*Consumer](s.openLinks()) {
		if recovery := consumer.recover(); recovery != nil {
			calls = append(calls, recovery)
		}
	}
	for _, recovery := range calls {
		// Losing the wire gives the messages back too.
		if _, err := recovery.wait(ctx); err != nil && !errors.Is(err, ErrConnectionLost) {
			return err
		}
	}
	return s.conn.Err()
}

// allows returns why a call may not begin.
func (s *Session) allows(ctx context.Context, name string, suitsMode bool) error {
	switch {
	case s.closed.Load():
		return ErrClosed
	case !suitsMode:
		return fmt.Errorf("%s is %w", name, ErrWrongMode)
	}
	return ctx.Err()
}

// Close closes the session's consumers and then its producers, as their own
// Close does, and rolls back an open transaction. Do not call it from a
// handler, for which it would wait.
func (s *Session) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := closeOwner(ctx, s.openLinks, &s.closed)
	if s.tx != nil {
		s.tx.close(ctx)
	}
	return err
}

func (s *Session) openLinks() []link {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return slices.Collect(maps.Values(s.links))
}

func (s *Session) newEndpoint(op codec.Op, d Destination) endpoint {
	id, tx := s.conn.newID(), uint64(0)
	if s.tx != nil {
		tx = s.tx.id
	}
	return endpoint{owner: s, id: id, opening: codec.Request{Op: op, Link: id, Destination: d.String(), Transaction: tx}}
}
