package netio

import "sync/atomic"

// Wakeable is an entry of a [WakeList], and of a [PauseList]. Embed it, and set Value.
type Wakeable[T any] struct {
	Value  T
	listed atomic.Bool
	paused bool
	next   *Wakeable[T]
}

// WakeList collects the things that have work to do, each at most once. Any
// goroutine may add to it, without a lock or an allocation; one drains it.
type WakeList[T any] struct{ newest atomic.Pointer[Wakeable[T]] }

// Add lists w, and reports whether the list was empty.
func (l *WakeList[T]) Add(w *Wakeable[T]) (first bool) {
	if w.listed.Load() || w.listed.Swap(true) {
		return false
	}
	for {
		next := l.newest.Load()
		if w.next = next; l.newest.CompareAndSwap(next, w) {
			return next == nil
		}
	}
}

// Empty reports whether nothing is listed.
func (l *WakeList[T]) Empty() bool { return l.newest.Load() == nil }

// Drain visits what is listed, oldest first. What is added meanwhile, even by
// visit, waits for the next call.
func (l *WakeList[T]) Drain(visit func(T)) {
	if l.Empty() {
		return
	}
	var oldest *Wakeable[T]
	for w := l.newest.Swap(nil); w != nil; {
		w.next, oldest, w = oldest, w, w.next
	}
	for oldest != nil {
		w := oldest
		oldest, w.next = w.next, nil
		w.listed.Store(false)
		visit(w.Value)
	}
}
