// Package nats drives core NATS, which has no confirms, acknowledgements or storage, and JetStream, which has.
package nats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	// pendingLimit is how much backlog a subscriber's client holds before it
	// drops messages. The default of 64 MiB would lose part of a flash sale.
	pendingLimit = 1 << 30

	// flushTimeout only satisfies the client, which insists on one. The
	// generator decides when a broker has stalled.
	flushTimeout = 24 * time.Hour
)

// Open reaches a server, to use core NATS.
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	if err := spec.Address.CheckOptions(); err != nil {
		return nil, err
	}
	b := &broker{spec: spec}
	conn, err := b.connect(ctx, spec.Address)
	if err == nil {
		err = checkSpec(spec, conn)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.version = "NATS " + conn.ConnectedServerVersion()
	return b, nil
}

type broker struct {
	connections
	spec    driver.Spec
	version string
}

func (b *broker) Info() driver.Info {
	info := driver.Info{
		Version: b.version,
		Settings: []string{
			fmt.Sprintf("nats.go %s, a connection per producer and consumer", nats.Version),
			fmt.Sprintf("Publish with a %s write buffer and no subject validation", humanize.IBytes(writeBuffer)),
			fmt.Sprintf("asynchronous subscriptions that hold up to %s each", humanize.IBytes(pendingLimit)),
		},
		Shortfalls: []string{"core NATS confirms no send and takes no acknowledgement; a backlog waits in the subscriber's memory"},
	}
	if b.queueGroup() != "" {
		info.Settings = append(info.Settings, "consumers share a queue group")
	}
	if b.spec.Keyed {
		info.Settings = append(info.Settings, "a key is the header "+keyHeader+", which routes nothing")
	}
	if b.spec.AwaitConfirm {
		info.Settings = append(info.Settings, "a round trip (Flush) after each message stands in for its confirm")
	}
	if b.spec.Durability != driver.Transient {
		info.Shortfalls = append(info.Shortfalls, "core NATS stores nothing, though the scenario asks for "+b.spec.Durability.String()+" messages")
	}
	return info
}

// queueGroup is empty where a plain subscription, which is cheaper, will do.
func (b *broker) queueGroup() string {
	if b.spec.Group != "" {
		return b.spec.Group
	}
	if b.spec.Topic || b.spec.Consumers < 2 {
		return ""
	}
	return "load"
}

func (b *broker) Backlog(context.Context) (int64, bool) { return 0, false }

func (b *broker) Spilled(context.Context) (int64, bool) { return 0, false }

func (b *broker) Close() error {
	b.close()
	return nil
}

func (b *broker) Producer(ctx context.Context, _ func(total, failed uint64)) (driver.Producer, error) {
	conn, err := b.connect(ctx, b.spec.Address)
	if err != nil {
		return nil, err
	}
	return &producer{conn: conn, subjects: b.spec.Destinations, await: b.spec.AwaitConfirm, message: nats.NewMsg("")}, nil
}

type producer struct {
	conn     *nats.Conn
	subjects []string
	await    bool
	message  *nats.Msg
}

func (p *producer) Send(ctx context.Context, batch *driver.Batch) (_ int, err error) {
	p.message.Subject = p.subjects[batch.Destination]
	for i, body := range batch.Bodies {
		if batch.Keys == nil && batch.Headers == nil {
			err = p.conn.Publish(p.message.Subject, body)
		} else {
			m := batch.Message(i)
			fill(p.message, body, m.Key, m.Headers)
			err = p.conn.PublishMsg(p.message)
		}
		if err != nil {
			return i, err
		}
		if p.await {
			if err := p.Flush(ctx); err != nil {
				return i + 1, err
			}
		}
	}
	return len(batch.Bodies), nil
}

// Flush also reports what the server has said meanwhile, such as that a subject is forbidden.
func (p *producer) Flush(context.Context) error {
	if err := p.conn.FlushTimeout(flushTimeout); err != nil {
		return err
	}
	return p.conn.LastError()
}

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	conn, err := b.connect(ctx, b.spec.Address)
	if err != nil {
		return nil, err
	}
	var parts []driver.Consumer
	for _, subject := range b.spec.Destinations {
		c, err := subscribe(conn, subject, b.queueGroup())
		if err != nil {
			return nil, err
		}
		parts = append(parts, c)
	}
	if err := conn.Flush(); err != nil {
		return nil, err
	}
	return driver.Merge(parts), conn.LastError()
}

func subscribe(conn *nats.Conn, subject, group string) (_ *consumer, err error) {
	c := &consumer{conn: conn, handler: make(chan func([]byte), 1), ended: make(chan struct{})}
	var handle func([]byte)
	c.sub, err = conn.QueueSubscribe(subject, group, func(m *nats.Msg) {
		if handle == nil {
			handle = <-c.handler
		}
		handle(m.Data)
	})
	if err != nil {
		return nil, err
	}
	c.sub.SetClosedHandler(func(string) { close(c.ended) })
	return c, c.sub.SetPendingLimits(-1, pendingLimit)
}

type consumer struct {
	conn    *nats.Conn
	sub     *nats.Subscription
	handler chan func([]byte) // from Listen to the subscription, which starts before it
	ended   chan struct{}     // closed after the last call of the handler
}

func (c *consumer) Listen(ctx context.Context, handle func([]byte)) error {
	c.handler <- handle
	defer context.AfterFunc(ctx, c.conn.Close)()
	<-c.ended
	if err := c.conn.LastError(); err != nil {
		return fmt.Errorf("%w: %w", nats.ErrConnectionClosed, err)
	}
	return nats.ErrConnectionClosed
}

func (c *consumer) Buffered() int {
	pending, _, _ := c.sub.Pending() // negative once closed
	return max(pending-1, 0)         // it counts the message being handled
}
