package client_test

import (
	"context"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

var invoices = client.Queue("invoices")

func TestCommitTakesEffectEverywhereAndRollbackNowhere(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 50)
		s, watcher := r.session(client.Transacted()), r.session()
		c, toQueue, toTopic := r.consumer(s, orders, client.Prefetch(4)), r.producer(s, invoices), r.producer(s, prices)
		queue, topic := r.consumer(watcher, invoices), r.consumer(watcher, prices)
		work := func(first, end, redeliveries int) {
			for n := first; n < end; n++ {
				r.expect(c, n, n+1, redeliveries)
				r.ok(toQueue.Send(r.ctx, numbered(n)))
				r.ok(toTopic.Send(r.ctx, numbered(n)))
			}
			r.ok(toQueue.Flush(r.ctx))
			r.expectOnly(queue)
			r.expectOnly(topic)
		}
		work(0, 20, 0)
		r.ok(s.Rollback(r.ctx))
		work(0, 20, 1)
		r.ok(s.Commit(r.ctx))
		r.expect(queue, 0, 20, 0)
		r.expect(topic, 0, 20, 0)
		r.ok(watcher.Acknowledge(r.ctx))
		r.ok(s.Commit(r.ctx)) // an empty one
		work(20, 30, 0)

		r.restart()
		r.expectBacklog(orders, 30)
		r.expectOnly(r.consumer(r.session(), invoices))
	}, noBackOff)
}

func TestTransactionOutlivesItsLinksButNotItsSession(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 4)
		s := r.session(client.Transacted())
		work := func(n int) {
			c, p := r.consumer(s, orders), r.producer(s, invoices)
			r.expect(c, n, n+1, 0)
			r.ok(p.Send(r.ctx, numbered(n)))
			r.ok(c.Close())
			r.ok(p.Close())
		}
		work(0)
		r.ok(s.Commit(r.ctx))
		work(1)
		r.ok(s.Close())
		r.is(s.Commit(r.ctx), client.ErrClosed)
		r.expectOnly(r.consumer(r.session(), invoices), 0)
		c := r.consumer(r.session(), orders)
		r.expect(c, 1, 2, 1)
		r.expectOnly(c, 2, 3)
	})
}

func TestTransactionOfManySendsCostsOneRoundTripAndNoSyncPerSend(t *testing.T) {
	overSockets(t, func(r *rig) {
		conn, wire := r.connectByWire()
		s := conn.Session(client.Transacted())
		p, watcher := r.producer(s, orders), r.connect()
		syncs := func() uint64 { return must(watcher.Stats(r.ctx)).Syncs }
		hundred := func() error {
			for n := range 100 {
				r.ok(p.Send(r.ctx, numbered(n)))
			}
			return s.Commit(r.briefly())
		}
		commit := func() {
			if err := hundred(); err != nil {
				r.is(err, context.DeadlineExceeded)
				r.ok(s.Commit(r.ctx))
			}
		}
		commit()
		before := syncs()
		for range 20 {
			commit()
		}
		// Sends that reach the journal ahead of their commit are synced with whatever group they are in.
		if took := syncs() - before; took > 20*10 {
			r.Errorf("20 transactions took %d syncs", took)
		}
		wire.deaf.Store(true) // it must need no answer before its commit has gone out
		r.is(hundred(), client.ErrUnconfirmed)
		c := r.consumer(watcher.Session(), orders)
		for range 22 {
			r.expect(c, 0, 100, 0)
		}
	})
}

func TestTransactionMayBeLargerThanMemory(t *testing.T) {
	over(t, []string{"inprocess"}, func(r *rig) {
		const count = 150
		s := r.session(client.Transacted())
		p := r.producer(s, orders)
		for range count {
			r.ok(p.Send(r.ctx, bulky))
		}
		r.ok(s.Commit(r.ctx))
		r.restart()
		s = r.session(client.Transacted())
		c := r.consumer(s, orders)
		for range count {
			r.receive(c)
		}
		r.ok(s.Commit(r.ctx))
		r.restart()
		r.expectOnly(r.consumer(r.session(), orders))
	}, []setting{littleMemory})
}

func TestRefusalRollsBackTheWholeTransaction(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.session(client.Transacted())
		stock, bills := r.producer(s, orders), r.producer(s, invoices)
		buy := func(count int) error {
			for n := range count {
				r.ok(stock.Send(r.ctx, numbered(n)))
			}
			r.ok(bills.Send(r.ctx, numbered(count)))
			return s.Commit(r.ctx)
		}
		for range 20 {
			r.is(buy(4), client.ErrRolledBack)
		}
		r.ok(buy(3))
		r.ok(s.Close())
		r.expectOnly(r.consumer(r.session(), invoices), 3)
		r.expectOnly(r.consumer(r.session(), orders), 0, 1, 2)
	}, policy(orders, spillway.Policy{MaxLength: 3, RefuseWhenFull: true}))
}

func TestReconnectRollsBackAnOpenTransactionAndCommitSaysSo(t *testing.T) {
	overSockets(t, func(r *rig) {
		r.fill(orders, 0, 1)
		l := r.line()
		s := l.Session(client.Transacted())
		c, p := r.consumer(s, orders), r.producer(s, invoices)
		for _, begin := range []func(){
			func() { r.ok(p.Send(r.ctx, numbered(-1))) },
			func() { r.receive(c) },
			func() { r.receive(c); r.ok(c.Close()) },
		} {
			begin()
			l.survive(l.cut)
			r.ok(p.Send(r.ctx, numbered(-2))) // half a transaction must not commit
			r.is(s.Commit(r.ctx), client.ErrRolledBack, client.ErrConnectionLost)
		}
		l.survive(l.cut) // between transactions it costs nothing
		r.receive(r.consumer(s, orders))
		r.ok(p.Send(r.ctx, numbered(7)))
		r.ok(s.Commit(r.ctx))
		r.expectBacklog(orders, 0)
		r.expectOnly(r.consumer(r.session(), invoices), 7)
	}, noBackOff)
}

func TestUnansweredCommitHasADefiniteOutcome(t *testing.T) {
	overSockets(t, func(r *rig) {
		r.fill(orders, 0, 1)
		l := r.line()
		s := l.Session(client.Transacted())
		c, p := r.consumer(s, orders), r.producer(s, invoices)
		commit := func(n int, lose func(*wire)) func() error {
			r.receive(c)
			r.ok(p.Send(r.ctx, numbered(n)))
			r.ok(p.Flush(r.ctx))
			lose(l.socket.Load())
			r.is(s.Commit(r.briefly()), client.ErrUnconfirmed)
			return r.spawn(1, func(int) error { return s.Commit(r.ctx) })
		}
		outcome := commit(0, func(w *wire) { w.mute.Store(true) })
		l.cut()
		r.is(outcome(), client.ErrRolledBack)

		outcome = commit(1, func(w *wire) { w.deaf.Store(true) })
		r.eventually("it has committed", func() bool { return r.info(orders).Backlog == 0 })
		r.restart()
		r.ok(outcome())
		r.ok(s.Commit(r.ctx))
		r.expectOnly(c)
		r.expectOnly(r.consumer(r.session(), invoices), 1)
	}, noBackOff)
}
