package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// Consumer receives from one destination. What it has not acknowledged when
// it closes, or when its connection is lost, goes back to the queue.
type Consumer struct {
	endpoint
	from    Destination
	borrow  bool
	ready   chan struct{} // wakes one waiting call
	stopped atomic.Bool   // no more messages may go to the program
	arrived atomic.Uint64 // how many messages have come from the broker

	mu       sync.Mutex
	err      error
	backlog  []delivery // those from head on wait for the inbox
	head     int
	listener chan struct{} // while Listen runs; closed when it returns

	// inbox and the program's side of acks belong to the listener if there is
	// one, and otherwise to the holder of mu.
	inbox inbox
	acks  acker
}

// ConsumerOption changes a new [Consumer].
type ConsumerOption func(*Consumer)

// Prefetch lets the broker send up to n messages, at least 1, beyond those the
// program has finished with. By default the number follows the consumer's
// pace, so that a fast consumer never waits and a slow one does not hoard work.
// Either way no more than about 4 MiB is sent ahead.
func Prefetch(n int) ConsumerOption {
	return func(c *Consumer) { c.acks.fixedPrefetch = max(n, 1) }
}

// Borrow spares a copy and an allocation for each message. The message and
// its Body are then valid only until the handler returns, or until the next
// call to Receive.
func Borrow() ConsumerOption { return func(c *Consumer) { c.borrow = true } }

// Consumer opens a consumer, and creates the destination if it is new. A
// topic's consumer gets every message that is sent after this returns.
func (s *Session) Consumer(ctx context.Context, from Destination, options ...ConsumerOption) (*Consumer, error) {
	c := &Consumer{endpoint: s.newEndpoint(), from: from, ready: make(chan struct{}, 1)}
	for _, option := range options {
		option(c)
	}
	c.acks.init(c)
	if _, err := s.conn.attach(ctx, c, codec.OpConsume, from); err != nil {
		return nil, err
	}
	c.acks.report() // grants the first credit
	return c, nil
}

// Receive waits for the next message.
func (c *Consumer) Receive(ctx context.Context) (*Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.fill(ctx, nil); err != nil {
		return nil, err
	}
	m, err := c.inbox.next(c.borrow)
	if err != nil {
		return nil, err
	}
	c.acks.finish(c.inbox.tag, c.inbox.tag == c.arrived.Load())
	return m, nil
}

// Listen calls handle for each message in turn, until ctx ends, the consumer
// fails or handle returns an error, and returns that error. After Close it
// returns nil.
//
// A message whose handler fails or panics is not acknowledged. It comes next
// from this consumer, or goes back to the queue at Close, marked as redelivered.
func (c *Consumer) Listen(ctx context.Context, handle func(*Message) error) error {
	listener, err := c.startListening()
	if err != nil {
		return err
	}
	defer c.stopListening(listener)
	for {
		c.mu.Lock()
		err := c.fill(ctx, listener)
		c.mu.Unlock()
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
			c.inbox.unread()
		} else {
			c.acks.finish(c.inbox.tag, c.inbox.tag == c.arrived.Load())
		}
	}()
	for !c.inbox.empty() && !c.stopped.Load() {
		if err := ctx.Err(); err != nil {
			return err
		}
		m, err := c.inbox.next(c.borrow)
		if err != nil {
			return err
		}
		inHand = true
		c.acks.begin(c.inbox.tag - 1)
		if err := handle(m); err != nil {
			return err
		}
		inHand = false
	}
	return nil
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

func (c *Consumer) stopListening(listener chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listener = nil
	close(listener)
}

// fill returns nil once the inbox has a message for caller, which is the
// listener or nil. It is called with mu held, and releases it while waiting.
func (c *Consumer) fill(ctx context.Context, caller chan struct{}) error {
	for waited := false; ; waited = true {
		if waited && (c.err != nil || c.Buffered() > 1 || c.listener != caller) {
			signal(c.ready) // there is something for another waiting call too
		}
		switch {
		case c.listener != caller:
			return ErrListening
		case c.stopped.Load():
			return c.err
		case !c.inbox.empty():
			return nil
		case c.head < len(c.backlog):
			c.acks.free(len(c.inbox.Messages))
			c.inbox.reset(&c.backlog[c.head], c.from)
			c.dropHead()
			return nil
		case c.err != nil:
			return c.err
		}
		c.acks.free(len(c.inbox.Messages))
		c.inbox.release()

		c.mu.Unlock()
		select {
		case <-c.ready:
			c.mu.Lock()
		case <-ctx.Done():
			c.mu.Lock()
			return ctx.Err()
		}
	}
}

func (c *Consumer) dropHead() {
	if c.head++; 2*c.head >= len(c.backlog) {
		kept := copy(c.backlog, c.backlog[c.head:])
		clear(c.backlog[kept:])
		c.backlog, c.head = c.backlog[:kept], 0
	}
}

// Buffered returns how many messages have arrived and wait their turn. While
// it is above zero, Receive does not block.
func (c *Consumer) Buffered() int {
	seen := c.acks.seen()
	return int(c.arrived.Load() - seen)
}

// arrive takes over d from the connection's reader.
func (c *Consumer) arrive(d *delivery) {
	c.mu.Lock()
	c.backlog = append(c.backlog, *d)
	c.arrived.Add(uint64(d.Count))
	c.mu.Unlock()
	signal(c.ready)
}

func (c *Consumer) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	closing := errors.Is(err, ErrClosed)
	if c.err == nil || closing {
		c.err = err
	}
	// A queue will deliver what has arrived again, so handling it now would
	// do the work twice. A topic will not, so it is still handed out.
	if closing || c.from.Kind == codec.Queue {
		c.stopped.Store(true)
	}
	signal(c.ready)
}

// Close waits for a running handler, and then until the consumer's
// acknowledgements are final, for up to 30 seconds in all. Messages that the
// program has not seen go back to the queue unmarked. To stop from inside a
// handler, cancel Listen's context instead.
func (c *Consumer) Close() error { return closeLinks([]link{c}) }

func (c *Consumer) close(ctx context.Context) error {
	c.fail(ErrClosed)
	c.mu.Lock()
	listener := c.listener
	c.mu.Unlock()
	var handlerErr error
	if listener != nil {
		select {
		case <-listener:
		case <-ctx.Done():
			handlerErr = fmt.Errorf("the handler for %v is still running: %w", c.from, ctx.Err())
		}
	}
	if c.owner.conn.link(c.id) == nil {
		return handlerErr
	}
	c.acks.report()
	err := c.owner.conn.detach(ctx, c.id, c.acks.seen())
	if handlerErr == nil && err != nil && c.acks.acknowledged() > 0 {
		return fmt.Errorf("the last acknowledgements to %v are %w: %w", c.from, ErrUnconfirmed, err)
	}
	return handlerErr
}

func (c *Consumer) gather(w *writeBatch) { w.small = c.acks.appendFrames(w.small) }
