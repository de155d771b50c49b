// Package spillway drives Spillway through its public client: a running broker,
// one in a child process, or one embedded in the generator.
package spillway

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// closeTimeout is how long Close waits for the broker to take the last
// acknowledgements, and again for it to remove the destinations. After it, the
// connections finish closing in the background.
const closeTimeout = 2 * time.Second

// Open reaches a running broker at the address's hosts, or else at its socket.
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	options := []client.ConnectionOption{client.Login(spec.Address.User, spec.Address.Password)}
	if spec.Address.TLS != nil {
		options = append(options, client.TLS(spec.Address.TLS))
	}
	url := "unix://" + spec.Address.Path
	if len(spec.Address.Hosts) > 0 {
		url = "spillway://" + strings.Join(spec.Address.Hosts, ",")
	}
	return open(ctx, spec, site{dial: dialer(url, options...)})
}

// site is where a broker runs.
type site struct {
	dial func(context.Context) (*client.Connection, error)
	stop func() error // nil for a broker that is not the driver's own
	info driver.Info  // what there is to say about the site
}

func dialer(url string, options ...client.ConnectionOption) func(context.Context) (*client.Connection, error) {
	options = append(options, client.ReconnectFor(0)) // a lost connection must show in the result
	return func(ctx context.Context) (*client.Connection, error) {
		return client.Dial(ctx, url, options...)
	}
}

type broker struct {
	site
	spec         driver.Spec
	destinations []client.Destination
	made         []client.Destination // those that Close removes
	control      *client.Connection
	before       client.Stats
	prefetch     int

	mu        sync.Mutex
	conns     []*client.Connection
	consumers int
	closed    bool
}

// open takes over the site, and stops it on failure.
func open(ctx context.Context, spec driver.Spec, s site) (driver.Broker, error) {
	b := &broker{site: s, spec: spec}
	if err := b.prepare(ctx); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *broker) prepare(ctx context.Context) (err error) {
	spec := &b.spec
	if err := spec.Address.CheckOptions("prefetch"); err != nil {
		return err
	}
	if b.prefetch, err = spec.Address.Count("prefetch", 0); err != nil {
		return err
	}
	if spec.Exchange != "" {
		return errors.New("a Spillway broker has no exchanges: name a queue or a topic")
	}
	if b.control, err = b.dial(ctx); err != nil {
		return err
	}
	if b.before, err = b.control.Stats(ctx); err != nil {
		return err
	}
	if spec.Size > int64(b.control.MaxBodySize()) {
		return fmt.Errorf("a body of %d bytes is over the broker's limit of %d, which is at most half of its memory limit", spec.Size, b.control.MaxBodySize())
	}
	return b.prepareDestinations(ctx)
}

func (b *broker) Info() driver.Info {
	info := driver.Info{
		Confirms: true,
		PID:      b.info.PID,
		Version:  fmt.Sprintf("Spillway %s with a memory limit of %s", b.before.Version, humanize.IBytes(uint64(b.before.MemoryLimit))),
	}
	send, confirm, prefetch := "SendAsync", "confirmed after fdatasync", "the default prefetch"
	if b.spec.AwaitConfirm {
		send = "Send"
	}
	switch {
	case b.spec.Durability == driver.Transient:
		confirm = "confirmed from memory"
	case b.before.InMemory:
		confirm = "confirmed from memory"
		info.Shortfalls = append(info.Shortfalls, "the broker runs in memory, so it stores nothing")
	case b.spec.Topic && (b.spec.Existing || b.spec.Consumers == 0):
		info.Shortfalls = append(info.Shortfalls, "a topic's messages are stored only if it has a durable subscription, and the run makes none")
	case b.spec.Durability == driver.Stored:
		info.Shortfalls = append(info.Shortfalls, "gives more than asked: Spillway syncs every stored message before its confirm")
	}
	if b.prefetch > 0 {
		prefetch = fmt.Sprint("a prefetch of ", b.prefetch)
	}
	info.Settings = []string{
		fmt.Sprintf("%s on a connection per producer, %s", send, confirm),
		fmt.Sprintf("Listen with Borrow and %s on a connection per consumer, every message acknowledged", prefetch),
	}
	if b.durable() {
		info.Settings = append(info.Settings, "a durable subscription per consumer")
	}
	if b.spec.Keyed {
		info.Settings = append(info.Settings, "a key is a message group, which stays with one consumer")
	}
	info.Settings = append(info.Settings, b.info.Settings...)
	info.Shortfalls = append(info.Shortfalls, b.info.Shortfalls...)
	return info
}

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

func (b *broker) Close() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	closeAll(closeTimeout, b.conns...)
	if b.control != nil {
		if b.stop == nil {
			err = b.removeDestinations()
		}
		closeAll(closeTimeout/4, b.control)
	}
	if b.stop != nil {
		return b.stop()
	}
	return err
}

func closeAll(patience time.Duration, conns ...*client.Connection) {
	closed := make(chan struct{}, len(conns))
	for _, conn := range conns {
		go func() {
			conn.Close() // what it left unconfirmed is in the run's counts
			closed <- struct{}{}
		}()
	}
	waiting, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for range conns {
		select {
		case <-closed:
		case <-waiting.Done():
		}
	}
}

func (b *broker) Consumer(ctx context.Context) (driver.Consumer, error) {
	conn, err := b.connect(ctx)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	number := b.consumers
	b.consumers++
	b.mu.Unlock()

	var parts []driver.Consumer
	for _, from := range b.destinations {
		options := []client.ConsumerOption{client.Borrow()}
		if b.prefetch > 0 {
			options = append(options, client.Prefetch(b.prefetch))
		}
		if b.durable() {
			options = append(options, client.Durable(subscription(from, number)))
		}
		c, err := conn.Session().Consumer(ctx, from, options...)
		if err != nil {
			return nil, err
		}
		parts = append(parts, consumer{c})
	}
	return driver.Merge(parts), nil
}

type consumer struct{ *client.Consumer }

func (c consumer) Listen(ctx context.Context, handle func([]byte)) error {
	return c.Consumer.Listen(ctx, func(m *client.Message) error {
		handle(m.Body)
		return nil
	})
}
