package client_test

import (
	"errors"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestCompetingConsumersGetEachMessageOnce(t *testing.T) {
	everywhere(t, func(r *rig) {
		const count = 20_000
		// Two goroutines share each consumer.
		var consumers []*client.Consumer
		for range 3 {
			consumers = append(consumers, r.consumer(r.session(), orders))
		}
		got := make(chan int, 2*count)
		done := r.spawn(6, func(i int) error {
			for last := -1; ; {
				m, err := consumers[i/2].Receive(r.ctx)
				if errors.Is(err, client.ErrClosed) {
					return nil
				} else if err != nil || number(m) <= last {
					return errors.Join(err, errors.New("stopped receiving in order"))
				}
				last = number(m)
				got <- last
			}
		})
		r.fill(orders, 0, count)
		seen := map[int]bool{}
		for range count {
			seen[await(r, got)] = true
		}
		for _, c := range consumers {
			r.ok(c.Close())
		}
		if r.ok(done()); len(seen) != count || len(got) > 0 {
			r.Errorf("%d distinct messages and %d more, want %d", len(seen), len(got), count)
		}
		r.expectBacklog(orders, 0)
	})
}

func TestTopicReachesEveryConsumerThatIsOpen(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(prices, -5, 0)
		s := r.session()
		first, second := r.consumer(s, prices), r.consumer(r.session(), prices)
		r.fill(prices, 0, 5000)
		late := r.consumer(s, prices)
		r.fill(client.Queue(prices.Name), -5, 0)
		r.fill(prices, 5000, 6000)
		r.expect(first, 0, 6000, 0)
		r.expect(second, 0, 6000, 0)
		r.expect(late, 5000, 6000, 0)
	})
}

func TestSlowSubscriberIsToldAndHarmsNoOther(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session()
		p, slow, quick := r.producer(s, prices), r.consumer(s, prices), r.consumer(s, prices)
		for range 100 {
			r.ok(p.Send(r.ctx, bulky))
			r.receive(quick)
			r.ok(s.Acknowledge(r.ctx))
			if r.info(prices).Consumers == 1 {
				break
			}
		}
		r.is(slow.Listen(r.ctx, func(*client.Message) error { return nil }), client.ErrSlowConsumer)
		r.fill(prices, 0, 10)
		r.expect(quick, 0, 10, 0)
	}, inMemory, func(c *spillway.Config) { c.SubscriberLimit = 2 << 20 })
}

func TestPrefetchOfOneLeavesTheRestToOthers(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 100)
		busy, release := r.blockedListener(r.session(), client.Prefetch(1))
		r.expect(r.consumer(r.session(), orders, client.Prefetch(1)), 1, 100, 0)
		if n := busy.Buffered(); n != 0 {
			r.Errorf("the busy consumer holds %d more", n)
		}
		release()
	}, inMemory)
}

func TestConsumerThatTakesNothingDoesNotHoard(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1000)
		idle := r.consumer(r.session(), orders)
		r.eventually("it has its first messages", func() bool { return idle.Buffered() == 8 })
		r.expect(r.consumer(r.session(), orders), 8, 1000, 0)
	}, inMemory)
}

func TestCloseMarksOnlyWhatTheProgramHasSeen(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 10)
		var id client.ID
		for round := range 3 {
			c := r.consumer(r.session(client.ClientAck()), orders, client.Prefetch(10))
			r.eventually("all have arrived", func() bool { return c.Buffered() == 10 })
			m := r.receive(c)
			if round > 0 && m.ID != id {
				r.Errorf("the id went from %v to %v", id, m.ID)
			}
			id = m.ID
			r.expect(c, 1, 3, round)
			r.ok(c.Close())
		}
		c := r.consumer(r.session(), orders)
		r.expect(c, 0, 3, 3)
		r.expect(c, 3, 10, 0)
	})
}

func TestLostConnectionMarksAllThatItHeld(t *testing.T) {
	overSockets(t, func(r *rig) {
		r.fill(orders, 0, 10)
		conn, wire := r.connectByWire()
		s := conn.Session(client.ClientAck())
		c := r.consumer(s, orders, client.Prefetch(10))
		r.eventually("all have arrived", func() bool { return c.Buffered() == 10 })
		r.expect(c, 0, 2, 0)
		r.ok(s.Acknowledge(r.ctx))
		r.expect(c, 2, 4, 0)
		r.ok(wire.Close())
		await(r, conn.Done())

		_, err := c.Receive(r.ctx) // what it holds is another consumer's now
		r.is(err, client.ErrConnectionLost)
		r.is(s.Acknowledge(r.ctx), client.ErrUnconfirmed, client.ErrConnectionLost)
		r.is(conn.Close(), client.ErrUnconfirmed)
		r.expect(r.consumer(r.session(), orders), 2, 10, 1)
	})
}

func TestSubscriberKeepsWhatArrivedBeforeTheConnectionEnded(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect()
		c := r.consumer(conn.Session(), prices)
		r.fill(prices, 0, 5)
		r.eventually("all have arrived", func() bool { return c.Buffered() == 5 })
		r.ok(r.broker.Close())
		await(r, conn.Done())
		r.expect(c, 0, 5, 0)
		_, err := c.Receive(r.ctx)
		r.is(err, client.ErrConnectionLost)
		r.ok(conn.Close())
	}, inMemory)
}

func TestAcknowledgeCoversItsSessionAndIsFinal(t *testing.T) {
	everywhere(t, func(r *rig) {
		refunds, others := client.Queue("refunds"), client.Queue("others")
		conn := r.connect()
		s := conn.Session(client.ClientAck())
		for _, to := range []client.Destination{orders, refunds, others} {
			r.fill(to, 0, 100)
		}
		c := r.consumer(s, orders)
		r.expect(c, 0, 60, 0)
		r.expect(r.consumer(s, refunds), 0, 60, 0)
		r.expect(r.consumer(conn.Session(client.ClientAck()), others), 0, 60, 0)
		r.expectBacklog(orders, 100)
		r.ok(s.Acknowledge(r.ctx))
		r.expect(c, 60, 70, 0)

		r.restart()
		r.expectBacklog(orders, 40)
		r.expectBacklog(refunds, 40)
		r.expectBacklog(others, 100)
		r.expect(r.consumer(r.session(), orders), 60, 70, 1)
	})
}

func TestAcknowledgementsGoOutWithoutAnotherCall(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 100)
		c := r.consumer(r.session(), orders, client.Prefetch(100))
		for n := range 3 {
			r.expect(c, n, n+1, 0)
			r.eventually("the broker has the acknowledgement", func() bool { return r.info(orders).Acked == int64(n+1) })
		}
	}, inMemory)
}
