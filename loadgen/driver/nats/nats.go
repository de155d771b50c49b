// Package nats drives core NATS, which has no confirms, acknowledgements or storage.
package nats

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const (
	// writeBuffer lets a busy producer make fewer system calls than the default
	// 32 KiB. An idle one still writes at once.
	writeBuffer = 256 << 10

	// pendingLimit is how much backlog a subscriber's client holds before it
	// drops messages. The default of 64 MiB would lose part of a flash sale.
	pendingLimit = 1 << 30

	// flushTimeout only satisfies the client, which insists on one. The
	// generator decides when a broker has stalled.
	flushTimeout = 24 * time.Hour
)

// Dial returns an Opener for the server at a nats:// URL.
func Dial(url string) driver.Opener {
	return func(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
		b := &broker{url: url, spec: spec}
		conn, err := b.connect(ctx)
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		b.version = "NATS " + conn.ConnectedServerVersion()
		return b, nil
	}
}

type broker struct {
	url     string
	spec    driver.Spec
	version string

	mu      sync.Mutex
	sockets []net.Conn
	conns   []*nats.Conn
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
	if b.spec.AwaitConfirm {
		info.Settings = append(info.Settings, "a round trip (Flush) after each message stands in for its confirm")
	}
	if b.spec.Durability != driver.Transient {
		info.Shortfalls = append(info.Shortfalls, "core NATS stores nothing, though the scenario asks for persistent messages")
	}
	return info
}

// queueGroup is empty where a plain subscription, which is cheaper, will do.
func (b *broker) queueGroup() string {
	if b.spec.Topic || b.spec.Consumers < 2 {
		return ""
	}
	return "load"
}

func (b *broker) Backlog(context.Context) (int64, bool) { return 0, false }

func (b *broker) Spilled(context.Context) (int64, bool) { return 0, false }

type dialFunc func(network, address string) (net.Conn, error)

func (f dialFunc) Dial(network, address string) (net.Conn, error) { return f(network, address) }

func (b *broker) connect(ctx context.Context) (*nats.Conn, error) {
	dial := func(network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.sockets = append(b.sockets, socket)
		}
		return socket, err
	}
	conn, err := nats.Connect(b.url,
		nats.SetCustomDialer(dialFunc(dial)),
		nats.NoReconnect(),
		nats.IgnoreDiscoveredServers(),
		nats.WriteBufferSize(writeBuffer),
		nats.SkipSubjectValidation(),
		// The default prints to stderr. Dropped messages show in the audit.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conns = append(b.conns, conn)
	return conn, nil
}

func (b *broker) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Sockets go first: a Publish blocked on one holds the lock that Conn.Close needs.
	for _, socket := range b.sockets {
		socket.Close()
	}
	for _, conn := range b.conns {
		conn.Close()
	}
	return nil
}

func (b *broker) Producer(ctx context.Context, _ func(total, failed uint64)) (driver.Producer, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &producer{conn: conn, subject: b.spec.Destinations[0], await: b.spec.AwaitConfirm}, nil
}

type producer struct {
	conn    *nats.Conn
	subject string
	await   bool
}

func (p *producer) Send(ctx context.Context, batch *driver.Batch) (int, error) {
	bodies := batch.Bodies
	for i, body := range bodies {
		if err := p.conn.Publish(p.subject, body); err != nil {
			return i, err
		}
		if p.await {
			if err := p.Flush(ctx); err != nil {
				return i + 1, err
			}
		}
	}
	return len(bodies), nil
}

func (p *producer) Flush(context.Context) error { return p.conn.FlushTimeout(flushTimeout) }

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	c := &consumer{conn: conn, handler: make(chan func([]byte), 1), ended: make(chan struct{})}
	var handle func([]byte)
	c.sub, err = conn.QueueSubscribe(b.spec.Destinations[0], b.queueGroup(), func(m *nats.Msg) {
		if handle == nil {
			handle = <-c.handler
		}
		handle(m.Data)
	})
	if err != nil {
		return nil, err
	}
	c.sub.SetClosedHandler(func(string) { close(c.ended) })
	if err := c.sub.SetPendingLimits(-1, pendingLimit); err != nil {
		return nil, err
	}
	return c, conn.Flush()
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
