package engine

import "iter"

// lane numbers a destination's messages of one priority and durability, and
// remembers where each is until no subscription is owed it. The destination's
// lock guards all but the first four fields.
type lane struct {
	dest     *destination
	priority int
	durable  bool
	key      []byte // names the lane on disk

	end      uint64            // the number of the next message
	savedEnd uint64            // end, as the destination's saved state has it
	stored   extents[chunk]    // in spill files; a chunk may have settled gaps
	cached   extents[resident] // copies of some of stored
	fresh    extents[resident] // after all of stored, and only in memory or the journal
	cursors  []*cursor

	uncommitted seqSet // messages of open transactions
}

// resident is a batch in a lane, which holds one reference to it.
type resident struct {
	*batch
	tally // while it is fresh
}

// tally is what a lane knows of the messages in a batch or a chunk. Times are
// in microseconds since 1970, or 0 for never.
type tally struct {
	owed   int64 // the unsettled ones, added up over the cursors
	due    int64 // the earliest delivery time of those that are delayed
	expiry int64 // the earliest that has yet to be dealt with
}

// append takes over a reference to b, and returns the numbers of its messages
// and their tally, which is valid until the lane next changes.
func (l *lane) append(b *batch) (span, *tally) {
	s := span{l.end, l.end + uint64(b.Count)}
	l.end = s.end
	l.fresh = append(l.fresh, extent[resident]{s, resident{b, tally{expiry: b.FirstExpiry}}})
	l.dest.resident += b.memory()
	return s, &l.fresh[len(l.fresh)-1].value.tally
}

// tallies yields the chunks and fresh batches that end after seq, in order.
func (l *lane) tallies(seq uint64) iter.Seq2[span, *tally] {
	return func(yield func(span, *tally) bool) {
		for i := l.stored.search(seq); i < len(l.stored); i++ {
			if !yield(l.stored[i].span, &l.stored[i].value.tally) {
				return
			}
		}
		for i := l.fresh.search(seq); i < len(l.fresh); i++ {
			if !yield(l.fresh[i].span, &l.fresh[i].value.tally) {
				return
			}
		}
	}
}

// addChunk takes over a chunk that follows all the others.
func (l *lane) addChunk(c extent[chunk]) {
	l.stored = append(l.stored, c)
	l.dest.addStored(c.value.Ref, 1)
	l.noteIfThin(&c.value)
}

func (l *lane) noteIfThin(c *chunk) {
	if c.thin() && !l.dest.thinned.Load() {
		l.dest.thinned.Store(true)
	}
}

// inMemory returns the batch that holds message seq, or nil if it is on disk.
func (l *lane) inMemory(seq uint64) *extent[resident] {
	if len(l.fresh) > 0 && seq >= l.fresh[0].first {
		return l.fresh.find(seq)
	}
	return l.cached.find(seq)
}

// holder returns the end of the batch or chunk that holds seq, and its tally.
// If none holds it, it returns the start of the next and nil.
func (l *lane) holder(seq uint64) (end uint64, t *tally) {
	if c := l.stored.find(seq); c != nil {
		return c.end, &c.value.tally
	}
	if b := l.fresh.find(seq); b != nil {
		return b.end, &b.value.tally
	}
	_, nextChunk := l.stored.at(seq)
	_, nextBatch := l.fresh.at(seq)
	return min(nextChunk, nextBatch), nil
}

// current returns the lane's own entry for a copy of one, or nil if that chunk
// has been dropped or rewritten since.
func (l *lane) current(c extent[chunk]) *extent[chunk] {
	if own := l.stored.find(c.first); own != nil && own.value.Ref == c.value.Ref {
		return own
	}
	return nil
}

// dropSettled lets go of the batches and chunks within s that nobody is owed.
func (l *lane) dropSettled(s span) {
	d := l.dest
	l.fresh.dropWithin(s, func(b extent[resident]) bool {
		if b.value.owed > 0 {
			return false
		}
		d.addUnspilled(-b.value.cost())
		l.forget(b.value.batch)
		return true
	})
	l.stored.dropWithin(s, func(c extent[chunk]) bool {
		if c.value.owed > 0 {
			l.noteIfThin(&c.value)
			return false
		}
		l.uncache(c.span)
		d.addStored(c.value.Ref, -1)
		d.engine.store.spill.Release(c.value.Ref)
		return true
	})
}

func (l *lane) uncache(s span) {
	l.cached.dropWithin(s, func(b extent[resident]) bool {
		l.forget(b.value.batch)
		return true
	})
}

// forget releases a batch that has left fresh or cached.
func (l *lane) forget(b *batch) {
	l.dest.resident -= b.memory()
	b.release(1)
}

// owedWithin returns the messages of s that any cursor is owed.
func (l *lane) owedWithin(s span) (owed seqSet) {
	for _, c := range l.cursors {
		owed.addAll(&c.owed, s)
	}
	return owed
}
