//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

const (
	featureBodySize = 100
	transactionSize = 100
	streamLength    = 200_000
	shortDelay      = 5 * time.Millisecond
)

// feature is one way to use a destination. Its zero value is a plain queue.
type feature struct {
	name       string
	to         []client.Destination // sent to in turn
	from       client.Destination
	shape      func(m *client.Message, n int)
	consumers  int
	options    []client.ConsumerOption
	transacted bool // each consumer has a session that sends, too
	delayed    bool
	bounded    bool
	browse     bool
}

func features() []feature {
	var properties [64]codec.Properties
	var groups [1000]string
	for i := range properties {
		properties[i] = codec.PropertiesOf(map[string]any{"region": []string{"eu", "us"}[i%2], "cents": 100 * i, "gift": i%3 == 0})
	}
	for i := range groups {
		groups[i] = fmt.Sprint("buyer-", i)
	}
	topic := client.Topic("events")
	return []feature{
		{name: "plain"},
		{
			name:    "selector",
			shape:   func(m *client.Message, n int) { m.Properties = properties[n%len(properties)] },
			options: []client.ConsumerOption{client.Selector("region IN ('eu', 'us') AND cents < 10000")},
		},
		{name: "priorities", shape: func(m *client.Message, n int) { m.Priority = client.PriorityOf(n * 7 % 10) }},
		{name: "groups", consumers: 4, shape: func(m *client.Message, n int) { m.Group = groups[n%len(groups)] }},
		{name: "transactions-1", transacted: true},
		{name: "transactions-16", transacted: true, consumers: 16},
		{name: "expiry", shape: func(m *client.Message, _ int) { m.Expiry = time.Now().Add(time.Hour) }},
		{name: "delay", delayed: true, shape: func(m *client.Message, _ int) { m.DeliveryTime = time.Now().Add(shortDelay) }},
		{name: "dedup", shape: func(m *client.Message, n int) { m.DedupKey = strconv.Itoa(n) }},
		{name: "durable", to: []client.Destination{topic}, from: topic, options: []client.ConsumerOption{client.SharedDurable("audit")}},
		{name: "wildcard", to: []client.Destination{client.Queue("orders.eu"), client.Queue("orders.us")}, from: client.Queue("orders.*")},
		{name: "max-length", bounded: true},
		{name: "browse", browse: true},
	}
}

// BenchmarkFeatures measures each feature through the client, on a new broker
// for each figure. A backlog's msg/s is that of its drain, from opening the
// consumers until their acknowledgements are final.
func BenchmarkFeatures(b *testing.B) {
	for _, f := range features() {
		for _, mode := range []string{"persistent", "non-persistent"} {
			run := func(load string, maxLength int, measure func(*trial)) {
				b.Run(f.name+"/"+mode+"/"+load, func(b *testing.B) {
					var total tally
					for b.Loop() {
						t := newTrial(b, f, maxLength)
						t.nonPersistent, t.tally = mode != "persistent", &total
						measure(t)
						t.kill()
					}
					total.report(b)
				})
			}
			run("backlog-1k", 1000, func(t *trial) { t.shallow(1000) })
			run("backlog-1M", 1_000_000, func(t *trial) { t.deep(1_000_000) })
			if !f.browse {
				run("stream", 10_000, (*trial).stream)
			}
		}
	}
}

type tally struct {
	received, filled    int
	took, fillTook, cpu time.Duration
}

func (t tally) report(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(t.received)/t.took.Seconds(), "msg/s")
	if t.cpu > 0 {
		b.ReportMetric(float64(t.cpu)/float64(t.received), "broker-ns/msg")
	}
	if t.filled > 0 {
		b.ReportMetric(float64(t.filled)/t.fillTook.Seconds(), "fill-msg/s")
	}
}

type trial struct {
	*broker
	*tally
	feature
	nonPersistent      bool
	sending, receiving *client.Connection
	sent               int
}

func newTrial(b *testing.B, f feature, maxLength int) *trial {
	if f.to == nil {
		f.from = client.Queue("orders")
		f.to = []client.Destination{f.from}
	}
	f.consumers = max(f.consumers, 1)
	var flags []string
	if f.bounded {
		flags = []string{"--config", policyFile(b, f.from, fmt.Sprint("max_length: ", maxLength))}
	}
	t := &trial{broker: serve(b, flags...), feature: f}
	t.sending, t.receiving = t.connect(), t.connect()
	// This creates a durable subscription before anything is sent.
	must(b, t.consumer(t.receiving.Session(), f.from, f.options...).Close())
	return t
}

// shallow fills and drains again and again, since one round is too short to time.
func (t *trial) shallow(depth int) {
	for start := time.Now(); time.Since(start) < 100*time.Millisecond; {
		t.fillTo(depth)
		t.timed(func() (int, error) { return t.receive(t.ctx, depth) })
		if t.browse {
			_, err := t.sending.Purge(t.ctx, t.from)
			must(t, err)
		}
	}
}

