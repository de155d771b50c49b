package journal

import (
	"runtime"
	"time"
)

const (
	// gatherLimit is the size beyond which a group costs more by its bytes than
	// by its sync, so that making it larger gains little.
	gatherLimit = 128 << 10
	// maxGather bounds the wait on the slowest disk.
	maxGather = 5 * time.Millisecond
	// maxSkips is the most groups between two tries, when waiting does not pay.
	maxSkips = 255
	// timerResolution is how late the runtime's timers fire in an idle process.
	timerResolution = time.Millisecond
	// linger is how long leisurely records wait for one that is not.
	linger = timerResolution
	// maxYields ends a wait even if the clock stands still.
	maxYields = 10_000
)

// Urgency decides when a record's group is committed.
type Urgency uint8

// The urgencies.
const (
	Leisurely Urgency = iota // it may wait a millisecond to share another's sync
	Prompt
	Awaited // by a sender, whose next record is likely to follow the confirm
)

// gatherer holds the next group back for senders that have just been confirmed.
//
// Senders that each await their confirm would otherwise split into two groups
// that take turns, and each wait for two syncs. Traffic that does not depend on
// confirms gains nothing by a wait, so each wait in vain makes the next rarer.
type gatherer struct {
	lastCost time.Duration
	penalty  int // groups to skip after the next wait in vain
	skips    int // groups still to skip
	timer    *time.Timer
}

// waitable is the committer's side of a queue.
type waitable interface {
	want(n need) bool
	cancel() bool
	woken() <-chan struct{}
}

// first returns when there is a group to commit, or the queue has closed. A sync
// for acks alone would only make the next send wait for two.
func (g *gatherer) first(q waitable) {
	if q.want(need{1, Leisurely}) {
		<-q.woken()
	}
	if q.want(need{1, Prompt}) && !g.await(q.woken(), linger) {
		q.cancel()
	}
}

// wait follows a group of confirmed records that took cost to commit, during
// which others were queued. It returns when as many have come back as were
// confirmed, or after at most half of a commit's time.
func (g *gatherer) wait(q waitable, confirmed, queued int, cost time.Duration) {
	// The lesser of two, so that one slow sync is not followed by a long wait.
	usual := min(cost, g.lastCost)
	g.lastCost = cost
	if confirmed == 0 || confirmed+queued == 1 {
		return
	}
	if g.skips > 0 {
		g.skips--
		return
	}
	// The fewer who gain by the wait, the less it may cost those queued.
	window := min(usual*time.Duration(min(confirmed, 4))/8, maxGather)
	if !q.want(need{confirmed + queued, Awaited}) || g.await(q.woken(), window) || q.cancel() {
		g.penalty /= 2
		return
	}
	g.skips, g.penalty = g.penalty, min(4*g.penalty+1, maxSkips)
}

// await reports whether it received from woken within the window.
func (g *gatherer) await(woken <-chan struct{}, window time.Duration) bool {
	if window < timerResolution {
		start := time.Now()
		for i := 0; i < maxYields && len(woken) == 0 && time.Since(start) < window; i++ {
			runtime.Gosched()
		}
		return false
	}
	if g.timer == nil {
		g.timer = time.NewTimer(window)
	}
	g.timer.Reset(window)
	defer g.timer.Stop()
	select {
	case <-woken:
		return true
	case <-g.timer.C:
		return false
	}
}
