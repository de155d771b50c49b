package client_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spillway-mq/spillway/client"
)

// calls returns every call that takes a context, on a new session of conn.
func (r *rig) calls(conn *client.Connection) (*client.Session, map[string]func(context.Context) error) {
	s := conn.Session()
	p, c := r.producer(s, orders), r.consumer(s, orders)
	return s, map[string]func(context.Context) error{
		"Send":        func(ctx context.Context) error { return p.Send(ctx, numbered(-1)) },
		"SendAsync":   func(ctx context.Context) error { return p.SendAsync(ctx, numbered(-1)) },
		"Receive":     func(ctx context.Context) error { return second(c.Receive(ctx)) },
		"NoWait":      func(ctx context.Context) error { return second(c.ReceiveNoWait(ctx)) },
		"Recover":     s.Recover,
		"Producer":    func(ctx context.Context) error { return second(s.Producer(ctx, orders)) },
		"Consumer":    func(ctx context.Context) error { return second(s.Consumer(ctx, orders)) },
		"Acknowledge": s.Acknowledge,
	}
}

func second[T any](_ T, err error) error { return err }

func (r *rig) allFail(ctx context.Context, calls map[string]func(context.Context) error, want error) {
	r.Helper()
	for name, call := range calls {
		if err := call(ctx); !errors.Is(err, want) {
			r.Errorf("%s returned %v, want %v", name, err, want)
		}
	}
}

func TestCancelledContextDoesNothing(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1)
		conn := r.connect()
		s, calls := r.calls(conn)
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		for range 100 {
			r.allFail(ctx, calls, context.Canceled)
		}
		r.ok(s.Close())
		r.expectBacklog(orders, 1)
		r.expect(r.consumer(conn.Session(), orders), 0, 1, 0)
	}, inMemory)
}

func TestDeadlineEndsAWaitAndNothingElse(t *testing.T) {
	everywhere(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		c, err := r.own(r.dial(ctx)).Session().Consumer(ctx, orders)
		r.ok(err)
		cancel()
		r.is(second(c.Receive(r.briefly())), context.DeadlineExceeded)
		r.is(c.Listen(r.briefly(), nil), context.DeadlineExceeded)
		r.fill(orders, 0, 3)
		r.expect(c, 0, 3, 0)
	}, inMemory)
}

func TestClosingAnOwnerClosesWhatItHolds(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect()
		s, closed := r.calls(conn)
		_, open := r.calls(conn)
		r.ok(s.Close())
		r.allFail(r.ctx, closed, client.ErrClosed)
		r.ok(open["Send"](r.ctx))
		r.ok(open["Receive"](r.ctx))
		r.ok(conn.Err())

		r.ok(conn.Close())
		await(r, conn.Done())
		r.is(conn.Err(), client.ErrClosed)
		r.allFail(r.ctx, open, client.ErrClosed)
		if got, want := r.info(orders), (client.DestinationInfo{Destination: orders, Published: 1, Acked: 1}); !reflect.DeepEqual(got, want) {
			r.Errorf("got %+v, want %+v", got, want)
		}
	}, inMemory)
}

func TestCloseFromManyGoroutinesDuringTrafficLosesNothing(t *testing.T) {
	everywhere(t, func(r *rig) {
		var sent, handled atomic.Int64
		for range 10 {
			conn := r.connect()
			s := conn.Session()
			p, c := r.producer(s, orders), r.consumer(s, orders)
			listened := r.spawn(1, func(int) error {
				return c.Listen(r.ctx, func(*client.Message) error { handled.Add(1); return nil })
			})
			working := r.spawn(6, func(i int) (err error) {
				for n := 0; n < 2000 && err == nil; n++ {
					if i == 0 {
						_, err = s.Producer(r.ctx, prices)
					} else if err = p.Send(r.ctx, numbered(n)); err == nil {
						sent.Add(1)
					}
				}
				if errors.Is(err, client.ErrClosed) && !errors.Is(err, client.ErrUnconfirmed) {
					return nil
				}
				return err
			})
			before := handled.Load()
			r.eventually("messages flow", func() bool { return handled.Load() > before })
			closers := []func() error{conn.Close, s.Close, p.Close, c.Close}
			r.ok(r.spawn(12, func(i int) error { return closers[i%len(closers)]() })())
			r.ok(working())
			r.ok(listened())
			r.expectBacklog(orders, int(sent.Load()-handled.Load()))
		}
	})
}

func TestShutdownEndsEveryCallWithItsReason(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect()
		_, calls := r.calls(conn)
		c := r.consumer(conn.Session(), prices)
		receiving := r.spawn(3, func(int) error { return calls["Receive"](r.ctx) })
		listening := r.spawn(1, func(int) error { return c.Listen(r.ctx, nil) })
		r.ok(r.broker.Close())
		await(r, conn.Done())
		for _, err := range []error{receiving(), listening(), conn.Err()} {
			r.is(err, client.ErrConnectionLost, client.ErrShutdown)
		}
		r.allFail(r.ctx, calls, client.ErrShutdown)
		r.ok(conn.Close()) // nothing was in doubt
	}, inMemory)
}

func TestShutdownConfirmsExactlyWhatItKeeps(t *testing.T) {
	everywhere(t, func(r *rig) {
		var confirmed atomic.Uint64
		conn, queued := r.connect(), 0
		p := r.producer(conn.Session(), orders, client.OnConfirm(confirmed.Store))
		sending := r.spawn(1, func(int) error {
			for ; queued < 200_000; queued++ {
				if err := p.SendAsync(r.ctx, numbered(queued)); err != nil {
					break
				}
			}
			return conn.Close()
		})
		r.eventually("messages flow", func() bool { return confirmed.Load() > 0 })
		r.restart()
		err, kept := sending(), int(confirmed.Load())
		if errors.Is(err, client.ErrUnconfirmed) != (kept < queued) {
			r.Errorf("%d of %d were confirmed, and Close returned %v", kept, queued, err)
		}
		r.expectBacklog(orders, kept)
		r.expect(r.consumer(r.session(), orders), 0, kept, 0)
	})
}

func TestHeartbeatsKeepAnIdleConnectionAndEndASilentOne(t *testing.T) {
	overSockets(t, func(r *rig) {
		idle := r.connect()
		silent, wire := r.connectByWire()
		wire.deaf.Store(true)
		await(r, silent.Done())
		if r.is(silent.Err(), client.ErrConnectionLost); !strings.Contains(silent.Err().Error(), "silent") {
			r.Errorf("the cause is missing: %v", silent.Err())
		}
		r.ok(second(idle.Stats(r.ctx)))
	}, inMemory, quickHeartbeat)
}

func TestDestinationsAreListedInOrderHoweverMany(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect()
		var want []client.Destination
		for _, kind := range []func(string) client.Destination{client.Queue, client.Topic} {
			for n := range 600 {
				want = append(want, kind(fmt.Sprintf("d%03d", n)))
			}
		}
		s := conn.Session()
		r.ok(r.spawn(len(want), func(i int) error { return second(s.Producer(r.ctx, want[i])) })())
		all, err := conn.Destinations(r.ctx)
		r.ok(err)
		if !slices.EqualFunc(all, want, func(got client.DestinationInfo, want client.Destination) bool {
			return reflect.DeepEqual(got, client.DestinationInfo{Destination: want, Producers: 1})
		}) {
			r.Errorf("got %d destinations: %v", len(all), all)
		}
		r.ok(conn.Close())
	}, inMemory)
}
