package client_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestOnlyPersistentMessagesSurviveARestartInOrder(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.ok(r.producer(r.session(), orders).Send(r.ctx, &client.Message{NonPersistent: true}))
		r.fill(orders, 0, 20_000)
		r.restart()
		r.expectBacklog(orders, 20_000)
		r.expect(r.consumer(r.session(), orders), 0, 20_000, 0)
	})
}

func TestOrderHoldsWithinEachPriorityAndMode(t *testing.T) {
	everywhere(t, func(r *rig) {
		const count, kinds = 600, 6
		s := r.session()
		p, c := r.producer(s, orders), r.consumer(s, orders)
		for n := range count {
			m := numbered(n)
			m.Priority, m.NonPersistent = client.PriorityOf(n%kinds/2), n%2 == 1
			r.ok(p.SendAsync(r.ctx, m))
		}
		var seen [kinds]int
		for range count {
			m := r.receive(c)
			kind := 2 * m.Priority.Level()
			if m.NonPersistent {
				kind++
			}
			if want := seen[kind]*kinds + kind; number(m) != want {
				r.Fatalf("got %s, want %d", m.Body, want)
			}
			seen[kind]++
		}
	})
}

func TestConcurrentSendsShareSyncs(t *testing.T) {
	everywhere(t, func(r *rig) {
		const senders, each = 1000, 5
		conn := r.connect()
		p := r.producer(conn.Session(), orders)
		r.ok(r.spawn(senders, func(i int) (err error) {
			for n := 0; n < each && err == nil; n++ {
				err = p.Send(r.ctx, numbered(i*each+n))
			}
			return err
		})())
		stats, err := conn.Stats(r.ctx)
		r.ok(err)
		// A sender's messages cannot share a sync with each other.
		if stats.Syncs < each || stats.Syncs > senders*each/5 {
			r.Errorf("%d sends took %d syncs", senders*each, stats.Syncs)
		}
		c, seen := r.consumer(conn.Session(), orders), make([]int, senders)
		for range senders * each {
			n := number(r.receive(c))
			if n%each != seen[n/each] {
				r.Fatalf("message %d came after %d from its sender", n, seen[n/each])
			}
			seen[n/each]++
		}
	})
}

func TestOnConfirmHasSeenWhatFlushReports(t *testing.T) {
	everywhere(t, func(r *rig) {
		var confirmed atomic.Uint64
		p := r.producer(r.session(), orders, client.OnConfirm(confirmed.Store))
		for n := range 3000 {
			if n%1000 == 0 {
				if r.ok(p.Flush(r.ctx)); confirmed.Load() != uint64(n) {
					r.Fatalf("%d of %d are confirmed", confirmed.Load(), n)
				}
			}
			r.ok(p.SendAsync(r.ctx, numbered(n)))
		}
	})
}

func TestAsyncFailureReachesEveryLaterCall(t *testing.T) {
	overSockets(t, func(r *rig) {
		conn, wire := r.connectByWire()
		s := conn.Session()
		p := r.producer(s, orders)
		r.ok(p.Send(r.ctx, numbered(0)))
		wire.mute.Store(true)
		r.ok(p.SendAsync(r.ctx, numbered(1)))
		r.ok(p.SendAsync(r.ctx, numbered(2)))
		r.ok(wire.Close())
		await(r, conn.Done())

		r.notSent(p.SendAsync(r.ctx, numbered(3)), client.ErrConnectionLost)
		r.notSent(p.Send(r.ctx, numbered(3)), client.ErrConnectionLost)
		for _, err := range []error{p.Flush(r.ctx), p.Close(), p.Close(), s.Close(), conn.Close()} {
			r.is(err, client.ErrUnconfirmed, client.ErrConnectionLost)
			if !strings.Contains(err.Error(), "the last 2 of 3 messages") {
				r.Errorf("it does not say which are in doubt: %v", err)
			}
		}
	}, inMemory)
}

