package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
)

// Consumer receives from one destination. What it has not acknowledged when
// it closes, or when its connection is lost, goes back to the queue.
type Consumer struct {
	endpoint
	from   Destination
	borrow bool
	ready  chan struct{} // wakes one waiting call

	// Tags count messages since the consumer opened, over all its wires.
	arrived     atomic.Uint64 // how many have come from the broker
	voidBelow   atomic.Uint64 // the broker has taken back the unacknowledged ones below it
	stopped     atomic.Bool   // no more may go to the program, ever
	interrupted atomic.Bool   // the inbox's owner must take mu and look before it gives out another

	mu           sync.Mutex
	err          error
	arrivedBytes int64
	backlog      []delivery // those from head on wait for the inbox
	head         int
	waiting      int           // calls that wait on ready
	recovering   int           // recover requests that await their reply
	listener     chan struct{} // while Listen runs; closed when it returns
	handling     bool          // the listener is working through the inbox
	idle         chan struct{} // if set, closed when it has stopped that
	ledger

	// inbox and the program's side of acks belong to the listener if there is
	// one, and otherwise to the holder of mu.
	inbox inbox
	acks  acker
}

// ConsumerOption changes a new [Consumer].
type ConsumerOption func(*Consumer)

// Prefetch lets the broker send up to n messages beyond those the program has
// finished with; with 0, it sends one only to a call that waits. By default the
// number follows the consumer's pace, so that a fast consumer never waits and a
// slow one does not hoard work. Either way no more than about 4 MiB is sent ahead.
func Prefetch(n int) ConsumerOption {
	return func(c *Consumer) {
		c.acks.fixedPrefetch = true
		c.acks.prefetch.Store(uint64(min(max(n, 0), math.MaxInt32)))
	}
}

// Borrow spares a copy and an allocation for each message. The message, its
// Body and its Properties are then valid only until the handler returns, or
// until the next call to Receive from any goroutine, and must not be changed.
func Borrow() ConsumerOption { return func(c *Consumer) { c.borrow = true } }

// Selector takes only the messages for which a JMS selector is true. A bad one
// gives [ErrInvalidSelector].
func Selector(text string) ConsumerOption { return func(c *Consumer) { c.opening.Selector = text } }

// Durable subscribes to a topic under a name. The subscription keeps messages
// while it has no consumer, until [Connection.Unsubscribe], and has one consumer
// at a time. Opening it with another topic, selector or NoLocal replaces it.
func Durable(name string) ConsumerOption { return subscription(name, true, false) }

// Shared joins a named subscription to a topic, whose consumers divide its
// messages between them. It ends with the last of them.
func Shared(name string) ConsumerOption { return subscription(name, false, true) }

// SharedDurable is [Durable] for any number of consumers, as in [Shared].
func SharedDurable(name string) ConsumerOption { return subscription(name, true, true) }

func subscription(name string, durable, shared bool) ConsumerOption {
	return func(c *Consumer) { c.opening.Subscription, c.opening.Durable, c.opening.Shared = name, durable, shared }
}

// NoLocal leaves out what the consumer's own connection sends to a topic.
// With [Durable] it needs a [ClientID], by which a later connection is known.
func NoLocal() ConsumerOption { return func(c *Consumer) { c.opening.NoLocal = true } }

// Exclusive gives all of a queue's messages to its oldest exclusive consumer.
// The next takes over when that goes.
func Exclusive() ConsumerOption { return func(c *Consumer) { c.opening.Exclusive = true } }

// Consumer opens a consumer, and creates the destination if it is new. The name
// may have wildcards. A topic's consumer gets every message that is sent after
// this returns.
func (s *Session) Consumer(ctx context.Context, from Destination, options ...ConsumerOption) (*Consumer, error) {
	if err := from.ValidatePattern(); err != nil {
		return nil, err
	}
	c := &Consumer{endpoint: s.newEndpoint(codec.OpConsume, from), from: from, ready: make(chan struct{}, 1)}
	c.opening.Holds = s.mode != autoAck
	c.interrupted.Store(true) // the connection may be stopped
	c.acks.init(c)
	for _, option := range options {
		option(c)
	}
	if err := s.conn.attach(ctx, c); err != nil {
		return nil, err
	}
	return c, nil
}

