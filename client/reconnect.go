package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	defaultReconnectFor = 5 * time.Minute
	firstRetryDelay     = 5 * time.Millisecond
	maxRetryDelay       = time.Second
)

// backoff doubles a delay, with jitter so that clients do not return together.
type backoff time.Duration

func (b *backoff) next(limit time.Duration) time.Duration {
	delay := min(max(2*time.Duration(*b), firstRetryDelay), limit)
	*b = backoff(delay)
	return delay/2 + rand.N(delay/2) //nolint:gosec // only jitter
}

func (b *backoff) wait(ctx context.Context) bool {
	select {
	case <-time.After(b.next(maxRetryDelay)):
		return true
	case <-ctx.Done():
		return false
	}
}

// supervise replaces each wire that is lost, until ctx ends or it gives up.
// Links then stay listed, so that Close can report what they left unconfirmed.
func (c *Connection) supervise(ctx context.Context, w *wire) {
	var err error
	for err == nil {
		select {
		case <-w.ended:
		case <-ctx.Done():
			w.end(ErrClosed)
		}
		c.retire(w)
		loss := w.loss()
		if w, err = c.reconnect(ctx, loss); err == nil && c.onReconnect != nil {
			go c.onReconnect(loss)
		}
	}
	c.mu.Lock()
	c.err = err
	c.mu.Unlock()
	for _, l := range c.openLinks() {
		l.fail(err)
	}
	close(c.done)
}

// retire tells everything that used w, which has ended, that the broker has
// forgotten it.
func (c *Connection) retire(w *wire) {
	w.running.Wait()
	c.mu.Lock()
	if c.current != nil {
		c.current, c.restored = nil, make(chan struct{})
	}
	for _, l := range c.links {
		e := l.base()
		if e.wire, e.dirty = nil, false; e.state == attached {
			e.state = suspended
		}
	}
	c.mu.Unlock()
	loss := w.loss()
	for _, l := range c.openLinks() {
		l.suspend(loss)
	}
	for _, t := range c.openTransactions() {
		if t.touched.Load() {
			t.doom(loss)
		}
	}
	close(w.retired)
}

func (c *Connection) reconnect(lifetime context.Context, loss error) (*wire, error) {
	if c.reconnectFor <= 0 || wouldRecur(loss) {
		return nil, loss
	}
	ctx, cancel := context.WithTimeout(lifetime, c.reconnectFor)
	defer cancel()
	failure := context.DeadlineExceeded
	for delay := new(backoff); delay.wait(ctx); {
		w, err := c.connect(ctx, false)
		final := err != nil && ctx.Err() == nil
		if err == nil {
			if c.restore(ctx, w) {
				return w, nil
			}
			c.retire(w)
			err = w.cause
		}
		if final || wouldRecur(err) && ctx.Err() == nil {
			return nil, fmt.Errorf("%w; on reconnecting: %w", loss, err)
		}
		failure = err
	}
	if lifetime.Err() != nil {
		return nil, ErrClosed
	}
	return nil, fmt.Errorf("%w; gave up reconnecting after %v: %s", loss, c.reconnectFor, failure.Error())
}

// wouldRecur reports whether saying the same again would end a new wire too.
func wouldRecur(err error) bool {
	switch codec.AsError(err).Code {
	case codec.CodeProtocol, codec.CodeVersion, codec.CodeInvalidMessage, codec.CodeTooLarge:
		return true
	default:
		return false
	}
}

// restore brings back the connection's temporary destinations and links, in
// one round trip, and makes w current. If it fails, w has ended.
func (c *Connection) restore(ctx context.Context, w *wire) bool {
	c.mu.Lock()
	temporaries := slices.Collect(maps.Keys(c.temporaries))
	links := slices.DeleteFunc(slices.Collect(maps.Values(c.links)), func(l link) bool {
		return l.base().state != suspended || l.base().failed
	})
	c.mu.Unlock()
	// Keeping their order keeps the place of an exclusive consumer.
	slices.SortFunc(links, func(a, b link) int { return cmp.Compare(a.base().id, b.base().id) })

	var calls []*call
	for _, d := range temporaries {
		calls = append(calls, w.call(&codec.Request{Op: codec.OpTemporary, Destination: d.String()}, nil))
	}
	for _, l := range links {
		if opening := w.open(l); opening != nil {
			calls = append(calls, opening)
		}
	}
	for _, pending := range calls {
		select {
		case <-pending.answered:
		case <-w.ended:
			return false
		case <-ctx.Done():
			w.end(errors.New("the broker did not restore the connection in time"))
			return false
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = w
	close(c.restored)
	return true
}