// deep drains for at most half a second, so that a slow feature cannot hold up the rest.
func (t *trial) deep(depth int) {
	t.fillTo(depth)
	ctx, cancel := context.WithTimeout(t.ctx, sized(500*time.Millisecond, time.Minute))
	defer cancel()
	before := t.broker.cpu()
	t.timed(func() (int, error) {
		n, err := t.receive(ctx, depth)
		if n > 0 && errors.Is(err, context.DeadlineExceeded) {
			err = nil
		}
		return n, err
	})
	t.tally.cpu += t.broker.cpu() - before
}

func (t *trial) stream() {
	count, senders := sized(streamLength, 10*streamLength), 1
	if t.transacted {
		senders = t.consumers
	}
	before := t.broker.cpu()
	t.timed(func() (int, error) {
		group, ctx := errgroup.WithContext(t.ctx)
		for range senders {
			group.Go(func() error { return t.send(ctx, 0, count/senders, t.transacted) })
		}
		group.Go(func() error {
			_, err := t.receive(ctx, count)
			return err
		})
		return count, group.Wait()
	})
	t.tally.cpu += t.broker.cpu() - before
}

func (t *trial) timed(f func() (received int, err error)) {
	start := time.Now()
	n, err := f()
	t.took, t.received = t.took+time.Since(start), t.received+n
	must(t, err)
}

func (t *trial) fillTo(depth int) {
	start := time.Now()
	must(t, t.send(t.ctx, t.sent, depth, false))
	t.fillTook, t.filled, t.sent = t.fillTook+time.Since(start), t.filled+depth, t.sent+depth
	if t.delayed {
		time.Sleep(shortDelay)
	}
}

func sessionOf(conn *client.Connection, transacted bool) *client.Session {
	if transacted {
		return conn.Session(client.Transacted())
	}
	return conn.Session()
}

func (t *trial) send(ctx context.Context, first, count int, transacted bool) (err error) {
	session, producers := sessionOf(t.sending, transacted), make([]*client.Producer, len(t.to))
	defer func() { err = errors.Join(err, session.Close()) }()
	for i, to := range t.to {
		if producers[i], err = session.Producer(ctx, to); err != nil {
			return err
		}
	}
	m := numbered(&client.Message{NonPersistent: t.nonPersistent}, 0, featureBodySize)
	for n := 1; n <= count && err == nil; n++ {
		if t.shape != nil {
			t.shape(m, first+n)
		}
		err = producers[n%len(producers)].SendAsync(ctx, m)
		if transacted && err == nil && (n%transactionSize == 0 || n == count) {
			err = session.Commit(ctx)
		}
	}
	return err
}

// receive takes count messages, or as many as it can before ctx ends.
func (t *trial) receive(ctx context.Context, count int) (int, error) {
	if t.browse {
		return t.look(ctx, count)
	}
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	sessions, consumers := make([]*client.Session, t.consumers), make([]*client.Consumer, t.consumers)
	for i := range sessions {
		var err error
		sessions[i] = sessionOf(t.receiving, t.transacted)
		if consumers[i], err = sessions[i].Consumer(t.ctx, t.from, append([]client.ConsumerOption{client.Borrow()}, t.options...)...); err != nil {
			return 0, err
		}
	}
	var received atomic.Int64
	took := func() {
		if received.Add(1) == int64(count) {
			finish(nil)
		}
	}
	err := inParallel(t.consumers, t.consumers, func(i int) error {
		if t.transacted {
			finish(t.receiveInTransactions(ctx, sessions[i], consumers[i], took))
			return errors.Join(sessions[i].Commit(t.ctx), sessions[i].Close())
		}
		finish(consumers[i].Listen(ctx, func(*client.Message) error {
			took()
			return nil
		}))
		return sessions[i].Close()
	})
	n := int(received.Load())
	if err == nil && n != count {
		err = fmt.Errorf("after %d of %d messages: %w", n, count, context.Cause(ctx))
	}
	return n, err
}

func (t *trial) receiveInTransactions(ctx context.Context, s *client.Session, c *client.Consumer, took func()) error {
	for ctx.Err() == nil {
		for range transactionSize {
			if _, err := c.Receive(ctx); err != nil {
				return err
			}
			took()
		}
		if err := s.Commit(t.ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t *trial) look(ctx context.Context, count int) (n int, err error) {
	for _, err := range t.receiving.Browse(ctx, t.from, client.Borrow()) {
		if err != nil {
			return n, err
		}
		n++
	}
	if n != count {
		err = fmt.Errorf("browsed %d messages of %d", n, count)
	}
	return n, err
}
