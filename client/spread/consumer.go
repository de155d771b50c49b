package spread

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
)

// Consumer receives from one destination on every master, and settles each
// message with its own. A master that is down is no error; one that refuses the
// consumer, or is lost for good, is.
type Consumer struct {
	links     *links[*client.Consumer]
	listening atomic.Bool
	turn      chan struct{} // held by the Receive that looks for a message
	next      int           // the master that it asks first
}

// Consumer opens a consumer on the masters that are up, and on the others when
// they are. The options apply to each master by itself. A message is
// acknowledged when Receive returns it, or when its handler returns nil.
func (c *Connection) Consumer(ctx context.Context, from client.Destination, options ...client.ConsumerOption) (*Consumer, error) {
	return c.consumer(ctx, from, options)
}

// IndividualAckConsumer is [Connection.Consumer], but leaves each message
// unacknowledged until [Consumer.Ack].
func (c *Connection) IndividualAckConsumer(ctx context.Context, from client.Destination, options ...client.ConsumerOption) (*Consumer, error) {
	return c.consumer(ctx, from, options, client.IndividualAck())
}

func (c *Connection) consumer(ctx context.Context, from client.Destination, options []client.ConsumerOption, mode ...client.SessionOption) (*Consumer, error) {
	l, err := attach(ctx, c, func(ctx context.Context, conn *client.Connection) (*client.Consumer, error) {
		return conn.Session(mode...).Consumer(ctx, from, options...)
	})
	if err != nil {
		return nil, err
	}
	consumer := &Consumer{links: l, turn: make(chan struct{}, 1)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumers[consumer] = struct{}{}
	return consumer, nil
}

// Receive waits for the next message of any master, and favours none.
func (c *Consumer) Receive(ctx context.Context) (*client.Message, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if c.listening.Load() {
			return nil, client.ErrListening
		}
		var room [8]<-chan struct{}
		news := room[:0]
		for range c.links.all {
			i := c.next
			c.next = (i + 1) % len(c.links.all)
			m, ready, err := poll(c.links.all[i])
			if m != nil || err != nil {
				return m, c.links.conn.blame(i, err)
			}
			news = append(news, ready)
		}
		awaitAny(append(news, ctx.Done()))
	}
	return nil, ctx.Err()
}

func poll(f *future[*client.Consumer]) (*client.Message, <-chan struct{}, error) {
	link, err := f.now()
	if link == nil {
		return nil, f.done, err
	}
	return link.Poll()
}

func awaitAny(channels []<-chan struct{}) {
	cases := make([]reflect.SelectCase, len(channels))
	for i, channel := range channels {
		cases[i] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
	}
	reflect.Select(cases)
}

// Listen is [client.Consumer.Listen]: it calls handle for one message at a
// time. After ctx ends, or a panic, handle may get one more from each master.
// It returns ErrListening while a Receive waits.
func (c *Consumer) Listen(ctx context.Context, handle func(*client.Message) error) error {
	select {
	case c.turn <- struct{}{}:
	default:
		return client.ErrListening
	}
	taken := c.listening.Swap(true)
	if <-c.turn; taken {
		return client.ErrListening
	}
	defer c.listening.Store(false)

	var handling sync.Mutex
	inTurn := func(m *client.Message) error {
		handling.Lock()
		defer handling.Unlock()
		return handle(m)
	}
	var panicked atomic.Pointer[any]
	group, ctx := errgroup.WithContext(ctx)
	for i, f := range c.links.all {
		group.Go(func() (err error) {
			defer func() { // a panic belongs to the caller's goroutine
				if cause := recover(); cause != nil {
					panicked.CompareAndSwap(nil, &cause)
					err = context.Canceled
				}
			}()
			link, err := f.wait(ctx)
			if err == nil {
				err = link.Listen(ctx, inTurn)
			}
			switch {
			case errors.Is(err, client.ErrClosed):
				return nil
			case errors.Is(err, ctx.Err()):
				return err
			}
			return c.links.conn.blame(i, err)
		})
	}
	err := group.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
	return err
}

// Ack is [client.Consumer.Ack], for a [Connection.IndividualAckConsumer].
func (c *Consumer) Ack(ctx context.Context, m *client.Message) error {
	return c.settle(func(link *client.Consumer) error { return link.Ack(ctx, m) })
}

// Reject is [client.Consumer.Reject].
func (c *Consumer) Reject(ctx context.Context, m *client.Message, reason string) error {
	return c.settle(func(link *client.Consumer) error { return link.Reject(ctx, m, reason) })
}

// DeadLetter is [client.Consumer.DeadLetter]. The message stays on its master.
func (c *Consumer) DeadLetter(ctx context.Context, m *client.Message, reason string) error {
	return c.settle(func(link *client.Consumer) error { return link.DeadLetter(ctx, m, reason) })
}

// settle finds the link that holds a message. The others say no without asking their masters.
func (c *Consumer) settle(try func(*client.Consumer) error) error {
	verdict := client.ErrNotHeld
	for i, f := range c.links.all {
		link, _ := f.now()
		if link == nil {
			continue
		}
		if err := try(link); !errors.Is(err, client.ErrNotHeld) {
			return c.links.conn.blame(i, err)
		} else if errors.Is(err, client.ErrUnconfirmed) { // it may have held it before a reconnect
			verdict = c.links.conn.blame(i, err)
		}
	}
	return verdict
}

// Close is [client.Consumer.Close].
func (c *Consumer) Close() error {
	err := c.links.close()
	conn := c.links.conn
	conn.mu.Lock()
	defer conn.mu.Unlock()
	delete(conn.consumers, c)
	return err
}
