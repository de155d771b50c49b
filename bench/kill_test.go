//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spillway-mq/spillway/client"
)

// fate is how far a message has got, as its clients know it.
type fate uint8

const (
	unseen fate = iota
	delivered
	ackInDoubt
	acked
)

// ledger follows every message across kills. A message's number is its
// stream's, shifted left by streamShift, plus its place in that stream.
type ledger struct {
	mu                       sync.Mutex
	streams                  []*stream
	repeats, needlessMarks   int
	deliveries, acknowledged int
}

const (
	streamShift  = 32
	killBodySize = 200
)

// stream is what one producer sent in one life of the broker.
type stream struct {
	confirmed int
	fates     []fate
}

func (l *ledger) fate(number int) *fate {
	s, place := l.streams[number>>streamShift], number&(1<<streamShift-1)
	if place >= len(s.fates) {
		s.fates = append(s.fates, make([]fate, place+1-len(s.fates))...)
	}
	return &s.fates[place]
}

func (l *ledger) deliver(number int, marked bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.fate(number)
	switch {
	case *f == acked:
		return fmt.Errorf("message %#x came back after a confirmed acknowledgement", number)
	case *f != unseen && !marked:
		return fmt.Errorf("message %#x came again, unmarked", number)
	case *f != unseen:
		l.repeats++
	case marked:
		l.needlessMarks++
	}
	*f = delivered
	l.deliveries++
	return nil
}

func (l *ledger) settle(numbers []int, to fate) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, number := range numbers {
		*l.fate(number) = to
	}
	if to == acked {
		l.acknowledged += len(numbers)
	}
}

// produce sends until the connection ends.
func (l *ledger) produce(ctx context.Context, conn *client.Connection, to client.Destination, awaitEach bool) error {
	s := new(stream)
	l.mu.Lock()
	first := len(l.streams) << streamShift
	l.streams = append(l.streams, s)
	l.mu.Unlock()
	p, err := conn.Session().Producer(ctx, to, client.OnConfirm(func(total uint64) {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.confirmed = int(total)
	}))
	for n, m := first, new(client.Message); err == nil; n++ {
		if numbered(m, n, killBodySize); awaitEach {
			err = p.Send(ctx, m)
		} else {
			err = p.SendAsync(ctx, m)
		}
	}
	return err
}

// consume receives count messages, and acknowledges them in groups.
func (l *ledger) consume(ctx context.Context, conn *client.Connection, from client.Destination, group, count int) error {
	session := conn.Session(client.ClientAck())
	c, err := session.Consumer(ctx, from, client.Borrow())
	if err != nil {
		return err
	}
	var inHand []int
	last := map[int]int{} // by stream
	for ; count > 0; count-- {
		m, err := c.Receive(ctx)
		if err != nil {
			return err
		}
		number, err := numberOf(m, killBodySize)
		if err := errors.Join(err, l.deliver(number, m.Redeliveries > 0)); err != nil {
			return err
		}
		if previous, ok := last[number>>streamShift]; ok && number <= previous {
			return fmt.Errorf("message %#x came after %#x", number, previous)
		}
		last[number>>streamShift] = number
		if inHand = append(inHand, number); len(inHand) == group || count == 1 {
			l.settle(inHand, ackInDoubt)
			if err := session.Acknowledge(ctx); err != nil {
				return err
			}
			l.settle(inHand, acked)
			inHand = inHand[:0]
		}
	}
	return nil
}

// audit requires that all that was confirmed or delivered has been acknowledged.
func (l *ledger) audit(t *testing.T) (confirmed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, s := range l.streams {
		confirmed += s.confirmed
		for place := range max(s.confirmed, len(s.fates)) {
			if f := *l.fate(i<<streamShift + place); f < ackInDoubt {
				t.Fatalf("message %d of stream %d is lost; %d were confirmed", place, i, s.confirmed)
			}
		}
	}
	return confirmed
}

func (l *ledger) progress() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acknowledged
}

func TestKillsUnderLoadLoseNothing(t *testing.T) {
	shareMachine(t)
	// Small limits make for small files, so that kills land in checkpoints.
	b := newBroker(t, "--memory-limit", "16MiB", "--disk-limit", "64MiB")
	prompt, lagging := client.Queue("prompt"), client.Queue("lagging")
	random, l, rounds := rand.New(rand.NewPCG(1, 1)), new(ledger), sized(8, 200)
	for round := range rounds {
		if round%4 == 3 { // during recovery
			b.launch()
			time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
			b.kill()
		}
		b.start()
		clients, ctx := errgroup.WithContext(b.ctx)
		run := func(f func(*client.Connection) error) {
			conn := b.connect()
			clients.Go(func() error {
				defer conn.Close()
				if err := f(conn); !errors.Is(err, client.ErrConnectionLost) {
					return err
				}
				return nil
			})
		}
		const endless = 1 << 62
		goal := l.progress() + 1 + random.IntN(50_000)
		run(func(c *client.Connection) error { return l.produce(ctx, c, prompt, false) })
		run(func(c *client.Connection) error { return l.produce(ctx, c, prompt, true) })
		run(func(c *client.Connection) error { return l.produce(ctx, c, lagging, false) })
		run(func(c *client.Connection) error { return l.consume(ctx, c, prompt, 2000, endless) })
		run(func(c *client.Connection) error { return l.consume(ctx, c, prompt, 7, endless) })
		run(func(c *client.Connection) error { return l.consume(ctx, c, lagging, 300, endless) })
		for l.progress() < goal && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		b.kill()
		must(t, clients.Wait())
	}

	b.start()
	conn := b.connect()
	queues, err := conn.Destinations(b.ctx)
	must(t, err)
	for _, q := range queues {
		must(t, l.consume(b.ctx, conn, q.Destination, 2000, int(q.Backlog)))
	}
	confirmed := l.audit(t)
	b.crashAndRestart()
	b.expectBacklog(0)
	t.Logf("%d kills under load and %d during a start: %d messages confirmed, %d deliveries, %d repeats, %d first deliveries marked",
		rounds, rounds/4, confirmed, l.deliveries, l.repeats, l.needlessMarks)
}
