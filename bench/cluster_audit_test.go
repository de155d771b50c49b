//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/client"
)

const auditBodySize = KiB

// flow is one destination under audit, with one consumer at a time.
type flow struct {
	ledger
	dest    client.Destination
	options []client.ConsumerOption
	// Its consumer leaves so many messages waiting, until the audit ends.
	depth int64
	sent  atomic.Int64
}

func (f *flow) newStream() (s *stream, first int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams = append(f.streams, new(stream))
	return f.streams[len(f.streams)-1], (len(f.streams) - 1) << streamShift
}

func (f *flow) take(m *client.Message) (int, error) {
	number, err := numberOf(m, auditBodySize)
	if err == nil {
		err = f.deliver(number, m.Redeliveries > 0)
	}
	if err != nil {
		return 0, fmt.Errorf("%v: %w", f.dest, err)
	}
	return number, nil
}

func (f *flow) waiting() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.sent.Load() - int64(f.deliveries-f.repeats)
}

// workload is clients that go on through every fault, and check what they get.
type workload struct {
	*cluster
	prompt, deep, in, out, events *flow
	ending                        atomic.Bool
	// What the transactions sent, to out and as the first stream of events.
	committed []bool
	commits   atomic.Int64
}

func (w *workload) flows() []*flow { return []*flow{w.prompt, w.deep, w.in, w.out, w.events} }

// produce sends bursts on a connection that reconnects, and so resends.
func (w *workload) produce(ctx context.Context, conn *client.Connection, f *flow, burst int) error {
	s, n := f.newStream()
	p, err := conn.Session().Producer(ctx, f.dest, client.OnConfirm(func(total uint64) {
		f.mu.Lock()
		defer f.mu.Unlock()
		s.confirmed = int(total)
	}))
	for m := new(client.Message); err == nil && !w.ending.Load(); time.Sleep(2 * time.Millisecond) {
		for i := 0; i < burst && err == nil && f.waiting() < f.depth+4000; i, n = i+1, n+1 {
			f.sent.Add(1)
			err = p.SendAsync(ctx, numbered(m, n, auditBodySize))
		}
		if err == nil && burst == 1 {
			err = p.Flush(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("sending to %v: %w", f.dest, err)
	}
	return p.Flush(ctx)
}

// consume dials anew after each loss, so that it knows a repeat from a second copy.
func (w *workload) consume(ctx context.Context, f *flow, group int) error {
	for ctx.Err() == nil {
		conn, err := w.dial(ctx, client.ReconnectFor(0))
		if err != nil {
			break
		}
		err = w.consumeOn(ctx, conn, f, group)
		_ = conn.Close()
		if !errors.Is(err, client.ErrConnectionLost) && !errors.Is(err, context.Canceled) {
			return err
		}
	}
	return nil //nolint:nilerr // ctx is how it is told to stop
}

func (w *workload) consumeOn(ctx context.Context, conn *client.Connection, f *flow, group int) error {
	session := conn.Session(client.ClientAck())
	c, err := session.Consumer(ctx, f.dest, append(f.options, client.Borrow())...)
	var inHand []int
	last := map[int]int{} // by stream
	for err == nil {
		for f.depth > 0 && f.waiting() < f.depth && !w.ending.Load() && ctx.Err() == nil {
			time.Sleep(2 * time.Millisecond)
		}
		var m *client.Message
		var number int
		if m, err = c.Receive(ctx); err != nil {
			break
		} else if number, err = f.take(m); err != nil {
			break
		}
		if previous, ok := last[number>>streamShift]; ok && number <= previous {
			return fmt.Errorf("%v: message %#x came after %#x", f.dest, number, previous)
		}
		last[number>>streamShift] = number
		if inHand = append(inHand, number); len(inHand) == group || c.Buffered() == 0 {
			f.settle(inHand, ackInDoubt)
			if err = session.Acknowledge(ctx); err == nil {
				f.settle(inHand, acked)
			}
			inHand = inHand[:0]
		}
	}
	return err
}

// move takes from one queue, and sends as many to another and to a topic, in
// transactions. It always learns their outcome.
func (w *workload) move(ctx, until context.Context, conn *client.Connection) error {
	session := conn.Session(client.Transacted())
	c, err := session.Consumer(ctx, w.in.dest)
	if err != nil {
		return err
	}
	toQueue, err := session.Producer(ctx, w.out.dest)
	if err != nil {
		return err
	}
	toTopic, err := session.Producer(ctx, w.events.dest)
	for sent := new(client.Message); err == nil; {
		var inHand []int
		for len(inHand) == 0 || len(inHand) < 50 && c.Buffered() > 0 {
			m, err := c.Receive(until)
			if errors.Is(err, context.Canceled) {
				return nil
			} else if err != nil {
				return err
			}
			number, err := w.in.take(m)
			numbered(sent, len(w.committed)+len(inHand), auditBodySize)
			if err := errors.Join(err, toQueue.SendAsync(ctx, sent), toTopic.SendAsync(ctx, sent)); err != nil {
				return fmt.Errorf("in a transaction: %w", err)
			}
			inHand = append(inHand, number)
		}
		err = session.Commit(ctx)
		for range inHand {
			w.committed = append(w.committed, err == nil)
		}
		if err == nil {
			w.in.settle(inHand, acked)
			w.commits.Add(1)
		} else if errors.Is(err, client.ErrRolledBack) {
			err = nil
		}
	}
	return err
}

// audit follows the clients' end.
func (w *workload) audit() (confirmed, deliveries, repeats int) {
	for _, f := range []*flow{w.out, w.events} {
		for number, committed := range w.committed {
			if got := *f.fate(number); committed && got < ackInDoubt || !committed && got != unseen {
				w.Fatalf("a transaction is torn: message %d of %v has fate %d, and its commit gave %v", number, f.dest, got, committed)
			}
			*f.fate(number) = acked // for the ledger, which knows of no rollback
		}
	}
	for _, f := range w.flows() {
		confirmed, deliveries, repeats = confirmed+f.audit(w.T), deliveries+f.deliveries, repeats+f.repeats
	}
	return confirmed, deliveries, repeats
}
