//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
	"github.com/spillway-mq/spillway/codec"
)

// promptly logs a wait. It holds it to its bound only at full size, when the
// test has the machine to itself.
func promptly(t *testing.T, what string, took, bound time.Duration) {
	t.Helper()
	if t.Logf("%s: %v", what, took); *full && took > bound {
		t.Errorf("%s is over the bound of %v", what, bound)
	}
}

func TestSelectorFindsOneMessageBehindABacklogOnDisk(t *testing.T) {
	shareMachine(t)
	limit, jobs := sized(16*MiB, 128*MiB), client.Queue("jobs")
	ofType := func(name string) func(*client.Message, int) {
		properties := codec.PropertiesOf(map[string]any{"type": name})
		return func(m *client.Message, _ int) { m.Properties = properties }
	}
	videos := traffic{dest: jobs, count: sized(50_000, 500_000), bodySize: KiB, shape: ofType("video")}
	image := traffic{dest: jobs, count: 1, bodySize: 2 * KiB, shape: ofType("image")}
	b := serve(t, "--memory-limit", limit.String())
	b.fill(videos)
	b.fill(image)

	promptly(t, "the wait for the image", b.drain(image, 1, client.Selector("type = 'image'")), 5*time.Second)
	b.expectBacklog(videos.count)
	t.Log("the videos, in order:", videos.rate(b.drain(videos, 1)))
	b.expectBacklog(0)
	atMost(t, "peak RSS", b.peakRSS(), limit+b.overhead())
}

// rejectOneAmid streams more good messages than the disk holds, behind one that
// always fails. It returns once they are done and that one has failed enough.
func rejectOneAmid(t *testing.T, maxDeliveries string, enough int) (b *broker, failures int) {
	const poison = "poison"
	limit, good := sized(32*MiB, 64*MiB), traffic{dest: client.Queue("work"), count: sized(40_000, 100_000), bodySize: KiB}
	b = serve(t, "--disk-limit", limit.String(),
		"--config", policyFile(t, good.dest, "max_deliveries: "+maxDeliveries, "redelivery_delay: 0"))
	peak := b.watchDisk()
	must(t, b.producer(good.dest).Send(b.ctx, client.Text(poison)))

	consumer, session, next := b.consumer(b.connect().Session(), good.dest), b.connect().Session(), 0
	group, ctx := errgroup.WithContext(b.ctx)
	group.Go(func() error { return good.send(ctx, session) })
	group.Go(func() error {
		return listenUntil(ctx, consumer, func(m *client.Message) (done bool, err error) {
			if string(m.Body) == poison {
				failures, err = failures+1, rejection{errors.New("cannot parse it")}
			} else if n, _ := numberOf(m, KiB); n == next {
				next++
			} else {
				err = fmt.Errorf("message %d came in place of %d", n, next)
			}
			return next == good.count && failures >= enough, err
		})
	})
	must(t, group.Wait())
	must(t, consumer.Close())
	t.Log("failures:", failures)
	atMost(t, "peak disk", peak(), limit)
	fallsTo(t, "disk", b.diskSize, emptySize(limit))
	b.expectBacklog(1)
	return b, failures
}

func TestPoisonMessageIsDeadLetteredOnce(t *testing.T) {
	shareMachine(t)
	const limit = 5
	b, failures := rejectOneAmid(t, fmt.Sprint(limit), limit)
	if failures != limit {
		t.Errorf("it was delivered %d times, want %d", failures, limit)
	}
	m, err := b.consumer(b.connect().Session(), client.Queue("DLQ")).Receive(b.ctx)
	must(t, err)
	if cause, _ := m.Properties.Text(codec.PropertyFailureCause); string(m.Body) != "poison" || !strings.Contains(cause, "cannot parse it") {
		t.Errorf("the dead letter is %.20q, with %v", m.Body, m.Properties)
	}
}

func TestEndlessRetriesPinNoDisk(t *testing.T) {
	shareMachine(t)
	b, _ := rejectOneAmid(t, "unlimited", sized(500, 20_000))
	if info := b.destination(client.Queue("work")); info.Backlog != 1 || info.DeadLettered != 0 {
		t.Errorf("the message has left its queue: %+v", info)
	}
}

