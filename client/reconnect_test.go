package client_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestResendAfterALostConfirmIsStoredOnceEvenIfConsumed(t *testing.T) {
	overSockets(t, func(r *rig) {
		l := r.line()
		p := r.producer(l.Session(), orders)
		l.socket.Load().deaf.Store(true)
		sent := r.spawn(1, func(int) error { return p.Send(r.ctx, numbered(0)) })
		c := r.consumer(r.session(), orders)
		r.expect(c, 0, 1, 0)
		r.ok(c.Close())
		r.restart()
		r.ok(sent())
		r.ok(p.Send(r.ctx, numbered(1)))
		r.expectOnly(r.consumer(r.session(), orders), 1)
	})
}

func TestStreamSurvivesCutsAndRestartsWholeAndInOrder(t *testing.T) {
	overSockets(t, func(r *rig) {
		var confirmed atomic.Uint64
		var enough atomic.Bool
		l, count, padding := r.line(), 0, client.PropertiesOf(map[string]any{"padding": make([]byte, 200)})
		p := r.producer(l.Session(), orders, client.OnConfirm(confirmed.Store))
		sent := r.spawn(1, func(int) error {
			for ; !enough.Load() && count < 60_000; count++ {
				m := numbered(count)
				m.Properties = padding
				if err := p.SendAsync(r.ctx, m); err != nil {
					return err
				}
			}
			return p.Flush(r.ctx)
		})
		for _, disturb := range []func(){l.cut, r.restart, l.cut, l.cut, r.restart} {
			l.survive(disturb)
		}
		enough.Store(true)
		if r.ok(sent()); confirmed.Load() != uint64(count) {
			r.Errorf("%d of %d are confirmed", confirmed.Load(), count)
		}
		c := r.consumer(r.session(), orders)
		r.expect(c, 0, count, 0)
		r.expectOnly(c)
	}, littleMemory)
}

func TestResendOfAFullWindowWaitsForNewCredit(t *testing.T) {
	overSockets(t, func(r *rig) {
		l := r.line()
		p := r.producer(l.Session(), orders)
		for range 50 { // its window grows
			r.ok(p.Send(r.ctx, bulky))
		}
		l.socket.Load().mute.Store(true)
		queued := 0
		for p.SendAsync(r.briefly(), bulky) == nil {
			queued++
		}
		l.survive(l.cut)
		r.ok(p.Send(r.ctx, &client.Message{Body: make([]byte, 5<<20)}))
		r.expectBacklog(orders, 50+queued+1)
	}, inMemory)
}

func TestAcknowledgementsFromBeforeAReconnectAreNotReportedAsDone(t *testing.T) {
	overSockets(t, func(r *rig) {
		r.fill(orders, 0, 3)
		r.fill(invoices, 0, 1)
		l := r.line()
		s := l.Session(client.ClientAck())
		c, single := r.consumer(s, orders), r.consumer(l.Session(client.IndividualAck()), invoices)
		r.expect(c, 0, 1, 0)
		r.ok(s.Acknowledge(r.ctx))
		r.expect(c, 1, 3, 0)
		stale := r.receive(single)
		l.survive(l.cut)
		r.is(s.Acknowledge(r.ctx), client.ErrUnconfirmed, client.ErrConnectionLost)
		r.is(single.Ack(r.ctx, stale), client.ErrUnconfirmed, client.ErrNotHeld)
		r.expectBacklog(orders, 2)

		r.expect(c, 1, 3, 1)
		r.ok(s.Acknowledge(r.ctx))
		r.ok(single.Ack(r.ctx, r.receive(single)))
		l.survive(l.cut)
		r.ok(s.Acknowledge(r.ctx))
		r.expectBacklog(orders, 0)
		r.ok(l.Close())
	}, inMemory)
}

func TestReconnectRestoresTemporariesSubscriptionsAndListeners(t *testing.T) {
	overSockets(t, func(r *rig) {
		l := r.line(client.ClientID("shop"))
		s, temporary := l.Session(), must(l.TemporaryQueue(r.ctx))
		got := make(chan int, 100)
		destinations := []client.Destination{temporary, prices, orders}
		for i, options := range [][]client.ConsumerOption{nil, {client.Durable("mine")}, {client.Prefetch(0)}} {
			c := r.consumer(s, destinations[i], options...)
			r.spawn(1, func(int) error {
				return c.Listen(r.ctx, func(m *client.Message) error {
					if m.Redeliveries == 0 {
						got <- number(m)
					}
					return nil
				})
			})
		}
		for n, disturb := range []func(){l.cut, r.restart, l.cut} {
			l.survive(disturb)
			r.is(second(r.dial(r.ctx, client.ClientID("shop"))), client.ErrInUse)
			for _, to := range destinations {
				if r.fill(to, n, n+1); await(r, got) != n {
					r.Fatalf("%v did not get %d", to, n)
				}
			}
		}
	})
}

func TestDialReconnectsToTheSameURL(t *testing.T) {
	over(t, []string{"unix"}, func(r *rig) {
		causes := make(chan error, 1)
		conn := r.own(client.Dial(r.ctx, r.broker.URLs()[0], client.OnReconnect(func(cause error) { causes <- cause })))
		p := r.producer(conn.Session(), orders)
		r.ok(r.broker.Close())
		sent := r.spawn(1, func(int) error { return p.Send(r.ctx, numbered(0)) })
		r.start()
		r.ok(sent())
		r.is(await(r, causes), client.ErrConnectionLost)
		r.expectBacklog(orders, 1)
	}, nil)
}

func TestConnectionGivesUpInTheEndAndClosesAtOnceMeanwhile(t *testing.T) {
	overSockets(t, func(r *rig) {
		brief, patient := r.line(client.ReconnectFor(30*time.Millisecond)), r.line()
		_, calls := r.calls(brief.Connection)
		_, _ = r.calls(patient.Connection)
		for _, l := range []*line{brief, patient} {
			l.down.Store(true)
			l.cut()
		}
		await(r, brief.Done())
		r.allFail(r.ctx, calls, client.ErrConnectionLost)
		r.ok(errors.Join(patient.Err(), patient.Close()))
		r.is(patient.Err(), client.ErrClosed)
	}, inMemory)
}

func TestInProcessConnectionEndsWithItsBroker(t *testing.T) {
	over(t, []string{"inprocess"}, func(r *rig) {
		conn := r.own(r.broker.Connect(r.ctx))
		r.ok(r.broker.Close())
		await(r, conn.Done())
		r.is(conn.Err(), client.ErrConnectionLost, client.ErrShutdown)
	}, []setting{inMemory})
}

func TestPoisonMessageTakesNoPrefetchedNeighbourWithIt(t *testing.T) {
	overSockets(t, func(r *rig) {
		r.fill(orders, 0, 100)
		l := r.line()
		s := l.Session(client.ClientAck())
		c := r.consumer(s, orders, client.Prefetch(100))
		for handled := map[int]bool{}; len(handled) < 99; {
			if n := number(r.receive(c)); n == 0 {
				l.survive(l.cut)
				r.is(s.Acknowledge(r.ctx), client.ErrUnconfirmed)
			} else {
				r.ok(s.Acknowledge(r.ctx))
				handled[n] = true
			}
		}
		dead := r.consumer(r.session(), deadLetters)
		r.expectDead(r.receive(dead), 0, orders, "")
		r.expectOnly(dead)
	}, policy(orders, spillway.Policy{MaxDeliveries: 3}))
}
