package client_test

import (
	"context"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestRecoverStartsAgainInOrderAndMarksWhatWasSeen(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 100)
		s := r.session(client.ClientAck())
		c := r.consumer(s, orders)
		r.expect(c, 0, 10, 0)
		r.ok(s.Acknowledge(r.ctx))
		for round := range 3 {
			r.expect(c, 10, 30, round)
			r.ok(s.Recover(r.ctx))
		}
		r.ok(s.Acknowledge(r.ctx)) // covers nothing
		r.expect(c, 10, 30, 3)
		r.expect(c, 30, 100, 0)
		r.ok(s.Acknowledge(r.ctx))
		r.expectBacklog(orders, 0)
	}, noBackOff)
}

func TestRecoverInAHandlerBringsBackItsMessage(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 5)
		s := r.session(client.DupsOK())
		c, got := r.consumer(s, orders), ""
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		r.is(c.Listen(ctx, func(m *client.Message) error {
			if got += string(m.Body); got == "012" {
				return s.Recover(r.ctx)
			} else if number(m) == 4 {
				cancel()
			}
			return nil
		}), context.Canceled)
		if r.ok(c.Close()); got != "012234" {
			r.Errorf("got %s", got)
		}
		r.expectBacklog(orders, 0)
	}, inMemory)
}

func TestIndividualAckSettlesOnlyItsMessage(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.send(orders, series(12, withProperty)...)
		c := r.consumer(r.session(client.IndividualAck()), orders, client.Selector("n NOT BETWEEN 2 AND 4"))
		var held []*client.Message
		for range 9 {
			held = append(held, r.receive(c))
		}
		for _, i := range []int{8, 0, 3, 2} {
			r.ok(c.Ack(r.ctx, held[i]))
		}
		r.is(c.Ack(r.ctx, held[3]), client.ErrNotHeld)
		r.is(c.Ack(r.ctx, numbered(1)), client.ErrNotHeld)
		r.restart()
		r.expectOnly(r.consumer(r.session(), orders), 1, 2, 3, 4, 7, 8, 9, 10)
	})
}

func TestCallsThatDoNotSuitTheModeAreRefused(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1)
		auto, transacted := r.session(), r.session(client.Transacted())
		c := r.consumer(auto, orders)
		m := r.receive(c)
		for _, err := range []error{c.Ack(r.ctx, m), auto.Commit(r.ctx), auto.Rollback(r.ctx), transacted.Acknowledge(r.ctx), transacted.Recover(r.ctx)} {
			r.is(err, client.ErrWrongMode)
		}
		r.is(c.Reject(r.ctx, m, "too late"), client.ErrNotHeld)
	}, inMemory)
}

func TestUnacknowledgedMessageComesBackWithItsCountAfterARestart(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1)
		for round := range 3 {
			conn := r.connect()
			r.expect(r.consumer(conn.Session(client.ClientAck()), orders), 0, 1, round)
			if r.ok(conn.Close()); round == 1 {
				r.restart()
			}
		}
	})
}

func TestReceiveNoWaitSeesAllThatWasSentBeforeIt(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session()
		p := r.producer(r.session(), orders)
		for _, options := range [][]client.ConsumerOption{nil, {client.Prefetch(1)}, {client.Prefetch(0)}} {
			c := r.consumer(s, orders, options...)
			for n := range 50 {
				r.expectOnly(c)
				r.ok(p.Send(r.ctx, numbered(n)))
				if m, err := c.ReceiveNoWait(r.ctx); m == nil || number(m) != n {
					r.Fatalf("got %v and error %v, want %d", m, err, n)
				}
			}
			r.ok(c.Close())
		}
	}, inMemory)
}

func TestConsumerWithoutPrefetchHoldsNothingWhileItDoesNotWait(t *testing.T) {
	everywhere(t, func(r *rig) {
		lazy := r.consumer(r.session(), orders, client.Prefetch(0))
		r.is(second(lazy.Receive(r.briefly())), context.DeadlineExceeded)
		r.expectOnly(lazy)
		r.fill(orders, 0, 20)
		other := r.consumer(r.session(), orders, client.Prefetch(0))
		for n := 0; n < 10; n += 2 {
			r.expect(other, n, n+1, 0)
			r.expect(lazy, n+1, n+2, 0)
		}
		r.ok(r.spawn(10, func(int) error { return second(lazy.Receive(r.ctx)) })())
		r.expectOnly(other)
	}, inMemory)
}

func TestRejectedMessageIsNotCoveredByAcknowledge(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 4)
		s := r.session(client.ClientAck())
		c := r.consumer(s, orders)
		held := []*client.Message{r.receive(c), r.receive(c), r.receive(c), r.receive(c)}
		r.ok(c.Reject(r.ctx, held[1], "not now"))
		r.ok(c.DeadLetter(r.ctx, held[2], "never \xff"))
		r.ok(s.Acknowledge(r.ctx))
		r.expect(c, 1, 2, 1)
		r.restart()
		dead := r.receive(r.consumer(r.session(), client.Queue("orders.dead")))
		if r.expectDead(dead, 2, orders, "never"); dead.ID != held[2].ID {
			r.Errorf("its id went from %v to %v", held[2].ID, dead.ID)
		}
		r.expectOnly(r.consumer(r.session(), orders), 1)
	}, policy(orders, spillway.Policy{DeadLetterQueue: "orders.dead"}))
}
