package client_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

func TestDurableSubscriptionKeepsMessagesWhileOfflineAndAcrossARestart(t *testing.T) {
	everywhere(t, func(r *rig) {
		subscribe := func(id string, options ...client.ConsumerOption) (*client.Connection, *client.Consumer) {
			conn := r.connect(client.ClientID(id))
			return conn, r.consumer(conn.Session(), prices, append(options, client.Durable("feed"))...)
		}
		for _, id := range []string{"ann", "bob", "cy"} {
			conn, _ := subscribe(id, client.Selector("n <> 1"))
			r.is(second(conn.Session().Consumer(r.ctx, prices, client.Durable("feed"), client.Selector("n <> 1"))), client.ErrInUse)
			r.is(conn.Unsubscribe(r.ctx, "feed"), client.ErrInUse)
			r.ok(conn.Close())
		}
		r.send(prices, series(4, withProperty)...)
		r.restart()
		_, same := subscribe("ann", client.Selector("n <> 1"))
		r.expectOnly(same, 0, 2, 3)
		_, replaced := subscribe("bob")
		r.expectOnly(replaced)
		cy := r.connect(client.ClientID("cy"))
		r.ok(cy.Unsubscribe(r.ctx, "feed"))
		r.is(cy.Unsubscribe(r.ctx, "feed"), client.ErrNotFound)
		r.expectOnly(r.consumer(cy.Session(), prices, client.Durable("feed"), client.Selector("n <> 1")))
	})
}

func TestOfflineSubscriptionThatFillsTheDiskIsNamedAndLosesNothing(t *testing.T) {
	over(t, []string{"inprocess"}, func(r *rig) {
		s := r.session()
		r.ok(r.consumer(s, prices, client.Durable("sleepy")).Close())
		p, accepted := r.producer(s, prices), 0
		err := p.Send(r.ctx, bulky)
		for ; err == nil && accepted < 1000; accepted++ {
			err = p.Send(r.ctx, bulky)
		}
		if r.notSent(err, client.ErrFull); !strings.Contains(err.Error(), "sleepy") {
			r.Errorf("the subscription is not named: %v", err)
		}
		r.expectOnly(r.consumer(s, prices, client.Durable("sleepy")), slices.Repeat([]int{-1}, accepted)...)
	}, []setting{func(c *spillway.Config) {
		c.MemoryLimit, c.DiskLimit, c.HoldTimeout = 8<<20, 16<<20, 300*time.Millisecond
	}})
}

func TestSharedSubscriptionDividesItsMessages(t *testing.T) {
	everywhere(t, func(r *rig) {
		for n, option := range []client.ConsumerOption{client.Shared("brief"), client.SharedDurable("lasting")} {
			a, b := r.consumer(r.session(), prices, option, client.Prefetch(0)), r.consumer(r.session(), prices, option, client.Prefetch(0))
			r.is(second(r.session().Consumer(r.ctx, prices, option, client.Selector("n = 1"))), client.ErrInUse)
			r.fill(prices, 3*n, 3*n+3)
			r.expect(a, 3*n, 3*n+1, 0)
			r.expect(b, 3*n+1, 3*n+2, 0)
			r.ok(errors.Join(a.Close(), b.Close()))
		}
		r.expectOnly(r.consumer(r.session(), prices, client.Shared("brief")))
		r.restart()
		r.expectOnly(r.consumer(r.session(), prices, client.SharedDurable("lasting")), 5)
	})
}

func TestClientIDHasOneOwnerAtATime(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect(client.ClientID("till"))
		r.is(second(r.dial(r.ctx, client.ClientID("till"))), client.ErrInUse)
		for range 20 {
			r.ok(conn.Close())
			conn = r.connect(client.ClientID("till"))
		}
	}, inMemory)
}

func TestNoLocalLeavesOutItsOwnConnection(t *testing.T) {
	everywhere(t, func(r *rig) {
		conn := r.connect()
		c := r.consumer(conn.Session(), prices, client.NoLocal())
		r.ok(r.producer(conn.Session(), prices).Send(r.ctx, numbered(0)))
		r.fill(prices, 1, 2)
		r.expectOnly(c, 1)
	}, inMemory)
}

func TestWildcardsCoverOldAndNewDestinationsAndNameThem(t *testing.T) {
	everywhere(t, func(r *rig) {
		for _, kind := range []func(string) client.Destination{client.Queue, client.Topic} {
			s := r.session(client.IndividualAck())
			r.producer(s, kind("eu.fr"))
			one, rest := r.consumer(s, kind("eu.*")), r.consumer(s, kind("us.>"))
			for n, name := range []string{"eu.fr", "eu.de", "us", "us.ny.nyc"} {
				r.fill(kind("eu.fr.paris"), -1, 0)
				r.fill(kind(name), n, n+1)
				c := []*client.Consumer{one, rest}[n/2]
				m := r.receive(c)
				if r.ok(c.Ack(r.ctx, m)); number(m) != n || m.Destination != kind(name) {
					r.Errorf("got %s from %v, want %d from %s", m.Body, m.Destination, n, name)
				}
			}
			r.expectOnly(one)
			r.is(second(s.Producer(r.ctx, kind("eu.*"))), client.ErrInvalidDestination)
		}
	})
}

