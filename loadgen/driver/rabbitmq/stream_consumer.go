package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	credits = 10 // chunks that the broker sends ahead
	// Storing an offset appends to the stream, so RabbitMQ advises doing it seldom.
	offsetEvery = 10000
	offsetDelay = time.Second
)

// storesOffsets reports whether consumers do that, which is a stream's acknowledgement.
func (b *streamBroker) storesOffsets() bool {
	return b.spec.Acked && (!b.spec.Existing || b.spec.Group != "")
}

func (b *streamBroker) Consumer(ctx context.Context) (driver.Consumer, error) {
	b.mu.Lock()
	n := b.consumers
	b.consumers++
	b.mu.Unlock()
	name := fmt.Sprint("consumer-", n)
	if b.spec.Existing {
		name = b.spec.Group
	}
	in := newInbox(b.alive, fitting(b.spec, heldBytes, 4096), offsetEvery, offsetDelay)
	if err := b.attach(ctx, func(environment *stream.Environment) error {
		for _, partitions := range b.streams {
			from := partitions[n%len(partitions)]
			if err := b.subscribe(environment, from, name, in); err != nil {
				return fmt.Errorf("consuming from %q: %w", from, err)
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return in, nil
}

func (b *streamBroker) subscribe(environment *stream.Environment, from, name string, in *inbox) error {
	start, err := b.start(environment, from)
	if err != nil {
		return err
	}
	s := new(subscription)
	consumer, err := environment.NewConsumer(from, func(at stream.ConsumerContext, message *amqp.Message) {
		in.put(delivery{message.GetData(), at.Consumer.GetOffset(), s})
	}, stream.NewConsumerOptions().SetConsumerName(name).SetOffset(start).SetInitialCredits(credits).SetManualCommit())
	if err != nil {
		return err
	}
	if b.storesOffsets() {
		s.ack = consumer.StoreCustomOffset
	}
	in.subscriptions = append(in.subscriptions, s)
	watchStream(consumer.NotifyClose(), in.fail)
	return nil
}

// start skips the history of a user's stream, unless the group has a place in it.
func (b *streamBroker) start(environment *stream.Environment, from string) (stream.OffsetSpecification, error) {
	var at stream.OffsetSpecification
	switch {
	case !b.spec.Existing:
		return at.First(), nil
	case b.spec.Group == "":
		return at.Next(), nil
	}
	stored, err := environment.QueryOffset(b.spec.Group, from)
	if errors.Is(err, stream.OffsetNotFoundError) {
		return at.Next(), nil
	}
	return at.Offset(stored + 1), err
}
