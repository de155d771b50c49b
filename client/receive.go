package client

import (
	"context"
	"errors"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// revokeWait bounds how long a receive without prefetch, whose context has
// ended, waits to learn whether a message is already on its way to it.
const revokeWait = 100 * time.Millisecond

// Receive waits for the next message.
func (c *Consumer) Receive(ctx context.Context) (*Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.leave()
	for {
		if err := c.fill(ctx, nil); err != nil {
			if c.withdraw(ctx) {
				if m, _ := c.takeBuffered(); m != nil {
					return m, nil
				}
			}
			return nil, err
		}
		if m, err := c.take(); m != nil || err != nil {
			return m, err
		}
	}
}

// ReceiveNoWait returns the next message, or nil and no error if the broker has
// none for this consumer now. Unless one has already arrived, it asks the broker.
func (c *Consumer) ReceiveNoWait(ctx context.Context) (*Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.leave()
	for drained := false; ; {
		if m, err := c.takeBuffered(); m != nil || err != nil || drained || c.paused() {
			return m, err
		}
		before := c.arrived.Load()
		c.acks.want(before + 1)
		hasCredit := !c.acks.withholdsCredit()
		pull := c.pull()
		c.mu.Unlock()
		var err error
		if pull != nil {
			_, err = pull.wait(ctx)
		} else {
			err = c.awaitWire(ctx)
		}
		c.mu.Lock()
		if err != nil && !errors.Is(err, ErrConnectionLost) && c.err == nil {
			return nil, err
		}
		drained = hasCredit && pull != nil && err == nil && c.arrived.Load() == before
	}
}

func (c *Consumer) awaitWire(ctx context.Context) error {
	_, err := c.owner.conn.connected(ctx)
	if errors.Is(err, ErrConnectionLost) {
		<-c.owner.conn.done // by then the consumer has the error too
	}
	return err
}

// pull asks the broker to reply once it has sent all that it can. A consumer
// without prefetch gives up its credit with that.
func (c *Consumer) pull() *call {
	revoke := c.acks.onDemand()
	return c.ask(&codec.Request{Op: codec.OpPull, Revoke: revoke}, func(*codec.Reply) {
		if revoke {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.acks.revoked(c.arrived.Load())
			signal(c.ready) // a call that still waits must ask again
		}
	})
}

// withdraw gives back the credit that a consumer without prefetch has asked
// for, if no call waits any more, and reports whether it did. It releases mu
// meanwhile.
func (c *Consumer) withdraw(ctx context.Context) bool {
	if !c.acks.onDemand() || c.waiting > 0 || c.err != nil || ctx.Err() == nil {
		return false
	}
	pull := c.pull()
	if pull == nil {
		c.acks.want(0)
		return false
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revokeWait)
	defer cancel()
	_, _ = pull.wait(ctx)
	return true
}

// leave releases mu, and passes the turn to another call that waits.
func (c *Consumer) leave() {
	if c.waiting > 0 {
		signal(c.ready)
	}
	c.mu.Unlock()
}

// takeBuffered returns nil if no message is at hand.
func (c *Consumer) takeBuffered() (*Message, error) {
	for {
		if ok, err := c.load(nil); !ok {
			return nil, err
		}
		if m, err := c.take(); m != nil || err != nil {
			return m, err
		}
	}
}

// take returns the inbox's next message, or nil if that has expired.
func (c *Consumer) take() (*Message, error) {
	m, err := c.inbox.next(c.borrow)
	if err != nil {
		return nil, err
	}
	if hasExpired(m) {
		c.rejectLast(codec.OutcomeExpired, "")
		m = nil
	}
	c.acks.finish(c.inbox.tag, c.inbox.tag == c.arrived.Load())
	return m, nil
}

func hasExpired(m *Message) bool { return !m.Expiry.IsZero() && !time.Now().Before(m.Expiry) }

// fill returns nil once the inbox has a message for caller, which is the
// listener or nil. It is called with mu held, and releases it while waiting.
func (c *Consumer) fill(ctx context.Context, caller chan struct{}) error {
	for {
		if ok, err := c.load(caller); ok || err != nil {
			return err
		}
		c.demand()
		c.waiting++
		c.mu.Unlock()
		var err error
		select {
		case <-c.ready:
		case <-ctx.Done():
			err = ctx.Err()
		}
		c.mu.Lock()
		if c.waiting--; err != nil {
			return err
		}
	}
}

// demand asks for the next message, if the consumer has no prefetch.
func (c *Consumer) demand() {
	if !c.paused() && c.acks.want(c.arrived.Load()+1) {
		c.acks.report()
	}
}

// load reports whether the inbox has a message for caller, without waiting.
func (c *Consumer) load(caller chan struct{}) (bool, error) {
	if c.listener != caller {
		return false, ErrListening
	}
	if c.interrupted.Load() {
		if c.skipVoid(); c.stopped.Load() || c.paused() || c.recovering > 0 {
			return false, c.err
		}
		c.interrupted.Store(false)
	}
	if !c.inbox.empty() {
		return true, nil
	}
	c.acks.free(len(c.inbox.Messages))
	if c.head == len(c.backlog) {
		c.inbox.release()
		return false, c.err
	}
	c.inbox.reset(&c.backlog[c.head], c.from)
	c.held.add(c.inbox.run, c.acks.acknowledged())
	if c.head++; 2*c.head >= len(c.backlog) {
		kept := copy(c.backlog, c.backlog[c.head:])
		clear(c.backlog[kept:])
		c.backlog, c.head = c.backlog[:kept], 0
	}
	return true, nil
}

func (c *Consumer) paused() bool { return c.owner.conn.stopped.Load() && !c.owner.internal }

// skipVoid moves the inbox past the messages that the broker has taken back.
func (c *Consumer) skipVoid() {
	end := c.voidBelow.Load()
	if c.inbox.tag >= end {
		return
	}
	c.givenBeforeSkip, c.skippedTo = c.given(), end
	c.lostBelow = min(c.lostBelow, c.givenBeforeSkip)
	c.acks.free(len(c.inbox.Messages))
	c.inbox.release()
	c.inbox.tag, c.inbox.end = end, end
	c.acks.finish(end, true)
}
