package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// Connection is one connection to a broker. It does not reconnect: once it is
// lost, every call on it and on what it holds returns [ErrConnectionLost].
type Connection struct {
	transport io.ReadWriteCloser
	welcome   codec.Welcome // set before welcomed is closed
	welcomed  chan struct{}
	done      chan struct{}
	wake      chan struct{} // tells the writer to look at outbox and dirty
	heard     atomic.Bool   // whether anything was read since the last heartbeat
	closed    atomic.Bool   // no more links may open
	backingUp atomic.Bool   // the broker serves one backup at a time
	running   sync.WaitGroup
	closeOnce func() error

	// A link may take mu while it holds its own lock, so nothing calls a link
	// while holding mu.
	mu       sync.Mutex
	err      error
	lastID   uint64 // of links and of requests
	links    map[uint64]link
	requests map[uint64]chan *codec.Reply
	outbox   []byte // control frames for the writer
	dirty    []link // links with frames for the writer
}

// Open speaks to a broker over a transport of the caller's choice, which it
// closes in the end. Most programs call [Dial] instead.
func Open(ctx context.Context, transport io.ReadWriteCloser) (*Connection, error) {
	c := &Connection{
		transport: transport,
		welcomed:  make(chan struct{}),
		done:      make(chan struct{}),
		wake:      make(chan struct{}, 1),
		links:     map[uint64]link{},
		requests:  map[uint64]chan *codec.Reply{},
	}
	c.closeOnce = sync.OnceValue(c.close)
	c.post(&codec.Hello{Version: codec.Version})
	c.running.Go(c.readLoop)
	c.running.Go(c.writeLoop)
	select {
	case <-c.welcomed:
		c.running.Go(c.heartbeatLoop)
		return c, nil
	case <-c.done:
	case <-ctx.Done():
		c.fail(fmt.Errorf("no answer to the handshake: %w", ctx.Err()))
	}
	c.running.Wait()
	return nil, c.Err()
}

// Done is closed when the connection has ended.
func (c *Connection) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil if it has not.
func (c *Connection) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// MaxBodySize returns the largest body that the broker takes, in bytes.
func (c *Connection) MaxBodySize() int { return c.welcome.MaxBodySize }

// Stats describes the broker.
func (c *Connection) Stats(ctx context.Context) (Stats, error) {
	reply, err := c.request(ctx, &codec.Request{Op: codec.OpStats})
	if err != nil {
		return Stats{}, err
	}
	return *cmp.Or(reply.Stats, &Stats{}), nil
}

// Destinations lists the broker's queues, then its topics, by name.
func (c *Connection) Destinations(ctx context.Context) ([]DestinationInfo, error) {
	var all []DestinationInfo
	for after := uint64(0); ; {
		reply, err := c.request(ctx, &codec.Request{Op: codec.OpDestinations, After: after})
		if err != nil {
			return nil, err
		}
		all = append(all, reply.Destinations...)
		if after = reply.Next; after == 0 {
			break
		}
	}
	slices.SortFunc(all, func(a, b DestinationInfo) int {
		return cmp.Or(cmp.Compare(a.Destination.Kind, b.Destination.Kind), cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
	return all, nil
}

// Purge drops the messages that wait in a destination, but not those that
// consumers hold, and returns their number.
func (c *Connection) Purge(ctx context.Context, d Destination) (int64, error) {
	reply, err := c.request(ctx, &codec.Request{Op: codec.OpPurge, Destination: d.String()})
	if err != nil {
		return 0, err
	}
	return reply.Count, nil
}

// Delete removes a destination and its messages. It returns [ErrInUse] while
// that has a producer or a consumer.
func (c *Connection) Delete(ctx context.Context, d Destination) error {
	return c.await(ctx, &codec.Request{Op: codec.OpDelete, Destination: d.String()})
}

// Close closes every consumer and producer, as their own Close does, and then
// the connection. An error means that some send or acknowledgement was not
// confirmed. Do not call it from a handler, for which it would wait.
func (c *Connection) Close() error { return c.closeOnce() }

func (c *Connection) close() error {
	err := closeOwner(c.openLinks, &c.closed)
	c.fail(ErrClosed)
	c.running.Wait()
	return err
}

// fail ends the connection. Links stay listed, so that Close can report what
// they left unconfirmed.
func (c *Connection) fail(err error) {
	c.mu.Lock()
	first := c.err == nil
	if first {
		c.err = err
	}
	c.mu.Unlock()
	if !first {
		return
	}
	_ = c.transport.Close()
	for _, l := range c.openLinks() {
		l.fail(err)
	}
	close(c.done)
}

func (c *Connection) lose(cause error) { c.fail(fmt.Errorf("%w: %w", ErrConnectionLost, cause)) }

func (c *Connection) openLinks() []link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.links))
}

func (c *Connection) link(id uint64) link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.links[id]
}

func (c *Connection) newID() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	return c.lastID
}

func (c *Connection) await(ctx context.Context, req *codec.Request) error {
	_, err := c.request(ctx, req)
	return err
}

func (c *Connection) request(ctx context.Context, req *codec.Request) (*codec.Reply, error) {
	req.ID = c.newID()
	answer := make(chan *codec.Reply, 1)
	c.mu.Lock()
	c.requests[req.ID] = answer
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.requests, req.ID)
	}()
	c.post(req)

	var reply *codec.Reply
	select {
	case reply = <-answer:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.done:
		if len(answer) == 0 {
			return nil, c.Err()
		}
		reply = <-answer
	}
	if reply.Error != nil {
		return nil, reply.Error
	}
	return reply, nil
}

func (c *Connection) heartbeatLoop() {
	interval := time.Duration(c.welcome.HeartbeatMS) * time.Millisecond
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	// Counting ticks, not time, keeps a pause of this process from looking
	// like the broker's silence.
	for silent := 0; silent < codec.MissedHeartbeats; {
		select {
		case <-c.done:
			return
		case <-ticker.C:
		}
		if silent++; c.heard.Swap(false) {
			silent = 0
		}
		c.postFrame(codec.AppendPing(nil))
		for _, l := range c.openLinks() {
			if p, ok := l.(*Producer); ok {
				p.returnIdleCredit()
			}
		}
	}
	c.lose(fmt.Errorf("it was silent for %v", codec.MissedHeartbeats*interval))
}
