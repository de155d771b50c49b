//go:build linux

package bench

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
)

var (
	soakLength = flag.Duration("soak", 0, "how long the soak test runs (default 1s, or 10m with -full)")
	soakRate   = flag.Int("rate", 100_000, "the soak test's persistent messages a second")
	soakSize   = flag.Int("size", 100, "the soak test's body size in `bytes`")
)

// soak is a steady stream through one queue. Latency runs from when a message
// was due, so it includes the sender's naps of about a millisecond.
type soak struct {
	traffic
	rate  int
	start time.Time
}

// interval is the latency of the messages that were due before end.
type interval struct{ end, p50, p99, max time.Duration }

func (s *soak) due(n int) time.Duration {
	return time.Duration(float64(n) * float64(time.Second) / float64(s.rate))
}

func (s *soak) send(ctx context.Context, p *client.Producer) error {
	m := new(client.Message)
	for n := 0; n < s.count; {
		time.Sleep(s.due(n) - time.Since(s.start))
		for now := time.Since(s.start); n < s.count && s.due(n) <= now; n++ {
			if err := p.SendAsync(ctx, numbered(m, n, s.bodySize)); err != nil {
				return err
			}
		}
	}
	return p.Close()
}

func (s *soak) receive(ctx context.Context, c *client.Consumer, intervals chan<- interval) error {
	defer close(intervals)
	latency, next, perInterval := hdrhistogram.New(1, time.Hour.Microseconds(), 3), 0, 10*s.rate
	quantile := func(q float64) time.Duration { return time.Duration(latency.ValueAtQuantile(q)) * time.Microsecond }
	err := listenUntil(ctx, c, func(m *client.Message) (bool, error) {
		if n, err := numberOf(m, s.bodySize); err != nil || n != next {
			return false, cmp.Or(err, fmt.Errorf("got message %d, want %d", n, next))
		}
		err := latency.RecordValue((time.Since(s.start) - s.due(next)).Microseconds())
		if next++; next%perInterval == 0 || next == s.count {
			intervals <- interval{s.due(next), quantile(50), quantile(99), quantile(100)}
			latency.Reset()
		}
		return next == s.count, err
	})
	if next == s.count {
		return c.Close()
	}
	return err
}

func TestSoak(t *testing.T) {
	shareMachine(t)
	length, bodySize := cmp.Or(*soakLength, sized(time.Second, 10*time.Minute)), size(*soakSize)
	s := &soak{traffic: traffic{dest: client.Queue("steady"), count: int(length.Seconds() * float64(*soakRate)), bodySize: bodySize}, rate: *soakRate}
	if s.count < 1 || bodySize < numberSize || bodySize > MiB/2 {
		t.Fatal("-soak and -rate must make at least one message, and -size must be from 8 bytes to 512 KiB")
	}
	const limit = 256 * MiB
	b := newBroker(t, "--memory-limit", limit.String())
	var cancel context.CancelFunc
	b.ctx, cancel = context.WithTimeout(t.Context(), length+time.Minute)
	defer cancel()
	b.start()
	p, c := b.producer(s.dest), b.consumer(b.connect().Session(), s.dest)

	intervals := make(chan interval, length/(10*time.Second)+1)
	clients, ctx := errgroup.WithContext(b.ctx)
	s.start = time.Now()
	clients.Go(func() error { return s.send(ctx, p) })
	clients.Go(func() error { return s.receive(ctx, c, intervals) })
	const row = "%8v %10v %10v %10v %10v %10v"
	t.Logf(row, "time", "RSS", "disk", "p50", "p99", "max")
	for i := range intervals {
		t.Logf(row, i.end, b.rss(), b.diskSize(), i.p50, i.p99, i.max)
	}
	must(t, clients.Wait())
	stats := b.stats()
	t.Logf("%s; broker CPU %v, %d syncs, %v spilled", s.traffic.rate(since(s.start)), b.cpu(), stats.Syncs, size(stats.SpilledBytes))
	b.expectBacklog(0)
	atMost(t, "peak RSS", b.peakRSS(), limit+b.overhead())
	fallsTo(t, "disk", b.diskSize, emptySize(GiB))
}
