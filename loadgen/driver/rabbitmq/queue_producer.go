package rabbitmq

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const longestRoutingKey = 255

type queueProducer struct {
	*window
	broker  *queueBroker
	channel *amqp.Channel

	// pending is in the order of sending. The library's stream of confirms will
	// not do: there, a multiple ack overrides an earlier nack.
	pending chan *amqp.DeferredConfirmation
	returns chan amqp.Return // nil unless the routes are the user's
}

func (b *queueBroker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	p := &queueProducer{window: newWindow(b.alive, b.window, confirmed), broker: b, pending: make(chan *amqp.DeferredConfirmation, b.window)}
	if err := within(ctx, func() (err error) {
		if p.channel, err = c.Channel(); err != nil {
			return err
		}
		return p.channel.Confirm(false)
	}); err != nil {
		return nil, err
	}
	if b.spec.Existing {
		p.returns = p.channel.NotifyReturn(make(chan amqp.Return, b.window))
	}
	watch(p.channel, p.fail)
	go p.collect()
	return p, nil
}

func (p *queueProducer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	spec := &p.broker.spec
	exchange, route := "", spec.Destinations[batch.Destination]
	switch {
	case p.broker.fansOut():
		exchange, route = route, ""
	case spec.Existing:
		exchange = spec.Exchange
	}
	routeByKey := spec.Existing && exchange != "" && batch.Keys != nil
	message := amqp.Publishing{DeliveryMode: amqp.Transient}
	if p.broker.persistent() {
		message.DeliveryMode = amqp.Persistent
	}
	return p.send(ctx, len(batch.Bodies), func(i int) error {
		if routeByKey {
			route = string(batch.Keys[i])
		}
		if len(route) > longestRoutingKey {
			return fmt.Errorf("a routing key has %d bytes, and AMQP allows %d", len(route), longestRoutingKey)
		}
		message.Body, message.Headers = batch.Bodies[i], headers(batch, i, !routeByKey)
		confirm, err := p.channel.PublishWithDeferredConfirm(exchange, route, spec.Existing, false, message)
		if err != nil {
			if p.channel.IsClosed() {
				<-p.alive.Done() // for the broker's reason
			}
			return err
		}
		p.pending <- confirm
		return nil
	})
}

// collect reports the broker's answers, as many at a time as have come.
func (p *queueProducer) collect() {
	var first, count, failed, returned uint64
	report := func() {
		// A message that no queue takes is returned, without its number, and then acked.
		for range len(p.returns) {
			<-p.returns
			returned++
		}
		lost := min(returned, count-failed)
		if count > 0 {
			p.Answer(first, count, failed+lost)
		}
		first, count, failed, returned = first+count, 0, 0, returned-lost
	}
	for {
		confirm, ok := receive(p.alive, p.pending, report)
		if ok {
			_, ok = receive(p.alive, confirm.Done(), report)
		}
		// A closing channel nacks what is outstanding, though the broker may have it.
		if !ok || !confirm.Acked() && p.channel.IsClosed() {
			report()
			return
		}
		count++
		if !confirm.Acked() {
			failed++
		}
	}
}

// receive takes from c, after calling idle if it has to wait. It reports false if ctx ends first.
func receive[T any](ctx context.Context, c <-chan T, idle func()) (value T, ok bool) {
	select {
	case value = <-c:
		return value, true
	default:
	}
	idle()
	select {
	case value = <-c:
		return value, true
	case <-ctx.Done():
		return value, false
	}
}