// Buffered returns how many messages have arrived and wait their turn. While
// it is above zero, Receive does not block, unless they have expired or the
// connection is stopped or lost.
func (c *Consumer) Buffered() int {
	gone := max(c.acks.seen(), c.voidBelow.Load())
	return int(c.arrived.Load() - gone)
}

// arrive takes over d from the connection's reader.
func (c *Consumer) arrive(d *delivery) {
	c.mu.Lock()
	d.Tag += c.acks.base
	c.backlog = append(c.backlog, *d)
	c.acks.arrive(c.arrived.Load())
	c.arrived.Add(uint64(d.Count))
	c.arrivedBytes += int64(len(d.Messages))
	c.mu.Unlock()
	signal(c.ready)
}

// redelivers reports whether unacknowledged messages outlive the consumer's wire.
func (c *Consumer) redelivers() bool {
	switch {
	case c.opening.Browse:
		return false
	case c.from.Kind == codec.TemporaryQueue:
		return c.opening.Holds // they may not, and a lost reply is worse than a repeated one
	}
	return c.from.Kind == codec.Queue || c.opening.Subscription != ""
}

func (c *Consumer) resume(*codec.Reply) { c.acks.report() } // grants the first credit

func (c *Consumer) suspend(loss error) {
	if c.opening.Browse { // it cannot go on from where it was
		c.owner.conn.failLink(c, loss)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Handling what has arrived would do the work twice if it comes again.
	if c.redelivers() {
		c.void()
		c.lostBelow, c.loss = c.arrived.Load(), loss
	}
	c.recovering = 0
	c.acks.restart(c.arrived.Load(), c.arrivedBytes)
	signal(c.ready)
}

// void drops all that has arrived, which the broker has taken back. The inbox
// is left to its owner: see skipVoid.
func (c *Consumer) void() {
	for _, d := range c.backlog[c.head:] {
		c.acks.freedBytes.Add(int64(len(d.Messages)))
		codec.PutBuffer(d.buf)
	}
	c.backlog, c.head = slices.Delete(c.backlog, 0, len(c.backlog)), 0
	c.voidBelow.Store(c.arrived.Load())
	c.held = held{}
	c.interrupted.Store(true)
}

func (c *Consumer) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = cmp.Or(c.err, err)
	if !errors.Is(err, ErrConnectionLost) && !errors.Is(err, ErrClosed) {
		c.dropped = err
	}
	if c.redelivers() {
		c.halt()
	}
	signal(c.ready)
}

func (c *Consumer) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = ErrClosed
	c.halt()
	signal(c.ready)
}

func (c *Consumer) halt() {
	c.stopped.Store(true)
	c.interrupted.Store(true)
}

// Close waits for a running handler, and then until the consumer's
// acknowledgements are final, for up to 30 seconds in all. Messages that the
// program has not seen go back to the queue unmarked; in a transaction, the
// others stay part of it. To stop from inside a handler, cancel Listen's
// context instead.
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
	c.mu.Lock()
	if c.owner.tx != nil {
		c.leaveToTransaction()
	}
	acknowledged := min(c.acks.acknowledged(), c.given())
	c.acks.report()
	closing := c.owner.conn.detach(&c.endpoint, c.acks.onWire(c.acks.seen()))
	syncErr := c.loss
	c.mu.Unlock()
	if closing != nil {
		_, syncErr = closing.wait(ctx)
	}
	return cmp.Or(handlerErr, c.closed(acknowledged, syncErr))
}

func (c *Consumer) gather(w *writeBatch) { w.small = c.acks.appendFrames(w.small) }
