// Package spillway drives Spillway through its public client: a running broker,
// one in a child process, or one embedded in the generator.
package spillway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// closeTimeout is how long Close waits for the broker to take the last
// acknowledgements. After it, the connections finish closing in the background.
const closeTimeout = 2 * time.Second

// Dial returns an Opener for the broker at a spillway:// or unix:// URL.
func Dial(url string) driver.Opener {
	return func(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
		return open(ctx, spec, site{dial: dialer(url)})
	}
}

// site is where a broker runs.
type site struct {
	dial func(context.Context) (*client.Connection, error)
	stop func() error // nil for a broker that is not the driver's own
	info driver.Info  // what there is to say about the site
}

func dialer(url string) func(context.Context) (*client.Connection, error) {
	return func(ctx context.Context) (*client.Connection, error) {
		return client.Dial(ctx, url, client.ReconnectFor(0)) // a lost connection must show in the result
	}
}

type broker struct {
	site
	spec        driver.Spec
	destination client.Destination
	control     *client.Connection
	before      client.Stats
	prefetch    int

	mu     sync.Mutex
	conns  []*client.Connection
	closed bool
}

// open takes over the site, and stops it on failure.
func open(ctx context.Context, spec driver.Spec, s site) (_ driver.Broker, err error) {
	b := &broker{site: s, spec: spec, destination: client.Queue(spec.Destinations[0])}
	if spec.Topic {
		b.destination = client.Topic(spec.Destinations[0])
	}
	if b.control, err = b.connect(ctx); err == nil {
		b.before, err = b.control.Stats(ctx)
	}
	if err == nil && spec.Size > int64(b.control.MaxBodySize()) {
		err = fmt.Errorf("a body of %d bytes is over the broker's limit of %d, which is at most half of its memory limit", spec.Size, b.control.MaxBodySize())
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *broker) Info() driver.Info {
	info := b.info
	info.Confirms = true
	info.Version = fmt.Sprintf("Spillway %s with a memory limit of %s", b.before.Version, humanize.IBytes(uint64(b.before.MemoryLimit)))

	send, confirm, prefetch := "SendAsync", "confirmed after fdatasync", "the default prefetch"
	if b.spec.AwaitConfirm {
		send = "Send"
	}
	switch {
	case b.spec.Durability == driver.Transient:
		confirm = "confirmed from memory"
	case b.spec.Topic:
		confirm = "persistent but not journalled, as no subscriber of the topic outlives a restart"
		info.Shortfalls = append([]string{"nothing is synced to disk, since the subscribers are not durable"}, b.info.Shortfalls...)
	}
	if b.prefetch > 0 {
		prefetch = fmt.Sprint("a prefetch of ", b.prefetch)
	}
	info.Settings = append([]string{
		fmt.Sprintf("%s on a connection per producer, %s", send, confirm),
		fmt.Sprintf("Listen with Borrow and %s on a connection per consumer, every message acknowledged", prefetch),
	}, b.info.Settings...)
	return info
}

func (b *broker) Backlog(context.Context) (int64, bool) { return 0, false }

func (b *broker) Spilled(ctx context.Context) (int64, bool) {
	stats, err := b.control.Stats(ctx)
	return stats.SpilledBytes - b.before.SpilledBytes, err == nil
}

func (b *broker) connect(ctx context.Context) (*client.Connection, error) {
	conn, err := b.dial(ctx)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errors.Join(client.ErrClosed, conn.Close())
	}
	b.conns = append(b.conns, conn)
	return conn, nil
}

func (b *broker) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	closed := make(chan struct{}, len(b.conns))
	for _, conn := range b.conns {
		go func() {
			conn.Close() // what it left unconfirmed is in the run's counts
			closed <- struct{}{}
		}()
	}
	waiting, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for range b.conns {
		select {
		case <-closed:
		case <-waiting.Done():
		}
	}
	if b.stop == nil {
		return nil
	}
	return b.stop()
}

func (b *broker) Producer(ctx context.Context, confirmed func(total, failed uint64)) (driver.Producer, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	p := &producer{await: b.spec.AwaitConfirm, message: client.Message{NonPersistent: b.spec.Durability == driver.Transient}}
	p.Producer, err = conn.Session().Producer(ctx, b.destination, client.OnConfirm(func(total uint64) { confirmed(total, 0) }))
	return p, err
}

type producer struct {
	*client.Producer
	await   bool
	message client.Message
}

func (p *producer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	bodies := batch.Bodies
	for i, body := range bodies {
		p.message.Body = body
		if !p.await {
			if err := p.SendAsync(ctx, &p.message); err != nil {
				return i, err
			}
		} else if err := p.Producer.Send(ctx, &p.message); errors.Is(err, client.ErrUnconfirmed) {
			return i + 1, err
		} else if err != nil {
			return i, err
		}
	}
	return len(bodies), nil
}

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	options := []client.ConsumerOption{client.Borrow()}
	if b.prefetch > 0 {
		options = append(options, client.Prefetch(b.prefetch))
	}
	c, err := conn.Session().Consumer(ctx, b.destination, options...)
	return consumer{c}, err
}

type consumer struct{ *client.Consumer }

func (c consumer) Listen(ctx context.Context, handle func([]byte)) error {
	return c.Consumer.Listen(ctx, func(m *client.Message) error {
		handle(m.Body)
		return nil
	})
}
