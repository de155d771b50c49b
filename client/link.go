package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

const (
	// closeTimeout bounds how long any Close waits for handlers and the broker.
	closeTimeout = 30 * time.Second
	// closesAtOnce stays well under the requests that a broker lets wait for its disk.
	closesAtOnce = 1024
)

// link is a producer or a consumer.
type link interface {
	// gather hands the writer whatever the link has to send.
	gather(w *writeBatch)
	// fail ends the link without the broker's help.
	fail(err error)
	// stop makes the link refuse new work from the program.
	stop()
	// close waits for the work in hand and detaches. It is called once, after stop.
	close(ctx context.Context) error
	base() *endpoint
}

// linkState says whether the broker knows a link. It ends a connection that
// names one it does not know, so only an attached link may send frames.
type linkState uint8

const (
	attaching linkState = iota
	attached
	detached
)

// endpoint is what every link has.
type endpoint struct {
	owner *Session
	id    uint64

	// The connection's lock guards these two.
	state linkState
	dirty bool // whether it is in the connection's dirty list

	closeOnce sync.Once
	closeErr  error
}

func (e *endpoint) base() *endpoint { return e }

// attach opens l at the broker.
func (c *Connection) attach(ctx context.Context, l link, op codec.Op, to Destination) (*codec.Reply, error) {
	if err := to.Validate(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	e := l.base()
	c.remember(l)
	// Listing comes first, so either Close sees the link or this sees the flag.
	if e.owner.closed.Load() || c.closed.Load() {
		c.forget(e)
		return nil, ErrClosed
	}
	reply, err := c.request(ctx, &codec.Request{Op: op, Link: e.id, Destination: to.String()})
	if err == nil && c.advance(e, attached) == detached {
		err = ErrClosed
	}
	if err != nil {
		// The broker may yet open a link that the caller has given up on.
		c.post(&codec.Request{Op: codec.OpClose, Link: e.id})
		c.forget(e)
	}
	return reply, err
}

// detach closes a link at the broker. What the link has marked for the writer
// goes out first.
func (c *Connection) detach(ctx context.Context, e *endpoint, seen uint64) error {
	if c.advance(e, detached) != attached {
		return nil // attach tells the broker
	}
	return c.await(ctx, &codec.Request{Op: codec.OpClose, Link: e.id, Seen: seen})
}

// advance moves a link on, never back, and returns the state that it had.
func (c *Connection) advance(e *endpoint, to linkState) linkState {
	c.mu.Lock()
	defer c.mu.Unlock()
	from := e.state
	e.state = max(from, to)
	return from
}

func (c *Connection) remember(l link) {
	e := l.base()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links[e.id], e.owner.links[e.id] = l, l
}

func (c *Connection) forget(e *endpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.links, e.id)
	delete(e.owner.links, e.id)
}

// closeOwner closes what a session or a connection holds. Consumers go first,
// and the owner stays usable meanwhile, since their handlers may still
// acknowledge, send, and open producers.
func closeOwner(links func() []link, closed *atomic.Bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = closeLinks(ctx, slices.DeleteFunc(links(), func(l link) bool {
		_, isProducer := l.(*Producer)
		return isProducer
	})) // the second round repeats any error
	closed.Store(true)
	return closeLinks(ctx, links())
}

func closeLink(l link) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return closeLinks(ctx, []link{l})
}

// closeLinks closes links side by side, so that they share round trips and
// syncs, and a busy handler uses up no other link's time.
func closeLinks(ctx context.Context, links []link) error {
	for _, l := range links {
		l.stop()
	}
	var closing sync.WaitGroup
	errs, slots := make([]error, len(links)), make(chan struct{}, closesAtOnce)
	for i, l := range links {
		slots <- struct{}{}
		closing.Go(func() {
			errs[i] = closeStopped(ctx, l)
			<-slots
		})
	}
	closing.Wait()
	return errors.Join(errs...)
}

// closeStopped leaves listed a link that closes with an error, so that every
// later Close of it or of its owners reports that too.
func closeStopped(ctx context.Context, l link) error {
	e := l.base()
	e.closeOnce.Do(func() {
		if e.closeErr = l.close(ctx); e.closeErr == nil {
			e.owner.conn.forget(e)
		}
	})
	return e.closeErr
}
