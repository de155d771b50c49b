package disktest

import (
	"maps"
	"math/rand/v2"
	"slices"
)

// Kill models the death of the process. It returns the FS that the next process
// sees: everything written is still visible, and what was unsynced still is.
// The capacity carries over; the hook does not. From now on f fails everything
// with [ErrCrashed], and a second Kill or Crash of it panics.
func (f *FS) Kill() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	v := f.volume
	if v == nil {
		panic("disktest: Kill or Crash of an FS that is already dead")
	}
	f.volume, f.hook = nil, nil
	v.used = 0
	for _, node := range v.names {
		node.handles = 0
		v.used += node.size()
	}
	return &FS{volume: v}
}

// Crash is Kill by a power loss: rng decides what becomes of everything that
// was not synced.
func (f *FS) Crash(rng *rand.Rand) *FS {
	next := f.Kill()
	v := next.volume

	v.names = v.synced
	for _, c := range v.changes {
		c.node.name = ""
	}
	for name, node := range v.names {
		node.name = name
	}
	fate := chooseFate(rng, len(v.changes))
	for i, c := range v.changes {
		if !fate.drops(i) {
			rename(v.names, c.node, c.name)
		}
	}
	v.synced, v.changes = maps.Clone(v.names), nil

	v.used = 0
	for _, name := range slices.Sorted(maps.Keys(v.names)) {
		node := v.names[name]
		node.handles = 0
		node.crash(rng)
		v.used += node.size()
	}
	return next
}

// fate says which of a series of unsynced changes a power loss drops. Tossing
// a coin for each would almost never give the cases at the edges.
type fate struct {
	kind  int
	pivot int
	rng   *rand.Rand
}

const (
	dropAll = iota
	keepAll
	dropTail
	dropOne
	dropAny
	fateKinds
)

func chooseFate(rng *rand.Rand, changes int) fate {
	return fate{kind: rng.IntN(fateKinds), pivot: rng.IntN(max(1, changes)), rng: rng}
}

func (f fate) drops(change int) bool {
	switch f.kind {
	case dropTail:
		return change >= f.pivot
	case dropOne:
		return change == f.pivot
	case dropAny:
		return f.rng.IntN(2) == 0
	}
	return f.kind == dropAll
}
