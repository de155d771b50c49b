package client_test

import (
	"context"
	"errors"
	"testing"

	"github.com/spillway-mq/spillway/client"
)

var errHandler = errors.New("the handler failed")

func TestFailedMessageComesAgainMarked(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error": func() error { return errHandler },
		"panic": func() error { panic(errHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(r *rig) {
				r.fill(orders, 0, 10)
				s := r.session()
				c := r.consumer(s, orders)
				listen := func(redeliveries int) (err error) {
					defer func() {
						if p := recover(); p != nil {
							err = p.(error)
						}
					}()
					return c.Listen(r.ctx, func(m *client.Message) error {
						if number(m) < 3 {
							return nil
						}
						if number(m) != 3 || m.Redeliveries != redeliveries {
							r.Errorf("got %s with %d redeliveries, want 3 with %d", m.Body, m.Redeliveries, redeliveries)
						}
						return fail()
					})
				}
				for round := range 3 {
					r.is(listen(round), errHandler)
				}
				r.ok(s.Acknowledge(r.ctx))
				r.ok(c.Close())

				c = r.consumer(s, orders)
				r.expect(c, 3, 4, 1)
				r.expect(c, 4, 10, 0)
			}, inMemory)
		})
	}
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
