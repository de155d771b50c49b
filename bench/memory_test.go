//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
)

// withinMemoryLimit runs a load, which gets the limit to size itself by, and
// then checks the broker's peak.
func withinMemoryLimit(t *testing.T, flags []string, load func(b *broker, limit size)) {
	shareMachine(t)
	limit := sized(16*MiB, 128*MiB)
	b := serve(t, append(flags, "--memory-limit", limit.String())...)
	load(b, limit)
	atMost(t, "peak RSS", b.peakRSS(), limit+b.overhead())
}

func TestMemoryLimitHoldsWithUnacknowledgedMessages(t *testing.T) {
	withinMemoryLimit(t, nil, func(b *broker, limit size) {
		tr := kibibytes("orders", sized[size](5, 16)*limit)
		conn := b.connect()
		hoarder := b.consumer(conn.Session(client.ClientAck()), tr.dest)
		b.relay(tr, hoarder)
		b.expectBacklog(tr.count)
		must(t, conn.Close())
		b.drain(tr, 1)
	})
}

func TestMemoryLimitHoldsWithTinyBatches(t *testing.T) {
	shareMachine(t)
	for _, nonPersistent := range []bool{false, true} {
		t.Run(fmt.Sprint("persistent=", !nonPersistent), func(t *testing.T) {
			withinMemoryLimit(t, nil, func(b *broker, _ size) {
				tr := traffic{dest: client.Queue("orders"), count: sized(100_000, 3_000_000), bodySize: 16, senders: 256, nonPersistent: nonPersistent}
				b.fill(tr)
				conn := b.connect()
				must(t, tr.receive(b.ctx, b.consumer(conn.Session(client.ClientAck()), tr.dest)))
				must(t, conn.Close())
				b.drain(tr, 1)
			})
		})
	}
}

func TestMemoryLimitHoldsWithManyBackloggedQueues(t *testing.T) {
	withinMemoryLimit(t, nil, func(b *broker, limit size) {
		queues, session := sized(500, 5000), b.connect().Session()
		of := func(i int) traffic { return kibibytes(fmt.Sprint("queue", i), sized[size](4, 8)*limit/size(queues)) }
		must(t, inParallel(queues, queues, func(i int) error { return of(i).send(b.ctx, session) }))
		b.expectBacklog(queues * of(0).count)
		must(t, inParallel(queues, queues, func(i int) error { return of(i).consume(b.ctx, session) }))
		b.expectBacklog(0)
	})
}

func TestStalledSubscriberSpillsAndIsThenDropped(t *testing.T) {
	behind := sized(64*MiB, GiB)
	withinMemoryLimit(t, []string{"--subscriber-limit", behind.String()}, func(b *broker, _ size) {
		tr := traffic{dest: client.Topic("prices"), count: int(behind / KiB * 3 / 4), bodySize: KiB}
		healthy := b.consumer(b.connect().Session(), tr.dest)
		t.Log("with nobody stalled:", tr.rate(b.relay(tr, healthy)))

		stalled, spilled := b.consumer(b.connect().Session(), tr.dest), b.stats().SpilledBytes
		t.Log("while a subscriber spills:", tr.rate(b.relay(tr, healthy)))
		if spilled = b.stats().SpilledBytes - spilled; size(spilled) < tr.bytes()/2 {
			t.Errorf("only %v of %v was spilled", size(spilled), tr.bytes())
		}
		must(t, tr.receive(b.ctx, stalled))

		b.relay(tr, healthy)
		t.Log("while it is dropped:", tr.rate(b.relay(tr, healthy)))
		err := stalled.Listen(b.ctx, func(*client.Message) error { return nil })
		if !errors.Is(err, client.ErrSlowConsumer) || !strings.Contains(err.Error(), "prices") {
			t.Fatalf("the stalled subscriber ended with %v", err)
		}
		t.Log("its reason:", err)
		fallsTo(t, "overflow files", func() int { return len(b.files("overflow-*")) }, 1)
	})
}

func TestStalledConnectionsStopNobody(t *testing.T) {
	shareMachine(t)
	for _, dest := range []client.Destination{client.Queue("stalled"), client.Topic("stalled")} {
		t.Run(dest.Kind.String(), func(t *testing.T) {
			// Heartbeats must not be what ends them.
			withinMemoryLimit(t, []string{"--heartbeat", "1h"}, func(b *broker, limit size) {
				tr := traffic{dest: dest, count: int(4 * limit / KiB), bodySize: KiB}
				sockets := make([]*stallingSocket, sized(150, 2000))
				for i := range sockets {
					sockets[i] = b.stalledConsumer(dest)
				}
				t.Log("to the stalled:", tr.rate(b.fill(tr)))

				other := kibibytes("other", 2*limit)
				t.Log("fill beside them:", other.rate(b.fill(other)))
				t.Log("drain beside them:", other.rate(b.drain(other, 1)))
				for _, s := range sockets {
					must(t, s.Close())
				}
				if dest == client.Queue("stalled") {
					fallsTo(t, "descriptors", b.descriptors, 50)
					b.drain(tr, 1)
				}
			})
		})
	}
}

// relay sends tr while a consumer receives it.
func (b *broker) relay(tr traffic, c *client.Consumer) time.Duration {
	b.Helper()
	conn, start := b.connect(), time.Now()
	both, ctx := errgroup.WithContext(b.ctx)
	both.Go(func() error { return tr.send(ctx, conn.Session()) })
	both.Go(func() error { return tr.receive(ctx, c) })
	must(b, both.Wait())
	return since(start)
}

// consume receives tr through a consumer of its own.
func (tr traffic) consume(ctx context.Context, s *client.Session) error {
	c, err := s.Consumer(ctx, tr.dest, client.Borrow())
	if err != nil {
		return err
	}
	return errors.Join(tr.receive(ctx, c), c.Close())
}

// stallingSocket stops reading when told to, like a client that is frozen.
type stallingSocket struct {
	net.Conn
	stalled atomic.Bool
	closed  chan struct{}
	once    sync.Once
}

func (s *stallingSocket) Read(p []byte) (int, error) {
	if s.stalled.Load() {
		<-s.closed
	}
	return s.Conn.Read(p)
}

func (s *stallingSocket) Close() (err error) {
	s.once.Do(func() {
		err = s.Conn.Close()
		close(s.closed)
	})
	return err
}

// stalledConsumer asks for all that it can, and reads none of it.
func (b *broker) stalledConsumer(from client.Destination) *stallingSocket {
	b.Helper()
	// With a small window, the kernel takes little off the broker's hands.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4096) })
	}}
	nc, err := dialer.DialContext(b.ctx, "tcp", strings.TrimPrefix(b.url, "spillway://"))
	must(b, err)
	s := &stallingSocket{Conn: nc, closed: make(chan struct{})}
	b.Cleanup(func() { _ = s.Close() })
	conn, err := client.Open(b.ctx, func(context.Context) (io.ReadWriteCloser, error) { return s, nil }, client.ReconnectFor(0))
	must(b, err)
	b.consumer(conn.Session(), from, client.Prefetch(1<<20))
	s.stalled.Store(true)
	return s
}
