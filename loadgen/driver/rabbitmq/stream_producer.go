package rabbitmq

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	frameMessages     = 1000          // the most that one frame carries
	largestStreamBody = 1<<20 - 1<<10 // RabbitMQ's frames are 1 MiB at most
)

type streamProducer struct {
	*window
	destinations []partitions
}

type partitions struct {
	publishers []*stream.Producer
	turn       int
}

// numbered is a message that knows its place among those of all its producer's streams.
type numbered struct {
	amqp.AMQP10
	number uint64
}

func (b *streamBroker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	p := &streamProducer{window: newWindow(b.alive, b.window, confirmed), destinations: make([]partitions, len(b.streams))}
	if err := b.attach(ctx, func(environment *stream.Environment) error {
		for i, names := range b.streams {
			for _, name := range names {
				// With a queue as long as the window, the library never blocks in Send.
				// It would count a slow confirm as a failure, were the timeout short.
				publisher, err := environment.NewProducer(name, stream.NewProducerOptions().
					SetQueueSize(max(b.window, frameMessages)).SetBatchSize(frameMessages).SetSubEntrySize(b.subEntry).SetConfirmationTimeOut(24*time.Hour))
				if err != nil {
					return fmt.Errorf("publishing to %q: %w", name, err)
				}
				watchStream(publisher.NotifyClose(), p.fail)
				go p.collect(publisher.NotifyPublishConfirmation())
				p.destinations[i].publishers = append(p.destinations[i].publishers, publisher)
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *streamProducer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	to := &p.destinations[batch.Destination]
	to.turn++
	return p.send(ctx, len(batch.Bodies), func(i int) error {
		body := batch.Bodies[i]
		// The partitions share a batch in runs, which keeps their frames large.
		partition := to.turn + i*len(to.publishers)/len(batch.Bodies)
		if batch.Keys != nil {
			partition = int(crc32.ChecksumIEEE(batch.Keys[i]) >> 1)
		}
		message := &numbered{*amqp.NewMessage(body), p.sent}
		message.ApplicationProperties = headers(batch, i, true)
		// Send encodes the message before it returns.
		return to.publishers[partition%len(to.publishers)].Send(message)
	})
}

// collect reports one stream's answers, in runs of consecutive numbers.
func (p *streamProducer) collect(answers stream.ChannelPublishConfirm) {
	for statuses := range answers {
		if p.alive.Err() != nil {
			continue // a closing producer fails what is outstanding, though the broker may have it
		}
		var first, count, failed uint64
		for _, status := range statuses {
			number := status.GetMessage().(*numbered).number
			if count > 0 && number != first+count {
				p.Answer(first, count, failed)
				count, failed = 0, 0
			}
			if count == 0 {
				first = number
			}
			count++
			if !status.IsConfirmed() {
				failed++
			}
		}
		if count > 0 {
			p.Answer(first, count, failed)
		}
	}
}
