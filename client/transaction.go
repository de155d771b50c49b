package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// transaction is the series of transactions of one session.
type transaction struct {
	session *Session
	id      uint64
	stream  codec.StreamID // under which the broker stores the number of the last commit

	// touched is set by work that a lost wire undoes and that no open consumer
	// keeps track of: sends, and what a closed consumer has received.
	touched atomic.Bool
	doomed  atomic.Pointer[error] // why the open transaction cannot commit

	turn       chan struct{} // held through a commit or a rollback; it guards the rest
	commits    uint64
	unanswered *commit
}

// commit is an attempt whose outcome is not yet known.
type commit struct {
	*call
	covered map[*Consumer]uint64
}

func newTransaction(s *Session) *transaction {
	t := &transaction{session: s, id: s.conn.newID(), turn: make(chan struct{}, 1)}
	_, _ = rand.Read(t.stream[:]) // it never fails
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.transactions[t] = struct{}{}
	return t
}

// Commit makes all that the session has sent and received since its last
// commit or rollback take effect, at once and across any crash.
//
// [ErrRolledBack] means that none of it did, and that the received messages
// come again. If the connection is lost before the broker answers, Commit
// reconnects and asks. It returns [ErrUnconfirmed] only if ctx or the connection
// ends first; calling it again then tells the outcome.
func (s *Session) Commit(ctx context.Context) error {
	return s.transact(ctx, "Commit", (*transaction).commit)
}

// Rollback drops all that the session has sent since its last commit or
// rollback. What it has received comes again, and counts as failed.
func (s *Session) Rollback(ctx context.Context) error {
	return s.transact(ctx, "Rollback", (*transaction).rollback)
}

func (s *Session) transact(ctx context.Context, name string, f func(*transaction, context.Context) error) error {
	if err := s.allows(ctx, name, s.tx != nil); err != nil {
		return err
	}
	select {
	case s.tx.turn <- struct{}{}:
		defer func() { <-s.tx.turn }()
		return f(s.tx, ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *transaction) doom(cause error) { t.doomed.CompareAndSwap(nil, &cause) }

func (t *transaction) commit(ctx context.Context) error {
	if t.unanswered != nil {
		// An empty commit must not put its own fate in place of the answer.
		if err := t.conclude(ctx); err != nil || t.empty() {
			return err
		}
	}
	w, err := t.session.conn.connected(ctx)
	if errors.Is(err, ErrConnectionLost) {
		return t.abandon(ctx, err)
	} else if err != nil {
		return err
	}
	// From here on, the loss of w fails the commit itself.
	t.begin()
	for _, consumer := range only[*Consumer](t.session.openLinks()) {
		if err := consumer.doubt(); err != nil {
			t.doom(err)
		}
	}
	if cause := t.doomed.Load(); cause != nil {
		return t.abandon(ctx, *cause)
	}
	t.commits++
	covered := t.session.cover()
	t.unanswered = &commit{w.call(&codec.Request{Op: codec.OpCommit, Transaction: t.id, Stream: t.stream[:], Seq: t.commits}, nil), covered}
	return t.conclude(ctx)
}

func (t *transaction) empty() bool {
	return !t.touched.Load() && !slices.ContainsFunc(only[*Consumer](t.session.openLinks()), (*Consumer).unsettled)
}

// begin makes later sends touch the next transaction. The earlier ones go out
// before any request that follows.
func (t *transaction) begin() {
	t.touched.Store(false)
	for _, p := range only[*Producer](t.session.openLinks()) {
		p.mu.Lock()
		p.seal()
		p.mu.Unlock()
	}
}

// conclude learns the outcome of the unanswered commit.
func (t *transaction) conclude(ctx context.Context) error {
	attempt := t.unanswered
	_, failure := attempt.wait(ctx)
	if failure != nil && !errors.Is(failure, ErrRolledBack) {
		mark, err := t.session.conn.query(ctx, &codec.Request{Op: codec.OpMark, Stream: t.stream[:]}, nil)
		if err != nil {
			return unconfirmed("the commit", errors.Join(failure, err))
		}
		if uint64(mark.Count) >= t.commits {
			failure = nil
		}
	}
	t.unanswered = nil
	if failure != nil {
		if cause := t.doomed.Load(); cause != nil {
			failure = *cause
		}
		return t.abandon(ctx, failure)
	}
	for consumer, n := range attempt.covered {
		consumer.committed(n)
	}
	return nil
}

// abandon rolls back a transaction that cannot commit, and says why.
func (t *transaction) abandon(ctx context.Context, cause error) error {
	t.doom(cause)
	_ = t.rollback(ctx) // if it fails, the transaction stays doomed
	if errors.Is(cause, ErrRolledBack) {
		return cause
	}
	return fmt.Errorf("%w: %w", ErrRolledBack, cause)
}

func (t *transaction) rollback(ctx context.Context) error {
	if t.unanswered != nil {
		if err := t.conclude(ctx); errors.Is(err, ErrUnconfirmed) && t.unanswered != nil {
			return err
		}
	}
	t.begin()
	_, err := t.session.conn.query(ctx, &codec.Request{Op: codec.OpRollback, Transaction: t.id}, func(*codec.Reply) {
		t.doomed.Store(nil)
	})
	if err == nil {
		err = t.session.recover(ctx)
	}
	if err != nil {
		t.doom(fmt.Errorf("a rollback did not finish: %s", err.Error()))
	}
	return err
}

// close follows the close of the session's links. It does not wait for a
// reconnect, since losing the wire has rolled back already.
func (t *transaction) close(ctx context.Context) {
	c := t.session.conn
	t.session.closed.Store(true)
	c.mu.Lock()
	w := c.current
	delete(c.transactions, t)
	c.mu.Unlock()
	if w != nil {
		_, _ = w.call(&codec.Request{Op: codec.OpRollback, Transaction: t.id}, nil).wait(ctx)
	}
}
