package netio

import "slices"

// PauseList is the line of a session's consumers that wait for its output to
// drain. Only the session's methods may use it.
type PauseList[T any] struct{ waiting []*Wakeable[T] }

// Add puts w at the back, unless it is in the line already.
func (l *PauseList[T]) Add(w *Wakeable[T]) {
	if !w.paused {
		w.paused, l.waiting = true, append(l.waiting, w)
	}
}

// Resume gives each its turn, until the output is full. One that pauses again
// joins the back of the line, so it cannot starve the others.
func (l *PauseList[T]) Resume(full func() bool, turn func(T)) {
	served := 0
	for waiting := len(l.waiting); served < waiting && !full(); served++ {
		w := l.waiting[served]
		w.paused = false
		turn(w.Value)
	}
	if served > 0 {
		l.waiting = slices.Delete(l.waiting, 0, served)
	}
}

// Paused reports whether w is in a [PauseList].
func (w *Wakeable[T]) Paused() bool { return w.paused }