func TestAsyncWindowIsBounded(t *testing.T) {
	overSockets(t, func(r *rig) {
		conn, wire := r.connectByWire()
		p := r.producer(conn.Session(), orders)
		wire.mute.Store(true)
		var err error
		for n := 0; n < 8<<10 && err == nil; n++ {
			err = p.SendAsync(r.briefly(), &client.Message{Body: make([]byte, 1<<10)})
		}
		r.notSent(err, context.DeadlineExceeded)
	}, inMemory)
}

func TestSendThatIsGivenUpOnIsInDoubt(t *testing.T) {
	overSockets(t, func(r *rig) {
		conn, wire := r.connectByWire()
		p := r.producer(conn.Session(), orders)
		wire.deaf.Store(true)
		ctx, cancel := context.WithCancel(r.ctx)
		sent := r.spawn(1, func(int) error { return p.Send(ctx, numbered(0)) })
		r.expect(r.consumer(r.session(), orders), 0, 1, 0)
		cancel()
		r.is(sent(), client.ErrUnconfirmed, context.Canceled)
		r.is(p.Flush(r.briefly()), client.ErrUnconfirmed, context.DeadlineExceeded)
	}, inMemory)
}

func smallBroker(hold time.Duration) setting {
	return func(c *spillway.Config) {
		inMemory(c)
		c.MemoryLimit, c.HoldTimeout = 8<<20, hold
	}
}

func TestFullBrokerHoldsASendAndThenRefusesIt(t *testing.T) {
	const hold = 50 * time.Millisecond
	everywhere(t, func(r *rig) {
		s := r.session()
		p, accepted, start := r.producer(s, orders), 0, time.Now()
		var err error
		for ; accepted < 1000; accepted++ {
			if err = p.SendAsync(r.ctx, bulky); err != nil {
				break
			}
		}
		if r.notSent(err, client.ErrFull); time.Since(start) < hold {
			r.Errorf("refused after only %v", time.Since(start))
		}
		r.ok(r.spawn(50, func(int) error {
			if err := p.Send(r.ctx, bulky); !errors.Is(err, client.ErrFull) {
				return errors.Join(errors.New("not refused"), err)
			}
			return nil
		})())
		r.ok(p.Flush(r.ctx))
		r.expectBacklog(orders, accepted)
		r.fill(client.Queue("other"), 0, 10)

		c := r.consumer(s, orders)
		for range accepted {
			r.receive(c)
		}
		r.ok(c.Close())
		r.ok(p.Send(r.ctx, bulky))
		r.ok(p.Close())
	}, smallBroker(hold))
}

func TestHeldSendEndsByContextByCloseOrWhenThereIsRoom(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session()
		p, doomed := r.producer(s, orders), r.producer(s, orders)
		var err error
		for n := 0; n < 1000 && (err == nil || r.info(orders).Backlog < 20); n++ {
			err = p.SendAsync(r.briefly(), bulky)
		}
		r.notSent(err, context.DeadlineExceeded)

		huge := &client.Message{Body: make([]byte, 3<<20)}
		held := r.spawn(1, func(int) error { return p.Send(r.ctx, huge) })
		closed := r.spawn(3, func(int) error { return doomed.Send(r.ctx, huge) })
		r.notSent(doomed.Send(r.briefly(), huge), context.DeadlineExceeded)
		r.ok(doomed.Close())
		r.notSent(closed(), client.ErrClosed)

		for c := r.consumer(s, orders); len(r.receive(c).Body) != len(huge.Body); {
			continue
		}
		r.ok(held())
	}, smallBroker(time.Hour))
}

func TestIdleProducersGiveTheirWindowsBack(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect()
		p := r.producer(conn.Session(), prices)
		for round := range 2 {
			for range 100 {
				r.ok(p.SendAsync(r.ctx, bulky))
			}
			r.ok(p.Flush(r.ctx))
			if round == 0 {
				r.eventually("the broker's memory is free", func() bool {
					stats, err := conn.Stats(r.ctx)
					r.ok(err)
					return stats.MemoryUsed < 256<<10
				})
			}
		}
	}, inMemory, quickHeartbeat)
}
