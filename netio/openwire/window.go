package openwire

import (
	"slices"
	"sort"
	"unsafe"

	"github.com/spillway-mq/spillway/engine"
)

// entry is a dispatched message. A client acknowledges by its number, and the
// engine by its tag.
type entry struct {
	number   int64
	tag      uint64
	hash     uint64 // of its id, if the client may fail over
	expiry   int64
	source   uint16
	priority int8
	state    state
}

type state uint8

const (
	prefetched state = iota
	delivered        // it no longer counts against the prefetch
	settled          // it is kept only until removing it is cheap
)

// idleEntries is the most room that an empty window keeps.
const idleEntries = 2 << 10

// window is the messages that a consumer holds, in the order of their dispatch.
type window struct {
	entries             []entry // they slide along array
	array               []entry
	prefetched, settled int
	deliveredBelow      int64 // no entry below this number is prefetched
	mixed               bool  // whether the entries may differ in priority
	reserved            int64
}

// makeRoom has the memory budget cover n more entries.
func (w *window) makeRoom(e *engine.Engine, n int) error {
	const entryMemory, step = int64(unsafe.Sizeof(entry{})), 2 * maxGrant
	change := int64(max(len(w.array), len(w.entries)+n)/step*step)*entryMemory - w.reserved
	if change > 0 {
		if err := e.Reserve(change); err != nil {
			return err
		}
	} else if change < 0 {
		e.Unreserve(-change)
	}
	w.reserved += change
	return nil
}

func (w *window) add(e entry) {
	w.mixed = len(w.entries) > 0 && (w.mixed || w.entries[0].priority != e.priority)
	if n := len(w.entries); n == cap(w.entries) {
		if size := len(w.array); 3*n >= 2*size || size > 8*n+idleEntries {
			w.array = make([]entry, max(2*n, 4))
		}
		w.entries = w.array[:copy(w.array, w.entries)]
	}
	w.entries = append(w.entries, e)
	w.prefetched++
}

// after returns the index of the first entry above a number.
func (w *window) after(number int64) int {
	for i := range min(len(w.entries), 2) { // most acks are for the oldest
		if w.entries[i].number > number {
			return i
		}
	}
	return sort.Search(len(w.entries), func(i int) bool { return w.entries[i].number > number })
}

func (w *window) advance(e *entry, to state) {
	if e.state == prefetched {
		w.prefetched--
	}
	if e.state != settled && to == settled {
		w.settled++
	}
	e.state = max(e.state, to)
}

// forget drops the entries from one number to another, which the engine has settled.
func (w *window) forget(first, last int64) {
	for i := w.after(first - 1); i < len(w.entries) && w.entries[i].number <= last; i++ {
		w.advance(&w.entries[i], settled)
	}
	w.tidy()
}

func (w *window) tidy() {
	n := 0
	for n < len(w.entries) && w.entries[n].state == settled {
		n++
	}
	if w.entries, w.settled = w.entries[n:], w.settled-n; len(w.entries) == 0 && len(w.array) > idleEntries {
		w.entries, w.array = nil, nil
	}
	if w.settled > 64+len(w.entries)/2 {
		w.entries, w.settled = slices.DeleteFunc(w.entries, func(e entry) bool { return e.state == settled }), 0
	}
}

// held appends the indexes of the entries from one number to another that are not settled.
func (w *window) held(indexes []int, first, last int64) []int {
	for i := w.after(first - 1); i < len(w.entries) && w.entries[i].number <= last; i++ {
		if w.entries[i].state != settled {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// takenByPriority is held for a client that may take the most urgent message of
// its buffer first. Its range from first to last can then leave out messages
// that it means, and cover others that it has not seen. So this returns only
// those that must be among the count that it has taken, if it has reordered.
func (w *window) takenByPriority(first, last int64, count int) (taken []int, reordered bool) {
	at := w.after(last) - 1
	if at < 0 || w.entries[at].number != last {
		return nil, false
	}
	level := w.entries[at].priority
	var lower, higher []int // before last, and after it
	for i, e := range w.entries {
		switch {
		case e.state == settled:
		case e.number == first || i <= at && e.priority >= level:
			taken = append(taken, i)
		case i < at:
			lower = append(lower, i)
		case e.priority > level:
			higher = append(higher, i)
		}
	}
	doubtful, missing := slices.Concat(lower, higher), count-len(taken)
	alike := !slices.ContainsFunc(doubtful, func(i int) bool { return w.entries[i].priority != w.entries[doubtful[0]].priority })
	if missing == len(doubtful) || alike && missing > 0 && missing < len(doubtful) {
		taken = append(taken, doubtful[:missing]...)
		slices.Sort(taken)
	}
	return taken, len(higher) > 0
}
