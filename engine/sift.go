package engine

import "unsafe"

// siftFrom is the batch size from which sifting ahead pays for its map.
const siftFrom = 16

// What a sifted takes from the budget: for each place in its map, and each piece of a set.
const (
	siftedEntryMemory = 128
	pieceMemory       = int64(unsafe.Sizeof(piece{}))
)

// sifted holds, for some selectors, the positions in a batch of the messages that pass.
// With many selectors it outweighs the batch, so the budget counts it until that is applied.
type sifted struct {
	passing map[filterSource]seqSet
	memory  int64
}

// sift tests b against the selectors of d's subscriptions on its sender's
// goroutine. Applying it would otherwise do that under d's lock and, if it is
// persistent, on the one goroutine that every destination's confirms wait for.
func (d *destination) sift(b *batch) sifted {
	if b.Count < siftFrom || !d.selective.Load() || b.budget.tight() {
		return sifted{}
	}
	var filters []filter
	d.lock()
	for _, s := range d.subs {
		if s.filter.Selector != nil {
			filters = append(filters, s.filter)
		}
	}
	d.selective.Store(len(filters) > 0)
	d.unlock()

	found := sifted{passing: map[filterSource]seqSet{}}
	for _, f := range filters {
		if _, shared := found.passing[f.source]; !shared {
			var positions seqSet
			f.addPassing(b, 0, &positions)
			found.passing[f.source] = positions
			found.memory += siftedEntryMemory + int64(cap(positions.words))*pieceMemory
		}
	}
	b.budget.use(found.memory)
	return found
}

// addPassing adds the messages of b that pass, numbered from first.
func (f filter) addPassing(b *batch, first uint64, to *seqSet) {
	for i, m := range b.views() {
		if f.matches(b, i, m, 0) {
			to.addOne(first + uint64(i))
		}
	}
}

// match returns the messages of o that pass a filter, numbered from first, until the next call.
func (d *destination) match(f filter, o *publishOp, first uint64) *seqSet {
	d.matched.reset()
	if positions, ok := o.sifted.passing[f.source]; ok {
		d.matched.addShifted(&positions, first)
	} else {
		if !d.selective.Load() {
			d.selective.Store(true)
		}
		f.addPassing(o.batch, first, &d.matched)
	}
	return &d.matched
}
