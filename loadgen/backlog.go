package loadgen

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	backlogPoll    = 250 * time.Millisecond
	backlogTimeout = 2 * time.Second
)

// brokerBacklog is the broker's own count, for a run that has no consumer to
// count with. It is asked apart from the monitor, which a slow answer must not hold up.
type brokerBacklog struct {
	latest atomic.Pointer[int64] // nil if the broker did not tell
}

func (r *run) askBacklog(ctx context.Context) (known bool) {
	asking, cancel := context.WithTimeout(ctx, backlogTimeout)
	defer cancel()
	n, known := r.broker.Backlog(asking)
	if known {
		r.brokerBacklog.latest.Store(&n)
	} else if ctx.Err() == nil {
		r.brokerBacklog.latest.Store(nil)
	}
	return known
}

// errBlind ends a run whose limit could no longer protect the broker.
var errBlind = errors.New("limits has a backlog, but the target does not tell its backlog: name its group under existing, add consumers, or remove the limit")

func (r *run) pollBacklog(ctx context.Context) {
	for told := r.clock.now(); pause(ctx, backlogPoll); {
		if r.askBacklog(ctx) {
			told = r.clock.now()
		} else if r.scenario.Limits.Backlog > 0 && r.clock.now()-told > r.scenario.Patience {
			r.abort(errBlind)
		}
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
