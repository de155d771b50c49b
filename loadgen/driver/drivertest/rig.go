package drivertest

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

const patience = 20 * time.Second // for one test

// Rig is an open broker that fails its test at any error, and closes with it.
type Rig struct {
	driver.Broker
	t       *testing.T
	ctx     context.Context
	spec    driver.Spec
	stop    context.CancelFunc // ends the listeners
	close   func() error
	batches int // from each producer
}

// Open opens a broker for the length of a test.
func Open(t *testing.T, open driver.Opener, spec driver.Spec) *Rig {
	t.Helper()
	r := &Rig{t: t, spec: spec, batches: 12}
	r.ctx, r.stop = context.WithTimeout(t.Context(), patience)
	r.Broker = opened(r, func(ctx context.Context) (driver.Broker, error) { return open(ctx, spec) })
	r.close = sync.OnceValue(r.Broker.Close)
	t.Cleanup(func() { r.ok(r.Close()) })
	return r
}

// Close ends the listeners and closes the broker, once.
func (r *Rig) Close() error {
	r.stop()
	return r.close()
}

// opened ends the context once the call is over, as the generator does.
func opened[T any](r *Rig, open func(context.Context) (T, error)) T {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	v, err := open(ctx)
	r.ok(err)
	return v
}

func (r *Rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Eventually waits until check returns nil.
func (r *Rig) Eventually(check func() error) {
	r.t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			r.t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// label says which message a body is.
type label struct{ producer, destination, sequence int }

func (l label) write(body []byte) {
	body[0], body[1] = byte(l.producer), byte(l.destination)
	binary.BigEndian.PutUint32(body[2:], uint32(l.sequence))
	for i := range body[6:] {
		body[6+i] = byte(i + l.sequence)
	}
}

// Send sends from each producer to each destination, checks the confirms, and
// returns the number of messages. With [driver.Spec.Keyed], they have the keys
// "key-0" to "key-6" and the header "region: eu".
func (r *Rig) Send() (total int) {
	r.t.Helper()
	perBatch := min(50, int(500_000/r.spec.Size))
	if r.spec.AwaitConfirm {
		perBatch = 1
	}
	confirms := r.Info().Confirms
	for number := range r.spec.Producers {
		var confirmed, failed atomic.Uint64
		p := opened(r, func(ctx context.Context) (driver.Producer, error) {
			return r.Producer(ctx, func(total, bad uint64) {
				if failed.Store(bad); confirmed.Swap(total) > total {
					r.t.Error("the confirms went backwards")
				}
			})
		})
		sent := 0
		expectConfirms := func() {
			if confirms && confirmed.Load() != uint64(sent) || failed.Load() != 0 {
				r.t.Fatalf("of %d messages, %d are answered and %d failed", sent, confirmed.Load(), failed.Load())
			}
		}
		for i := range r.batches {
			batch := r.batch(label{number, i % len(r.spec.Destinations), sent}, perBatch)
			n, err := p.Send(r.ctx, batch)
			if r.ok(err); n != perBatch {
				r.t.Fatalf("it sent %d of %d", n, perBatch)
			}
			for _, reused := range append(batch.Bodies, batch.Keys...) {
				clear(reused)
			}
			if sent += n; r.spec.AwaitConfirm {
				expectConfirms()
			}
		}
		r.ok(p.Flush(r.ctx))
		expectConfirms()
		total += sent
	}
	return total
}

func (r *Rig) batch(next label, count int) *driver.Batch {
	batch := &driver.Batch{Destination: next.destination}
	for range count {
		body := make([]byte, r.spec.Size)
		next.write(body)
		batch.Bodies = append(batch.Bodies, body)
		if r.spec.Keyed {
			batch.Keys = append(batch.Keys, fmt.Append(nil, "key-", next.sequence%7))
			batch.Headers = append(batch.Headers, []driver.Header{{Name: "region", Value: "eu"}})
		}
		next.sequence++
	}
	return batch
}

// Received is what a rig's consumers have been given.
type Received struct {
	rig   *Rig
	mu    sync.Mutex
	seen  map[delivery]bool
	fault error
}

type delivery struct {
	label
	subscriber int
}

// Listen starts the consumers.
func (r *Rig) Listen() *Received {
	r.t.Helper()
	got := &Received{rig: r, seen: map[delivery]bool{}}
	var listening sync.WaitGroup
	r.t.Cleanup(func() {
		err := r.Close()
		listening.Wait()
		r.ok(err)
	})
	ordered := !r.Info().Unordered
	for number := range r.spec.Consumers {
		c := opened(r, r.Consumer)
		if !r.spec.Topic {
			number = 0
		}
		next, want := map[label]int{}, make([]byte, r.spec.Size)
		listening.Go(func() {
			err := c.Listen(r.ctx, func(body []byte) {
				if len(body) != len(want) || c.Buffered() < 0 {
					got.fail(fmt.Errorf("a body of %d bytes, with %d buffered", len(body), c.Buffered()))
					return
				}
				source := label{producer: int(body[0]), destination: int(body[1])}
				l := source
				l.sequence = int(binary.BigEndian.Uint32(body[2:]))
				if l.write(want); !bytes.Equal(body, want) {
					got.fail(fmt.Errorf("%+v is corrupt", l))
				} else if ordered && l.sequence < next[source] {
					got.fail(fmt.Errorf("%+v is out of order", l))
				}
				next[source] = l.sequence
				got.add(delivery{l, number})
			})
			if r.ctx.Err() == nil {
				got.fail(fmt.Errorf("listening ended early: %w", err))
			}
		})
	}
	return got
}

func (got *Received) fail(err error) {
	got.mu.Lock()
	defer got.mu.Unlock()
	got.fault = err
}

func (got *Received) add(d delivery) {
	got.mu.Lock()
	defer got.mu.Unlock()
	if got.seen[d] {
		got.fault = fmt.Errorf("%+v came twice", d)
	}
	got.seen[d] = true
}

// Expect waits until that many messages have come: to each consumer, on a topic.
func (got *Received) Expect(count int) {
	r := got.rig
	r.t.Helper()
	if r.spec.Topic {
		count *= r.spec.Consumers
	}
	r.Eventually(func() error {
		got.mu.Lock()
		defer got.mu.Unlock()
		if r.ok(got.fault); len(got.seen) != count {
			return fmt.Errorf("%d of %d deliveries came", len(got.seen), count)
		}
		return nil
	})
}

// ExpectBacklog waits until the broker reports that backlog.
func (r *Rig) ExpectBacklog(want int) {
	r.t.Helper()
	r.Eventually(func() error {
		if got, known := r.Backlog(r.ctx); !known || got != int64(want) {
			return fmt.Errorf("the backlog is %d (known: %v), not %d", got, known, want)
		}
		return nil
	})
}

// expectAbsent waits until a dry run finds none of the rig's destinations.
func (r *Rig) expectAbsent(open driver.Opener) {
	r.t.Helper()
	if !r.Info().Confirms {
		return
	}
	spec := r.spec
	spec.Existing, spec.DryRun, spec.Consumers = true, true, 0
	for _, name := range r.spec.Destinations {
		spec.Destinations = []string{name}
		r.Eventually(func() error {
			if b, err := open(r.t.Context(), spec); err == nil {
				r.ok(b.Close())
				return fmt.Errorf("a dry run finds %s", name)
			}
			return nil
		})
	}
}
