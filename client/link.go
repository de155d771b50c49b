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
	// resume follows the broker's reply to the link's opening, on each wire.
	resume(reply *codec.Reply)
	// suspend follows the end of a wire, whose goroutines have returned.
	suspend(loss error)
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
	suspended // until the next wire opens it again
	detached
)

// endpoint is what every link has.
type endpoint struct {
	owner   *Session
	id      uint64
	opening codec.Request // what opens it at the broker

	// The connection's lock guards these.
	state  linkState
	wire   *wire // on which its opening has been sent, while that lasts
	dirty  bool  // whether it is in the wire's dirty list
	failed bool  // it is not to be opened again

	closeOnce sync.Once
	closeErr  error
}

func (e *endpoint) base() *endpoint { return e }

// only returns the links of one kind.
func only[T link](links []link) (kept []T) {
	for _, l := range links {
		if t, ok := l.(T); ok {
			kept = append(kept, t)
		}
	}
	return kept
}

// attach opens a new link at the broker.
func (c *Connection) attach(ctx context.Context, l link) error {
	e := l.base()
	c.remember(l)
	err := c.openUntilAnswered(ctx, l)
	if err != nil {
		c.detach(e, 0) // the broker may yet open a link that the caller has given up on
		c.forget(e)
	}
	return err
}

func (c *Connection) openUntilAnswered(ctx context.Context, l link) error {
	// Listing has come first, so either Close sees the link or this sees the flag.
	for !l.base().owner.closed.Load() && !c.closed.Load() {
		w, err := c.connected(ctx)
		if err != nil {
			return err
		}
		opening := w.open(l)
		if opening == nil {
			break
		}
		if _, err = opening.wait(ctx); !errors.Is(err, ErrConnectionLost) {
			return err
		}
	}
	return ErrClosed
}

// open asks the broker to open l, or returns nil if l has closed.
func (w *wire) open(l link) *call {
	c, e := w.conn, l.base()
	req := e.opening
	opening, frame := w.prepare(&req, func(reply *codec.Reply) {
		if reply.Error != nil {
			c.failLink(l, reply.Error)
			return
		}
		c.mu.Lock()
		if e.state != detached {
			e.state = attached
		}
		c.mu.Unlock()
		l.resume(reply)
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.state == detached {
		delete(w.calls, req.ID)
		return nil
	}
	e.wire, w.outbox = w, append(w.outbox, frame...)
	signal(w.wake)
	return opening
}

// detach closes a link at the broker. What the link has marked for the writer
// goes out first. It returns nil if the link was not attached.
func (c *Connection) detach(e *endpoint, seen uint64) *call {
	c.mu.Lock()
	w, was := e.wire, e.state
	e.state = detached
	c.mu.Unlock()
	req := &codec.Request{Op: codec.OpClose, Link: e.id, Seen: seen}
	if was == attached {
		return w.call(req, nil)
	}
	if w != nil {
		w.post(req)
	}
	return nil
}

// wireOf returns the wire that a link is attached to, or nil.
func (c *Connection) wireOf(e *endpoint) *wire {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.state != attached {
		return nil
	}
	return e.wire
}

func (c *Connection) failLink(l link, err error) {
	c.mu.Lock()
	l.base().failed = true
	c.mu.Unlock()
	l.fail(err)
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
func closeOwner(ctx context.Context, links func() []link, closed *atomic.Bool) error {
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
