package netio

import (
	"sync"
	"sync/atomic"
)

// Waits holds what a session has put off until the disk, or another goroutine,
// is done. The functions that it is given run within [Waits.Run].
type Waits struct {
	conn    *Conn
	waiting int

	// One engine sync at a time covers all that had arrived when it began.
	unsynced []func(error)
	covered  int
	outcome  atomic.Pointer[error]

	mu       sync.Mutex
	finished []func()
	any      atomic.Bool
}

// Waits returns the connection's own.
func (c *Conn) Waits() *Waits { return &c.waits }

// Len returns how many functions have yet to run.
func (w *Waits) Len() int { return w.waiting }

// AfterSync runs then once every publish and ack so far is on disk.
func (w *Waits) AfterSync(then func(error)) {
	w.unsynced = append(w.unsynced, then)
	w.waiting++
}

// Later returns a function that any goroutine calls, once, to have then run.
func (w *Waits) Later(then func(error)) func(error) {
	w.waiting++
	return func(err error) {
		w.mu.Lock()
		w.finished = append(w.finished, func() { then(err) })
		w.any.Store(true)
		w.mu.Unlock()
		w.conn.Wake()
	}
}

// Run is for [Session.Flush].
func (w *Waits) Run() {
	w.runFinished()
	for len(w.unsynced) > 0 {
		if w.covered == 0 {
			w.covered = len(w.unsynced)
			w.conn.Engine().Sync(func(err error) {
				w.outcome.Store(&err)
				w.conn.Wake()
			})
		}
		outcome := w.outcome.Swap(nil)
		if outcome == nil {
			return
		}
		w.runSynced(w.covered, *outcome)
	}
}

// RunLast is for [Session.Farewell].
func (w *Waits) RunLast() {
	w.runFinished()
	if w.conn.synced.Load() {
		w.runSynced(len(w.unsynced), nil)
	}
}

func (w *Waits) runFinished() {
	if !w.any.Load() {
		return
	}
	w.mu.Lock()
	finished := w.finished
	w.finished = nil
	w.any.Store(false)
	w.mu.Unlock()
	w.waiting -= len(finished)
	for _, then := range finished {
		then()
	}
}

func (w *Waits) runSynced(n int, outcome error) {
	synced := w.unsynced[:n]
	w.unsynced, w.covered, w.waiting = w.unsynced[n:], 0, w.waiting-n
	for _, then := range synced {
		then(outcome)
	}
}
