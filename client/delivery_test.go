package client_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestSelectorTakesOnlyWhatIsTrue(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.send(orders, append(series(4, withProperty), numbered(4))...)
		s := r.session()
		r.expectOnly(r.consumer(s, orders, client.Selector("NOT (n < 2)")), 2, 3) // unknown is not true
		r.expectOnly(r.consumer(s, orders, client.Selector("n IS NULL AND JMSPriority = 4")), 4)
		r.is(second(s.Consumer(r.ctx, orders, client.Selector(strings.Repeat("n = 1 OR ", 1<<14)))), client.ErrInvalidSelector)
		_, err := s.Consumer(r.ctx, orders, client.Selector("n = 1 AND AND"))
		if r.is(err, client.ErrInvalidSelector); !strings.Contains(err.Error(), "11") {
			r.Errorf("it gives no position: %v", err)
		}
		r.expectOnly(r.consumer(s, orders), 0, 1)
	})
}

func TestMixedPrioritiesShareBatchesAndLeaveMostUrgentFirst(t *testing.T) {
	everywhere(t, func(r *rig) {
		const count = 20_000
		r.send(orders, series(count, func(n int, m *client.Message) { m.Priority = client.PriorityOf(n % 10) })...)
		r.restart()
		c, runs := r.consumer(r.session(), orders), 0
		var last client.ID
		for i := range count {
			m := r.receive(c)
			if want := i%(count/10)*10 + 9 - i/(count/10); number(m) != want {
				r.Fatalf("got %s, want %d", m.Body, want)
			}
			if m.ID.Seq != last.Seq+1 {
				runs++
			}
			last = m.ID
		}
		if runs > count/2 {
			r.Errorf("%d messages took %d batches", count, runs)
		}
	})
}

func TestExpiryNeedsNoConsumer(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.send(orders, series(3, func(n int, m *client.Message) {
			if m.NonPersistent = n == 1; n < 2 {
				m.Expiry = time.Now().Add(30 * time.Millisecond)
			}
		})...)
		dead := r.consumer(r.session(), deadLetters)
		r.expectDead(r.receive(dead), 0, orders, "expire")
		r.eventually("both are counted", func() bool { return r.info(orders).Expired == 2 })
		r.expectOnly(dead)
		r.expectOnly(r.consumer(r.session(), orders), 2)
	})
}

func TestMessageThatExpiresInTheBufferIsNotHandedOver(t *testing.T) {
	everywhere(t, func(r *rig) {
		c := r.consumer(r.session(), orders)
		expiry := time.Now().Add(300 * time.Millisecond)
		r.send(orders, &client.Message{Body: []byte("0"), Expiry: expiry}, numbered(1))
		r.eventually("it has expired", func() bool { return time.Now().After(expiry) })
		r.expectOnly(c, 1)
		r.expectDead(r.receive(r.consumer(r.session(), deadLetters)), 0, orders, "expire")
	}, inMemory)
}

func TestDelayedMessageWaitsEvenAcrossARestart(t *testing.T) {
	everywhere(t, func(r *rig) {
		due := time.Now().Add(400 * time.Millisecond)
		r.send(orders, series(3, func(n int, m *client.Message) { m.DeliveryTime = []time.Time{due.Add(time.Hour), {}, due}[n] })...)
		r.restart()
		c := r.consumer(r.session(), orders)
		if r.expectOnly(c, 1, 2); time.Now().Before(due) {
			r.Error("it came early")
		}
		r.eventually("only the later one is left", func() bool { return r.info(orders).Backlog == 1 })
	})
}

func TestRetriesBackOffAndEndInTheDeadLetterQueue(t *testing.T) {
	const delay = 30 * time.Millisecond
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1)
		c := r.consumer(r.session(client.IndividualAck()), orders)
		failed := time.Now()
		for attempt, least := range []time.Duration{0, 0, delay, 2 * delay} {
			m := r.receive(c)
			if waited := time.Since(failed); m.Redeliveries != attempt || waited < least {
				r.Errorf("attempt %d came after %v, with %d redeliveries", attempt, waited, m.Redeliveries)
			}
			failed = time.Now()
			r.ok(c.Reject(r.ctx, m, "no stock"))
		}
		r.expectDead(r.receive(r.consumer(r.session(), deadLetters)), 0, orders, "no stock")
		r.expectOnly(c)
	}, policy(orders, spillway.Policy{MaxDeliveries: 4, RedeliveryDelay: delay}))
}

func TestFullQueueBlocksItsProducerUntilThereIsRoom(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 3)
		p := r.producer(r.session(), orders)
		r.is(p.Send(r.briefly(), numbered(3)), client.ErrUnconfirmed, context.DeadlineExceeded)
		for n := 4; n < 50; n++ {
			r.ok(p.SendAsync(r.ctx, numbered(n)))
		}
		r.is(p.Flush(r.briefly()), context.DeadlineExceeded)
		r.expect(r.consumer(r.session(), orders), 0, 50, 0)
		r.ok(p.Flush(r.ctx))
	}, policy(orders, spillway.Policy{MaxLength: 3}))
}

