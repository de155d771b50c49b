package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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
	dropped  error      // why the broker has closed the consumer, if it has
	settled  uint64     // how many messages have an acknowledgement that is final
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
	return func(c *Consumer) { c.acks.fixedPrefetch = min(max(n, 1), math.MaxInt32) }
}

// Borrow spares a copy and an allocation for each message. The message and
// its Body are then valid only until the handler returns, or until the next
// call to Receive from any goroutine, and the Body must not be changed.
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
			c.acks.putBack(c.inbox.tag)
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
	signal(c.ready) // for a Receive that slept through it all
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
	taken := c.acks.taken()
	return int(c.arrived.Load() - taken)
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
	if c.err == nil {
		c.err = err
	}
	if !errors.Is(err, ErrConnectionLost) && !errors.Is(err, ErrClosed) {
		c.dropped = err
	}
	// Handling what has arrived would do the work twice if it comes again.
	if c.redelivers() {
		c.stopped.Store(true)
	}
	signal(c.ready)
}

func (c *Consumer) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = ErrClosed
	c.stopped.Store(true)
	signal(c.ready)
}

// redelivers reports whether unacknowledged messages outlive the consumer.
func (c *Consumer) redelivers() bool { return c.from.Kind == codec.Queue }

// settle takes the outcome of a sync that followed the acknowledgement of the
// first n messages, and returns an error if one of them may yet come back.
func (c *Consumer) settle(n uint64, syncErr error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n <= c.settled || !c.redelivers() {
		return nil
	}
	// The broker ignores acks for a consumer that it has dropped.
	if err := cmp.Or(c.dropped, syncErr); err != nil {
		return fmt.Errorf("the last acknowledgements to %v are %w: %w", c.from, ErrUnconfirmed, err)
	}
	c.settled = n
	return nil
}

// Close waits for a running handler, and then until the consumer's
// acknowledgements are final, for up to 30 seconds in all. Messages that the
// program has not seen go back to the queue unmarked. To stop from inside a
// handler, cancel Listen's context instead.
func (c *Consumer) Close() error { return closeLink(c) }

func (c *Consumer) close(ctx context.Context) error {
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
	acknowledged := c.acks.acknowledged()
	c.acks.report()
	err := c.owner.conn.detach(ctx, &c.endpoint, c.acks.seen())
	return cmp.Or(handlerErr, c.settle(acknowledged, err))
}

func (c *Consumer) gather(w *writeBatch) { w.small = c.acks.appendFrames(w.small) }