func TestTemporaryDestinationBelongsToItsConnection(t *testing.T) {
	everywhere(t, func(r *rig) {
		for _, create := range []func(*client.Connection, context.Context) (client.Destination, error){
			(*client.Connection).TemporaryQueue, (*client.Connection).TemporaryTopic,
		} {
			owner, other := r.connect(), r.connect()
			d := must(create(owner, r.ctx))
			c, p := r.consumer(owner.Session(), d), r.producer(other.Session(), d)
			if second(other.Session().Consumer(r.ctx, d)) == nil || other.Delete(r.ctx, d) == nil {
				r.Error("another connection may consume or delete it")
			}
			r.ok(p.Send(r.ctx, numbered(0)))
			r.expectOnly(c, 0)
			r.ok(owner.Close())
			r.eventually("it has gone", func() bool { return errors.Is(p.Send(r.ctx, numbered(1)), client.ErrNotFound) })
		}
	})
}

func TestEachRequestGetsItsOwnReply(t *testing.T) {
	everywhere(t, func(r *rig) {
		server, conn := r.connect(), r.connect()
		c := r.consumer(server.Session(), orders)
		r.spawn(1, func(int) error {
			return c.Listen(r.ctx, func(m *client.Message) error { return server.Reply(r.ctx, m, numbered(2*number(m))) })
		})
		r.ok(r.spawn(50, func(n int) error {
			reply, err := conn.Request(r.ctx, orders, numbered(n))
			if err == nil && number(reply) != 2*n {
				err = errors.New("the wrong reply")
			}
			return err
		})())
		r.is(second(conn.Request(r.briefly(), invoices, numbered(0))), context.DeadlineExceeded)
		r.is(server.Reply(r.ctx, numbered(0), numbered(0)), client.ErrInvalidDestination)
		waiting := r.spawn(1, func(int) error { return second(conn.Request(r.ctx, invoices, numbered(0))) })
		r.eventually("it is sent", func() bool { return r.info(invoices).Backlog > 0 })
		r.ok(conn.Close())
		r.is(waiting(), client.ErrClosed)
	})
}

func (r *rig) browse(queue client.Destination, options ...client.ConsumerOption) (numbers []int) {
	r.Helper()
	conn := r.connect()
	defer conn.Close()
	for m, err := range conn.Browse(r.ctx, queue, options...) {
		r.ok(err)
		numbers = append(numbers, number(m))
	}
	return numbers
}

func TestBrowseShowsMessagesAndLeavesThem(t *testing.T) {
	everywhere(t, func(r *rig) {
		if got := r.browse(orders); got != nil {
			r.Errorf("an empty queue has %v", got)
		}
		r.send(orders, series(3000, withProperty)...)
		if got := r.browse(orders); len(got) != 3000 || !slices.IsSorted(got) {
			r.Errorf("got %d messages", len(got))
		}
		if got := r.browse(orders, client.Selector("n = 7 OR n > 2998"), client.Prefetch(0)); !slices.Equal(got, []int{7, 2999}) {
			r.Errorf("got %v", got)
		}
		for range r.connect().Browse(r.ctx, orders) {
			break
		}
		r.expect(r.consumer(r.session(), orders), 0, 3000, 0)
	})
}

func TestOldestExclusiveConsumerGetsEverything(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session()
		plain, first, next := r.consumer(s, orders), r.consumer(s, orders, client.Exclusive()), r.consumer(s, orders, client.Exclusive())
		r.fill(orders, 0, 100)
		r.expect(first, 0, 50, 0)
		r.expectOnly(next)
		r.ok(first.Close())
		r.expect(next, 50, 100, 0)
		r.expectOnly(plain)
	}, inMemory)
}

func TestGroupStaysWithOneConsumerInOrder(t *testing.T) {
	everywhere(t, func(r *rig) {
		const count, groups = 2000, 20
		s := r.session()
		consumers := []*client.Consumer{r.consumer(s, orders), r.consumer(s, orders)}
		r.send(orders, series(count, func(n int, m *client.Message) { m.Group = strconv.Itoa(n % groups) })...)
		owners, seen := map[string]int{}, map[string]int{}
		for got, turn := 0, 0; got < count; turn++ {
			m, err := consumers[turn%2].ReceiveNoWait(r.ctx)
			if r.ok(err); m == nil {
				continue
			}
			if owner, ok := owners[m.Group]; ok && owner != turn%2 || number(m)/groups != seen[m.Group] {
				r.Fatalf("consumer %d got %s, after %d of its group went to %d", turn%2, m.Body, seen[m.Group], owner)
			}
			owners[m.Group], seen[m.Group], got = turn%2, seen[m.Group]+1, got+1
		}
	})
}

func TestPurgeDeleteAndRequeue(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.send(orders, series(4, withProperty)...)
		conn := r.connect()
		c := r.consumer(conn.Session(client.ClientAck()), orders)
		for range 4 {
			r.ok(c.DeadLetter(r.ctx, r.receive(c), "bad"))
		}
		r.is(conn.Delete(r.ctx, orders), client.ErrInUse)
		r.ok(c.Close())
		if requeued, purged := must(conn.Requeue(r.ctx, deadLetters, "n > 0 AND n < 3")), must(conn.Purge(r.ctx, deadLetters)); requeued != 2 || purged != 2 {
			r.Errorf("it requeued %d and purged %d", requeued, purged)
		}
		r.ok(conn.Delete(r.ctx, deadLetters))
		r.restart()
		r.expectOnly(r.consumer(r.session(), orders), 1, 2)
		r.expectOnly(r.consumer(r.session(), deadLetters))
	})
}
