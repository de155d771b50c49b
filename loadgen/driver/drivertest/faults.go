package drivertest

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// ExpectRefusals sends more than the broker has room for. Every message must
// then be either in the backlog or reported as failed.
func (r *Rig) ExpectRefusals(count, size int) {
	r.t.Helper()
	var answered, failed atomic.Uint64
	p, err := r.Producer(r.ctx, func(total, bad uint64) {
		answered.Store(total)
		failed.Store(bad)
	})
	r.ok(err)
	for range count {
		_, err := p.Send(r.ctx, &driver.Batch{Bodies: [][]byte{make([]byte, size)}})
		r.ok(err)
	}
	if r.ok(p.Flush(r.ctx)); answered.Load() != uint64(count) || failed.Load() == 0 {
		r.t.Fatalf("of %d messages, %d are answered and %d failed", count, answered.Load(), failed.Load())
	}
	r.ExpectBacklog(count - int(failed.Load()))
}

// Freeze stops the broker's process for good, and expects Close to end the calls that wait for it.
func Freeze(t *testing.T, open driver.Opener, address driver.Address, pid int) {
	r := &Rig{t: t, ctx: t.Context(), spec: Spec(address)}
	b := opened(r, func(ctx context.Context) (driver.Broker, error) { return open(ctx, r.spec) })
	p, err := b.Producer(r.ctx, func(_, _ uint64) {})
	r.ok(err)
	c := opened(r, b.Consumer)
	r.ok(syscall.Kill(pid, syscall.SIGSTOP))

	ctx, cancel := context.WithTimeout(r.ctx, 300*time.Millisecond)
	defer cancel()
	var calls sync.WaitGroup
	calls.Go(func() { _ = c.Listen(ctx, func([]byte) {}) })
	calls.Go(func() {
		for batch := r.batch(label{}, 100); ctx.Err() == nil; {
			_, _ = p.Send(ctx, batch)
		}
	})
	<-ctx.Done()
	start := time.Now()
	_ = b.Close() // it cannot remove its destinations
	if calls.Wait(); time.Since(start) > patience/2 {
		t.Errorf("closing took %v", time.Since(start))
	}
}