func TestExpiryFreesTheDiskWithoutAConsumer(t *testing.T) {
	shareMachine(t)
	const perSecond = 30_000
	limit, lifetime := sized(32*MiB, GB/10), sized(200*time.Millisecond, time.Second)
	quotes, kept := kibibytes("quotes", sized(64*MiB, GB)), kibibytes("kept", 0)
	b := serve(t, "--disk-limit", limit.String(), "--memory-limit", (16 * MiB).String(),
		"--config", policyFile(t, quotes.dest, "on_expiry: discard"))
	peak, quoteProducer, keptProducer := b.watchDisk(), b.producer(quotes.dest), b.producer(kept.dest)

	quote, start := new(client.Message), time.Now()
	for n := range quotes.count {
		if n%500 == 0 {
			time.Sleep(time.Until(start.Add(time.Duration(n) * time.Second / perSecond)))
			must(t, keptProducer.Send(b.ctx, numbered(new(client.Message), kept.count, KiB)))
			kept.count++
		}
		quote.Expiry = time.Now().Add(lifetime)
		must(t, quoteProducer.SendAsync(b.ctx, numbered(quote, n, KiB)))
	}
	must(t, quoteProducer.Close())
	t.Log("sent", quotes.rate(since(start)))

	fallsTo(t, "quotes not counted as expired", func() int { return quotes.count - int(b.destination(quotes.dest).Expired) }, 0)
	atMost(t, "peak disk", peak(), limit)
	fallsTo(t, "disk", b.diskSize, kept.bytes()+emptySize(limit))
	b.crashAndRestart()
	b.expectBacklog(kept.count)
	b.drain(kept, 1)
}

// schedule is traffic in which each message is due a while after it is sent.
type schedule struct {
	traffic
	due []time.Time
}

func scheduled(tr traffic, delay time.Duration) schedule {
	due := make([]time.Time, tr.count)
	tr.shape = func(m *client.Message, n int) {
		due[n] = time.Now().Add(delay).Truncate(time.Microsecond) // as it is on the wire
		m.DeliveryTime = due[n]
	}
	return schedule{tr, due}
}

// await requires each message in turn and none early. It returns the 99th
// percentile of their lateness.
func (s schedule) await(ctx context.Context, c *client.Consumer) (time.Duration, error) {
	lateness := make([]time.Duration, 0, s.count)
	err := listenUntil(ctx, c, func(m *client.Message) (bool, error) {
		n, err := numberOf(m, s.bodySize)
		if err != nil || n != len(lateness) {
			return false, errors.Join(err, fmt.Errorf("message %d came in place of %d", n, len(lateness)))
		}
		if lateness = append(lateness, time.Since(s.due[n])); lateness[n] < 0 {
			return false, fmt.Errorf("message %d came %v early", n, -lateness[n])
		}
		return len(lateness) == s.count, nil
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(lateness)
	return lateness[s.count*99/100], c.Close()
}

func TestShortDelaysAreOnTimeBehindManyLongOnes(t *testing.T) {
	shareMachine(t)
	reminders := client.Queue("reminders")
	far := scheduled(traffic{dest: reminders, count: sized(100_000, 1_000_000), bodySize: 100}, 24*time.Hour)
	soon := scheduled(traffic{dest: reminders, count: sized(1000, 10_000), bodySize: 200}, sized(500*time.Millisecond, 2*time.Second))
	b := serve(t)
	consumer := b.consumer(b.connect().Session(), reminders)
	b.fill(far.traffic)
	b.fill(soon.traffic)

	lateness, err := soon.await(b.ctx, consumer)
	must(t, err)
	promptly(t, "p99 lateness", lateness, 250*time.Millisecond)
	b.expectBacklog(far.count)
}

func TestDelayedBacklogKeepsItsTimesAcrossAKillInBoundedMemory(t *testing.T) {
	shareMachine(t)
	limit, delay := sized(16*MiB, 128*MiB), sized(4*time.Second, 2*time.Minute)
	later := scheduled(traffic{dest: client.Queue("later"), count: sized(50_000, 500_000), bodySize: KiB}, delay)
	b := serve(t, "--memory-limit", limit.String())
	b.fill(later.traffic)
	time.Sleep(time.Until(later.due[0].Add(-delay / 2)))
	atMost(t, "peak RSS before the kill", b.peakRSS(), limit+b.overhead())
	b.crashAndRestart()

	lateness, err := later.await(b.ctx, b.consumer(b.connect().Session(), later.dest))
	must(t, err)
	t.Log("p99 lateness:", lateness)
	atMost(t, "peak RSS after it", b.peakRSS(), limit+b.overhead())
	b.expectBacklog(0)
}