func TestSoldOutQueueKeepsExactlyTheSendsThatSucceeded(t *testing.T) {
	everywhere(t, func(r *rig) {
		const stock, buyers = 100, 500
		var confirmed atomic.Uint64
		var bought [buyers]bool
		p := r.producer(r.session(), orders, client.OnConfirm(confirmed.Store))
		r.ok(r.spawn(buyers, func(n int) error {
			m := numbered(n)
			m.Priority = client.PriorityOf(n % 3)
			err := p.Send(r.ctx, m)
			if bought[n] = err == nil; errors.Is(err, client.ErrFull) && !errors.Is(err, client.ErrUnconfirmed) {
				return nil
			}
			return err
		})())
		r.ok(p.Flush(r.ctx)) // each sender has had its own answer
		r.ok(p.SendAsync(r.ctx, numbered(-1)))
		r.notSent(p.Flush(r.ctx), client.ErrFull)

		c := r.consumer(r.session(), orders)
		for range stock {
			n := number(r.receive(c))
			if !bought[n] {
				r.Fatalf("%d was refused, and stored", n)
			}
			bought[n] = false
		}
		if r.ok(c.Close()); bought != [buyers]bool{} || confirmed.Load() != stock {
			r.Errorf("%d were confirmed, and not all are stored", confirmed.Load())
		}
		r.ok(p.Send(r.ctx, numbered(7)))
		r.ok(p.Close())
		r.expectOnly(r.consumer(r.session(), orders), 7)
	}, policy(orders, spillway.Policy{MaxLength: 100, RefuseWhenFull: true}))
}

func TestRateLimitIsSharedByAllConsumers(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 200)
		s, start := r.session(), time.Now()
		consumers := []*client.Consumer{r.consumer(s, orders, client.Prefetch(0)), r.consumer(s, orders, client.Prefetch(0))}
		r.ok(r.spawn(200, func(i int) error { return second(consumers[i%2].Receive(r.ctx)) })())
		if took := time.Since(start); took < 300*time.Millisecond {
			r.Errorf("200 deliveries at 500 a second took %v", took)
		}
	}, inMemory, policy(orders, spillway.Policy{RateLimit: 500}))
}

func TestDedupKeyIsHonouredWithinItsWindowAcrossARestart(t *testing.T) {
	everywhere(t, func(r *rig) {
		keyed := func(n int, key string) *client.Message {
			m := numbered(n)
			m.DedupKey = key
			return m
		}
		r.send(orders, keyed(0, "a"), keyed(1, "a"), keyed(2, "b"))
		c := r.consumer(r.session(), orders)
		r.expectOnly(c, 0, 2)
		r.ok(c.Close())
		r.restart()
		r.send(orders, keyed(3, "b"), keyed(4, "c"))
		r.expectOnly(r.consumer(r.session(), orders), 4)
		r.eventually("the key is free again", func() bool {
			r.send(invoices, keyed(0, "a"))
			return r.info(invoices).Backlog == 2
		})
	}, policy(invoices, spillway.Policy{DedupWindow: 20 * time.Millisecond}))
}

func TestFeaturesWorkOnABacklogThatIsOnDisk(t *testing.T) {
	const count = 3000
	for name, restart := range map[string]bool{"spilled": false, "recovered": true} {
		t.Run(name, func(t *testing.T) {
			over(t, []string{"tcp", "inprocess"}, func(r *rig) {
				r.ok(r.consumer(r.session(), prices, client.Durable("feed"), client.Selector("n > 2997")).Close())
				soon, padding := time.Now().Add(300*time.Millisecond), make([]byte, 4<<10)
				messages := series(count, func(n int, m *client.Message) {
					m.Properties = client.PropertiesOf(map[string]any{"n": n, "padding": padding})
					switch m.Group = strconv.Itoa(n % 7); n {
					case 1000:
						m.Expiry = soon
					case 1001:
						m.DeliveryTime = soon.Add(time.Hour)
					case 2000:
						m.Priority = client.PriorityOf(9)
					}
				})
				r.send(orders, messages...)
				r.send(prices, messages[1500:]...)
				if restart {
					r.restart()
				}
				s := r.session()
				r.expectDead(r.receive(r.consumer(s, deadLetters)), 1000, orders, "expire")
				r.expectOnly(r.consumer(s, prices, client.Durable("feed"), client.Selector("n > 2997")), 2998, 2999)
				if got := r.browse(orders, client.Selector("n = 2500")); len(got) != 1 {
					r.Errorf("browsing found %v", got)
				}
				picky := r.consumer(s, orders, client.Selector("n = 2999"))
				if m, err := picky.ReceiveNoWait(r.ctx); m == nil {
					r.Fatalf("the last message was not found: %v", err)
				}
				r.ok(picky.Close())
				c := r.consumer(s, orders)
				for _, span := range [][2]int{{2000, 2001}, {0, 1000}, {1002, 2000}, {2001, 2999}} {
					r.expect(c, span[0], span[1], 0)
				}
				r.expectOnly(c)
			}, []setting{littleMemory})
		})
	}
}
