package client

import (
	"context"
	"errors"

	"github.com/spillway-mq/spillway/codec"
)

// Listen calls handle for each message in turn, until ctx ends or the consumer
// fails, and returns that error. After Close it returns nil.
//
// A handler's error rejects its message, as [Consumer.Reject] does, with the
// error's text as the reason, and listening goes on. A panic rejects it too,
// and is passed on.
func (c *Consumer) Listen(ctx context.Context, handle func(*Message) error) error {
	listener, err := c.startListening()
	if err != nil {
		return err
	}
	defer c.stopListening(ctx, listener)
	for {
		c.mu.Lock()
		c.rest()
		err := c.fill(ctx, listener)
		c.handling = err == nil
		c.leave()
		if errors.Is(err, ErrClosed) {
			return nil
		}
		if err == nil {
			err = c.handleInbox(ctx, handle)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Consumer) handleInbox(ctx context.Context, handle func(*Message) error) error {
	inHand := false
	defer func() {
		if inHand {
			c.lockAndRejectLast(codec.OutcomeRetry, "the handler panicked")
		}
		c.acks.finish(c.inbox.tag, c.inbox.tag == c.arrived.Load())
	}()
	for !c.inbox.empty() && !c.interrupted.Load() {
		if err := ctx.Err(); err != nil {
			return err
		}
		m, err := c.inbox.next(c.borrow)
		if err != nil {
			return err
		}
		if hasExpired(m) {
			c.lockAndRejectLast(codec.OutcomeExpired, "")
			continue
		}
		inHand = true
		c.acks.begin(c.inbox.tag - 1)
		if err := handle(m); err != nil {
			c.lockAndRejectLast(codec.OutcomeRetry, err.Error())
		}
		inHand = false
	}
	return nil
}

func (c *Consumer) lockAndRejectLast(outcome codec.Outcome, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejectLast(outcome, reason)
}

func (c *Consumer) startListening() (chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listener != nil {
		return nil, ErrListening
	}
	c.listener = make(chan struct{})
	return c.listener, nil
}

func (c *Consumer) stopListening(ctx context.Context, listener chan struct{}) {
	c.mu.Lock()
	defer c.leave()
	c.rest()
	c.listener = nil
	close(listener)
	c.withdraw(ctx)
}

// pause makes the consumer notice that its connection is stopped. If a handler
// may be running, it returns a channel that is closed when that has returned.
func (c *Consumer) pause() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupted.Store(true)
	if c.handling && c.idle == nil {
		c.idle = make(chan struct{})
	}
	return c.idle
}

func (c *Consumer) rest() {
	if c.handling = false; c.idle != nil {
		close(c.idle)
		c.idle = nil
	}
}
