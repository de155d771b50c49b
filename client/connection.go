package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Connection is a program's connection to a broker. When its transport is lost
// it opens another and restores what it holds, while calls wait. If it gives
// up, every call on it and on what it holds returns [ErrConnectionLost].
type Connection struct {
	targets      []*target
	learned      []*target // leaders that nodes have named; only the running search uses it
	hello        codec.Hello
	tls          *tls.Config
	reconnectFor time.Duration
	onReconnect  func(cause error)

	maxBodySize atomic.Int64
	lastID      atomic.Uint64 // of links, requests and transactions
	closed      atomic.Bool   // no more links may open
	stopped     atomic.Bool   // see Stop
	backingUp   atomic.Bool   // the broker serves one backup at a time
	cancel      func()        // makes the supervisor end the connection
	done        chan struct{}
	closeOnce   func() error
	requester   requester
	senders     senders

	// A link may take mu while it holds its own lock, so nothing calls a link
	// while holding mu.
	mu           sync.Mutex
	err          error
	current      *wire         // nil while reconnecting
	restored     chan struct{} // closed when current is next set
	links        map[uint64]link
	transactions map[*transaction]struct{}
	temporaries  map[Destination]struct{}
}

// ConnectionOption changes a new [Connection].
type ConnectionOption func(*Connection)

// ClientID names the connection. A broker lets one connection at a time have a
// name, refuses another with [ErrInUse], and keeps subscriptions apart by it.
func ClientID(id string) ConnectionOption { //nolint:revive // the name that JMS gives it
	return func(c *Connection) { c.hello.ClientID = id }
}

// Login gives a user name and password, each for a URL that has none.
func Login(user, password string) ConnectionOption {
	return func(c *Connection) { c.hello.User, c.hello.Password = user, password }
}

// ReconnectFor sets how long a lost connection tries to reach a broker again.
// The default is five minutes, and 0 means that it does not try.
func ReconnectFor(d time.Duration) ConnectionOption {
	return func(c *Connection) { c.reconnectFor = d }
}

// OnReconnect calls f, on a goroutine of its own, each time that the connection
// has been restored, with the reason why it was lost.
func OnReconnect(f func(cause error)) ConnectionOption {
	return func(c *Connection) { c.onReconnect = f }
}

// Open speaks to a broker over transports of the caller's choice, which it
// closes in the end. It calls dial again to reconnect, until that fails with
// [ErrShutdown]. Most programs call [Dial] instead.
func Open(ctx context.Context, dial func(context.Context) (io.ReadWriteCloser, error), options ...ConnectionOption) (*Connection, error) {
	c := newConnection(options)
	c.targets = []*target{{dial: dial}}
	if err := c.open(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func newConnection(options []ConnectionOption) *Connection {
	c := &Connection{
		hello:        codec.Hello{Version: codec.Version, Connection: rand.Text()},
		reconnectFor: defaultReconnectFor,
		done:         make(chan struct{}),
		links:        map[uint64]link{},
		transactions: map[*transaction]struct{}{},
		temporaries:  map[Destination]struct{}{},
	}
	for _, option := range options {
		option(c)
	}
	return c
}

func (c *Connection) open(ctx context.Context) error {
	w, err := c.connect(ctx, true)
	if err != nil {
		return err
	}
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c.current, c.cancel, c.closeOnce = w, cancel, sync.OnceValue(c.close)
	c.requester.init(c)
	c.senders.init(c)
	go c.supervise(lifetime, w)
	return nil
}

// Done is closed when the connection has ended for good.
func (c *Connection) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil if it has not.
func (c *Connection) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// MaxBodySize returns the largest body that the broker takes, in bytes.
func (c *Connection) MaxBodySize() int { return int(c.maxBodySize.Load()) }

// Stop keeps messages from the connection's consumers until [Connection.Start].
// Sends go on. It waits up to 30 seconds for running handlers, so do not call
// it from one.
func (c *Connection) Stop() {
	c.stopped.Store(true)
	var handlers []<-chan struct{}
	for _, consumer := range only[*Consumer](c.openLinks()) {
		if idle := consumer.pause(); idle != nil {
			handlers = append(handlers, idle)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for _, idle := range handlers {
		select {
		case <-idle:
		case <-ctx.Done():
		}
	}
}

// Start undoes [Connection.Stop]. A new connection is already started.
func (c *Connection) Start() {
	c.stopped.Store(false)
	for _, consumer := range only[*Consumer](c.openLinks()) {
		signal(consumer.ready)
	}
}

// Close closes every consumer and producer, as their own Close does, rolls back
// open transactions, and ends the connection. An error means that some send or
// acknowledgement was not confirmed. Do not call it from a handler, for which
// it would wait.
func (c *Connection) Close() error { return c.closeOnce() }

func (c *Connection) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := closeOwner(ctx, c.openLinks, &c.closed)
	for _, t := range c.openTransactions() {
		t.close(ctx)
	}
	c.cancel()
	<-c.done
	return err
}

func (c *Connection) openLinks() []link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.links))
}

func (c *Connection) openTransactions() []*transaction {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.transactions))
}

func (c *Connection) link(id uint64) link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.links[id]
}

func (c *Connection) newID() uint64 { return c.lastID.Add(1) }

// connected returns the current wire, and waits for one if need be.
func (c *Connection) connected(ctx context.Context) (*wire, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		w, restored, err := c.current, c.restored, c.err
		c.mu.Unlock()
		if w != nil || err != nil {
			return w, err
		}
		select {
		case <-restored:
		case <-c.done:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// query makes a request that does no harm if it is made twice.
func (c *Connection) query(ctx context.Context, req *codec.Request, onReply func(*codec.Reply)) (*codec.Reply, error) {
	for {
		w, err := c.connected(ctx)
		if err != nil {
			return nil, err
		}
		if reply, err := w.call(req, onReply).wait(ctx); !errors.Is(err, ErrConnectionLost) {
			return reply, err
		}
	}
}

// command makes a request once at most.
func (c *Connection) command(ctx context.Context, req *codec.Request) (*codec.Reply, error) {
	w, err := c.connected(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := w.call(req, nil).wait(ctx)
	if errors.Is(err, ErrConnectionLost) {
		err = unconfirmed("the request", err)
	}
	return reply, err
}
