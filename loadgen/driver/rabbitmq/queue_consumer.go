package rabbitmq

import (
	"context"
	"fmt"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// ackDelay is how long a handled message waits for others to share its acknowledgement.
const ackDelay = 20 * time.Millisecond

func (b *queueBroker) Consumer(ctx context.Context) (driver.Consumer, error) {
	b.mu.Lock()
	n := b.consumers
	b.consumers++
	b.mu.Unlock()
	if b.fansOut() && n >= b.spec.Consumers {
		return nil, fmt.Errorf("the topics have queues for %d subscribers", b.spec.Consumers)
	}
	c, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	in := newInbox(b.alive, b.prefetch, b.ackEvery(), ackDelay)
	if err := within(ctx, func() error {
		for _, queues := range b.queues {
			queue := queues[n%len(queues)]
			if err := b.subscribe(c, queue, in); err != nil {
				return fmt.Errorf("consuming from %q: %w", queue, err)
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	if !b.spec.Acked {
		// Prefetch does not apply, so only TCP can keep the backlog in the broker.
		full := func() bool { return in.Buffered() > b.prefetch/2 }
		c.socket.full.Store(&full)
	}
	return in, nil
}

// subscribe opens a channel for the queue, since a multiple ack covers a whole channel.
func (b *queueBroker) subscribe(c *connection, queue string, in *inbox) error {
	channel, err := c.Channel()
	if err != nil {
		return err
	}
	s := new(subscription)
	if b.spec.Acked {
		s.ack = func(through int64) error { return channel.Ack(uint64(through), true) }
		if err := channel.Qos(b.prefetch, 0, false); err != nil {
			return err
		}
	}
	deliveries, err := channel.Consume(queue, "", !b.spec.Acked, false, false, false, nil)
	if err != nil {
		return err
	}
	in.subscriptions = append(in.subscriptions, s)
	watch(channel, in.fail)
	go func() {
		for d := range deliveries {
			in.put(delivery{d.Body, int64(d.DeliveryTag), s})
		}
		if !channel.IsClosed() {
			in.fail(fmt.Errorf("RabbitMQ cancelled the consumer of %q, as it does when a queue is deleted", queue))
		}
	}()
	return nil
}
