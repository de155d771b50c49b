package nats

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

func (b *jetStream) Consumer(ctx context.Context) (driver.Consumer, error) {
	group := b.groups[int(b.joined.Add(1)-1)%len(b.groups)]
	first, err := b.js.Consumer(ctx, b.streams[0].Name, group)
	if err != nil {
		return nil, err
	}
	conn, err := b.connectToLeader(ctx, b.spec.Address, first.CachedInfo().Cluster)
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	var parts []driver.Consumer
	for _, stream := range b.streams {
		c, err := js.Consumer(ctx, stream.Name, group)
		if err != nil {
			return nil, err
		}
		parts = append(parts, &puller{conn, c, b.prefetch})
	}
	return driver.Merge(parts), nil
}

// With AckAll, a consumer acknowledges after this many messages or this long.
const ackEvery, ackDelay = 1000, 20 * time.Millisecond

type puller struct {
	conn     *nats.Conn
	consumer jetstream.Consumer
	prefetch int
}

func (p *puller) Buffered() int { return 0 }

func (p *puller) Listen(ctx context.Context, handle func([]byte)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	config := p.consumer.CachedInfo().Config
	every := ackEvery
	if config.MaxAckPending > 0 {
		every = min(every, max(config.MaxAckPending/2, 1))
	}
	var (
		handling sync.Mutex
		handled  int
		unacked  atomic.Pointer[jetstream.Msg] // the latest
	)
	ack := func(m jetstream.Msg) {
		if err := m.Ack(); err != nil {
			fail(err)
		}
	}
	ackLatest := func() {
		if m := unacked.Swap(nil); m != nil {
			ack(*m)
		}
	}
	consuming, err := p.consumer.Consume(func(m jetstream.Msg) {
		handling.Lock()
		defer handling.Unlock()
		if ctx.Err() != nil {
			return
		}
		switch handle(m.Data()); config.AckPolicy {
		case jetstream.AckExplicitPolicy:
			ack(m)
		case jetstream.AckAllPolicy:
			unacked.Store(&m)
			if handled++; handled%every == 0 {
				ackLatest()
			}
		}
	}, jetstream.PullMaxMessages(p.prefetch), jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
		if !errors.Is(err, jetstream.ErrNoHeartbeat) { // which a stopped handler causes
			fail(err)
		}
	}))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	for tick := time.Tick(ackDelay); ctx.Err() == nil; {
		select {
		case <-tick:
		case <-ctx.Done():
		}
		if ackLatest(); p.conn.IsClosed() {
			fail(nats.ErrConnectionClosed)
		}
	}
	handling.Lock() // no call of handle outlasts this
	defer handling.Unlock()
	return context.Cause(ctx)
}
