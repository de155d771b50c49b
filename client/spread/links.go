package spread

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/client"
)

// future is a connection, a producer or a consumer whose master may have yet to come up.
type future[T io.Closer] struct {
	done  chan struct{}
	isSet atomic.Bool // quicker to test than done
	value T
	err   error
}

func newFuture[T io.Closer]() *future[T] { return &future[T]{done: make(chan struct{})} }

func (f *future[T]) set(value T, err error) {
	f.value, f.err = value, err
	f.isSet.Store(true)
	close(f.done)
}

// now returns neither a value nor an error while there is none.
func (f *future[T]) now() (value T, err error) {
	if f.isSet.Load() {
		return f.value, f.err
	}
	return value, nil
}

func (f *future[T]) wait(ctx context.Context) (value T, err error) {
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// closeAll closes side by side, so that a master that is down uses up no other's
// time. The caller has ended the context in which the futures wait.
func closeAll[T io.Closer](c *Connection, all []*future[T]) error {
	var closing sync.WaitGroup
	errs := make([]error, len(all))
	for i, f := range all {
		closing.Go(func() {
			if <-f.done; f.err == nil {
				errs[i] = c.blame(i, f.value.Close())
			}
		})
	}
	closing.Wait()
	return errors.Join(errs...)
}

// links is a producer or a consumer on each master.
type links[T io.Closer] struct {
	conn *Connection
	all  []*future[T]
	life context.Context
	end  func()
}

// attach opens a link on each master, as soon as that is up. It returns when
// there is one at least, and one on every master that is up.
func attach[T io.Closer](ctx context.Context, c *Connection, open func(context.Context, *client.Connection) (T, error)) (*links[T], error) {
	l := &links[T]{conn: c}
	l.life, l.end = context.WithCancel(c.life)
	answered := make(chan struct{}, len(c.masters))
	for _, master := range c.masters {
		f := newFuture[T]()
		l.all = append(l.all, f)
		go func() {
			var link T
			conn, err := master.wait(l.life)
			if err == nil {
				link, err = open(l.life, conn)
			}
			if err != nil && l.life.Err() != nil {
				err = client.ErrClosed
			}
			f.set(link, err)
			answered <- struct{}{}
		}()
	}
	for {
		ready, err := l.ready()
		if ready {
			return l, nil
		} else if err == nil {
			err = pause(ctx, answered)
		}
		if err != nil {
			return nil, errors.Join(err, l.close())
		}
	}
}

func (l *links[T]) ready() (bool, error) {
	opened, awaited := false, false
	for i, f := range l.all {
		switch {
		case !f.isSet.Load():
			awaited = awaited || l.conn.up(i)
		case f.err != nil:
			return false, l.conn.blame(i, f.err)
		default:
			opened = true
		}
	}
	return opened && !awaited, nil
}

func (l *links[T]) close() error {
	l.end()
	return closeAll(l.conn, l.all)
}

// pause waits until it is time to look again, or for news if that is not nil.
func pause(ctx context.Context, news <-chan struct{}) error {
	select {
	case <-news:
	case <-time.After(lookAgain):
	case <-ctx.Done():
	}
	return ctx.Err()
}
