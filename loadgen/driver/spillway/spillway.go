// Package spillway drives Spillway through its public client: a running broker,
// one in a child process, or one embedded in the generator.
package spillway

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/internal/route"
	"github.com/spillway-mq/spillway/loadgen/driver"
)

// closeTimeout is how long Close waits for the broker to take the last
// acknowledgements, and again for it to remove the destinations. After it, the
// connections finish closing in the background.
const closeTimeout = 2 * time.Second

// Open reaches several masters if the address has them, or else a running broker
// or cluster at its hosts, or else at its socket.
func Open(ctx context.Context, spec driver.Spec) (driver.Broker, error) {
	if spec.Address.Masters != nil {
		return openMasters(ctx, spec)
	}
	return open(ctx, spec, remote(spec.Address, spec.Address.Hosts))
}

// site is where a broker runs.
type site struct {
	name string // among several masters
	dial func(context.Context, ...client.ConnectionOption) (*client.Connection, error)
	stop func() error // nil for a broker that is not the driver's own
	info driver.Info  // what there is to say about the site
}

func remote(address driver.Address, hosts []string) site {
	options := []client.ConnectionOption{client.Login(address.User, address.Password)}
	if address.TLS != nil {
		options = append(options, client.TLS(address.TLS))
	}
	url := "unix://" + address.Path
	if len(hosts) > 0 {
		url = "spillway://" + strings.Join(hosts, ",")
	}
	return site{name: route.Name(hosts), dial: dialer(url, options...)}
}

func dialer(url string, options ...client.ConnectionOption) func(context.Context, ...client.ConnectionOption) (*client.Connection, error) {
	return func(ctx context.Context, more ...client.ConnectionOption) (*client.Connection, error) {
		return client.Dial(ctx, url, slices.Concat(options, more)...)
	}
}

type broker struct {
	site
	spec         driver.Spec
	destinations []client.Destination
	made         []client.Destination // those that Close removes
	control      *client.Connection
	before       client.Stats
	cluster      client.ClusterStatus // with no members for a single node
	prefetch     int
	reconnect    time.Duration // 0 unless asked for, so that a lost connection shows in the result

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
	if err := spec.Address.CheckOptions("prefetch", "reconnect"); err != nil {
		return err
	}
	if b.prefetch, err = spec.Address.Count("prefetch", 0); err != nil {
		return err
	}
	if text, given := spec.Address.Options["reconnect"]; given {
		if b.reconnect, err = time.ParseDuration(text); err != nil || b.reconnect <= 0 {
			return errors.New("the target parameter reconnect must be a time above zero, such as 30s")
		}
	}
	if spec.Exchange != "" {
		return errors.New("a Spillway broker has no exchanges: name a queue or a topic")
	}
	if b.control, err = b.dial(ctx, client.ReconnectFor(b.reconnect)); err != nil {
		return err
	}
	if b.before, err = b.control.Stats(ctx); err != nil {
		return err
	}
	if b.cluster, err = b.control.Cluster(ctx); err != nil && !errors.Is(err, client.ErrNotFound) {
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
	case b.spec.Durability == driver.Stored && !b.cluster.Async:
		info.Shortfalls = append(info.Shortfalls, "gives more than asked: Spillway syncs every stored message before its confirm")
	}
	if b.prefetch > 0 {
		prefetch = fmt.Sprint("a prefetch of ", b.prefetch)
	}
	info.Settings = []string{
		fmt.Sprintf("%s on a connection per producer, %s", send, confirm),
		fmt.Sprintf("Listen with Borrow and %s on a connection per consumer, every message acknowledged", prefetch),
	}
	b.describeCluster(&info)
	if b.reconnect > 0 {
		info.Settings = append(info.Settings, fmt.Sprintf("a lost connection is tried again for %v, and what comes again then counts as duplicated", b.reconnect))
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

func (b *broker) describeCluster(info *driver.Info) {
	nodes := len(b.cluster.Members)
	if nodes == 0 {
		return
	}
	mode, meaning := "synchronous", "a stored message is synced on a majority before its confirm"
	if b.cluster.Async {
		mode, meaning = "asynchronous", "a stored message is synced on the leader alone before its confirm"
	}
	if b.spec.Durability == driver.Transient {
		meaning = "transient messages stay on the leader"
	} else if b.cluster.Async {
		info.Shortfalls = append(info.Shortfalls, `asynchronous replication is less than "synced on a majority": a failover can lose confirmed messages`)
	}
	info.Settings = append(info.Settings, fmt.Sprintf("a %d-node cluster with %s replication: %s", nodes, mode, meaning))
}

func (b *broker) Spilled(ctx context.Context) (int64, bool) {
	stats, err := b.control.Stats(ctx)
	return stats.SpilledBytes - b.before.SpilledBytes, err == nil
}

func (b *broker) connect(ctx context.Context) (*client.Connection, error) {
	conn, err := b.dial(ctx, client.ReconnectFor(b.reconnect))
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
