package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/spillway-mq/spillway/loadgen/driver"
)

// window bounds a producer's unconfirmed messages.
type window struct {
	*driver.Confirms
	size, sent uint64 // the sending goroutine's
	answered   atomic.Uint64

	alive context.Context // its cause is why no more answers will come
	fail  context.CancelCauseFunc
}

// windowSize reads the option window, whose default is usual unless the bodies are large.
func windowSize(spec driver.Spec, usual int) (int, error) {
	size, err := spec.Address.Count("window", fitting(spec, heldBytes, usual))
	if size > 1e6 {
		return 0, errors.New("the target parameter window can be 1000000 at most")
	}
	if spec.AwaitConfirm {
		size = 1
	}
	return size, err
}

func newWindow(broker context.Context, size int, confirmed func(total, failed uint64)) *window {
	w := &window{size: uint64(size)}
	w.alive, w.fail = context.WithCancelCause(broker)
	w.Confirms = driver.NewConfirms(func(total, failed uint64) {
		confirmed(total, failed)
		w.answered.Store(total)
	})
	return w
}

// send publishes count messages as there is room for them, and returns how many
// it has. With a window of one, it also waits for the last one's answer.
func (w *window) send(ctx context.Context, count int, publish func(i int) error) (int, error) {
	for i := range count {
		if w.sent >= w.size {
			if err := w.await(ctx, w.sent-w.size+1); err != nil {
				return i, err
			}
		}
		if err := publish(i); err != nil {
			return i, cmp.Or(context.Cause(w.alive), err)
		}
		w.sent++
	}
	if w.size == 1 {
		return count, w.Flush(ctx)
	}
	return count, nil
}

func (w *window) Flush(ctx context.Context) error { return w.await(ctx, w.sent) }

func (w *window) await(ctx context.Context, n uint64) error {
	if w.answered.Load() >= n {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(w.alive, func() { cancel(context.Cause(w.alive)) })()
	return w.Wait(ctx, n)
}
