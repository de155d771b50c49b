package client_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/spillway-mq/spillway"
	"github.com/spillway-mq/spillway/client"
)

var errHandler = errors.New("the handler failed")

func TestHandlersErrorRejectsItsMessageAndListeningGoesOn(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 100)
		s := r.session()
		c, dead := r.consumer(s, orders, client.Borrow()), r.consumer(s, deadLetters)
		var handled, failures atomic.Int64
		listened := r.spawn(1, func(int) error {
			return c.Listen(r.ctx, func(m *client.Message) error {
				if number(m) != 3 {
					handled.Add(1)
					return nil
				}
				if before := failures.Add(1) - 1; m.Redeliveries != int(before) {
					r.Errorf("after %d failures it has %d redeliveries", before, m.Redeliveries)
				}
				return errHandler
			})
		})
		r.expectDead(r.receive(dead), 3, orders, errHandler.Error())
		r.eventually("the others are handled", func() bool { return handled.Load() == 99 })
		r.ok(errors.Join(c.Close(), listened()))
		if r.expectBacklog(orders, 0); failures.Load() != 3 {
			r.Errorf("it was tried %d times", failures.Load())
		}
	}, policy(orders, spillway.Policy{MaxDeliveries: 3, RedeliveryDelay: -1}))
}

func TestHandlersPanicRejectsItsMessageAndIsPassedOn(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1)
		c := r.consumer(r.session(), orders)
		func() {
			defer func() { r.is(recover().(error), errHandler) }()
			_ = c.Listen(r.ctx, func(*client.Message) error { panic(errHandler) })
		}()
		r.expect(c, 0, 1, 1)
	}, inMemory)
}

func TestStopWaitsForTheHandlerAndHoldsBackTheRest(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 5)
		conn := r.connect()
		s := conn.Session()
		busy, release := r.blockedListener(s)
		r.eventually("all have arrived", func() bool { return busy.Buffered() == 4 })
		var returned atomic.Bool
		stopped := r.spawn(1, func(int) error { conn.Stop(); returned.Store(true); return nil })
		late := r.consumer(s, prices)
		r.ok(r.producer(s, prices).Send(r.ctx, numbered(0)))
		if <-r.briefly().Done(); returned.Load() {
			r.Error("Stop did not wait for the handler")
		}
		release()
		r.ok(stopped())

		r.is(second(late.Receive(r.briefly())), context.DeadlineExceeded)
		r.expectOnly(late)
		r.eventually("one is acknowledged", func() bool { return r.info(orders).Backlog == 4 })
		conn.Start()
		r.expectOnly(late, 0)
		r.eventually("the listener goes on", func() bool { return r.info(orders).Backlog == 0 })
	}, inMemory)
}

func TestCancelledListenerFinishesItsMessageAndTakesNoOther(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1000)
		c, next := r.consumer(r.session(), orders), 0
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		r.is(c.Listen(ctx, func(m *client.Message) error {
			if number(m) != next {
				r.Errorf("got %s, want %d", m.Body, next)
			}
			if next++; next == 500 {
				cancel()
			}
			return nil
		}), context.Canceled)
		r.expect(c, 500, 501, 0)
		r.ok(c.Close())
		r.expectBacklog(orders, 499)
	}, inMemory)
}

func TestListenerHasItsConsumerToItself(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 2)
		c, release := r.blockedListener(r.session())
		defer release()
		r.is(c.Listen(r.ctx, nil), client.ErrListening)
		_, err := c.Receive(r.ctx)
		r.is(err, client.ErrListening)
		r.expectBacklog(orders, 2)
	}, inMemory)
}

func TestHandlerCanStillReplyAndAcknowledgeDuringClose(t *testing.T) {
	everywhere(t, func(r *rig) {
		replies := client.Queue("replies")
		r.fill(orders, 0, 5)
		conn := r.connect()
		s := conn.Session(client.ClientAck())
		c, idle := r.consumer(s, orders), r.consumer(s, prices)
		running := make(chan struct{})
		listened := r.spawn(1, func(int) error {
			return c.Listen(r.ctx, func(m *client.Message) error {
				close(running)
				_, _ = idle.Receive(r.ctx) // returns once Close has begun
				p, err := s.Producer(r.ctx, replies)
				if err != nil {
					return err
				}
				return errors.Join(p.SendAsync(r.ctx, m), s.Acknowledge(r.ctx))
			})
		})
		await(r, running)
		r.ok(conn.Close())
		r.ok(listened())
		r.expectBacklog(replies, 1)
		r.expect(r.consumer(r.session(), orders), 1, 5, 0)
	})
}

func TestBusyHandlerDelaysTheCloseOfNoOtherConsumer(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.fill(orders, 0, 1)
		s := r.session()
		_, release := r.blockedListener(s)
		for range 50 {
			r.consumer(s, orders)
		}
		closed := r.spawn(1, func(int) error { return s.Close() })
		r.eventually("the others have closed", func() bool { return r.info(orders).Consumers == 1 })
		release()
		r.ok(closed())
		r.expectBacklog(orders, 0)
	}, inMemory)
}
