package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// runPager keeps memory within the budget by moving batches to spill files.
func (s *store) runPager() {
	budget := &s.engine.budget
	var again <-chan time.Time
	for {
		select {
		case <-s.stop:
			return
		case <-budget.pressure:
		case <-again:
		}
		again = nil
		if !budget.tight() {
			s.report(&s.spillErr, "spill", nil)
			continue
		}
		err := s.relieve(0)
		s.report(&s.spillErr, "spill", err)
		if err == nil && !budget.tight() {
			continue
		}
		// What remains is with the journal or in sockets, or the disk has
		// failed. Another round at once would only spin.
		pause := 2 * time.Millisecond
		if err != nil {
			pause = 100 * time.Millisecond
		}
		select {
		case <-s.stop:
			return
		case <-time.After(pause):
			again = time.After(50 * time.Millisecond)
			budget.wakeFirst() // it may have to be refused
		}
	}
}

// relieve frees memory, largest destination first, until there is room for
// wanted bytes more. Only if somebody would otherwise stay blocked does it
// take what busy consumers are to be given next.
func (s *store) relieve(wanted int64) error {
	budget := &s.engine.budget
	relieved := func() bool { return budget.excess()+wanted <= 0 }
	largest := s.engine.largestFirst()
	var failure error
	for _, d := range largest {
		d.evict(false)
		for _, l := range d.copyLanes() {
			for more := failure == nil; more && !relieved() && !s.stopping(); {
				more, failure = s.spillChunk(l, math.MaxUint64)
				d.evict(false)
			}
		}
		if relieved() {
			return failure
		}
	}
	if waiting := wanted + budget.wanted.Load(); waiting == 0 || waiting <= budget.room() {
		return failure
	}
	for _, d := range largest {
		if budget.excess()+wanted <= budget.eighth {
			break
		}
		d.evict(true)
	}
	return failure
}

func (e *Engine) largestFirst() []*destination {
	type sized struct {
		*destination
		bytes int64
	}
	var candidates []sized
	for d := range e.destinations() {
		if d.held.Load() > 0 {
			d.lock()
			candidates = append(candidates, sized{d, d.resident})
			d.unlock()
		}
	}
	slices.SortFunc(candidates, func(a, b sized) int { return cmp.Compare(b.bytes, a.bytes) })
	largest := make([]*destination, len(candidates))
	for i, c := range candidates {
		largest[i] = c.destination
	}
	return largest
}

// evict drops the batches that spill files hold, but spares those in rings and
// those that come next for a consumer. With force, it spares only what
// a consumer has been woken for, which could otherwise lose it again and again.
func (d *destination) evict(force bool) {
	d.lock()
	defer d.unlock()
	for _, s := range d.subs {
		if force && !s.hungry() {
			s.rewind()
		}
	}
	for _, l := range d.lanes {
		var soon seqSet
		for _, c := range l.cursors {
			if len(c.sub.feeds) == 0 {
				continue
			}
			if !c.sub.picking && !force {
				soon.add(c.whole.upcoming(readAheadChunks))
			}
			for _, sc := range c.scans {
				if !force {
					soon.add(sc.upcoming(readAheadChunks))
				} else if seq, ok := sc.first(); ok && c.sub.hungry() {
					soon.addOne(seq)
				}
			}
		}
		l.cached = slices.DeleteFunc(l.cached, func(e extent[resident]) bool {
			if seq, ok := soon.next(e.first); ok && seq < e.end {
				return false
			}
			l.forget(e.value.batch)
			return true
		})
		if len(l.cached) == 0 {
			l.cached = nil
		}
	}
}

// spillChunk writes the oldest fresh batches of l, if they start below end, as
// one chunk, and reports whether there were any. They stay cached.
func (s *store) spillChunk(l *lane, end uint64) (bool, error) {
	s.spilling.Lock()
	defer s.spilling.Unlock()
	batches := l.retainOldest(end)
	if len(batches) == 0 {
		return false, nil
	}
	written, err := s.writeChunk(l.key, l.durable, batches)
	if err == nil {
		s.spilled.Add(written.value.Size)
		l.enterChunk(written)
	}
	releaseAll(batches)
	return err == nil, err
}

func (l *lane) retainOldest(end uint64) extents[resident] {
	l.dest.lock()
	defer l.dest.unlock()
	return retainAll(firstChunkOf(l.fresh[:l.fresh.search(end)]))
}

func (l *lane) enterChunk(written extent[chunk]) {
	d := l.dest
	d.lock()
	defer d.unlock()
	n := l.fresh.search(written.end)
	if n == 0 { // all settled while they were being written
		d.engine.store.spill.Release(written.value.Ref)
		return
	}
	var cost int64
	for _, e := range l.fresh[:n] {
		cost += e.value.cost()
		t := &written.value.tally
		*t = tally{t.owed + e.value.owed, codec.Earlier(t.due, e.value.due), codec.Earlier(t.expiry, e.value.expiry)}
	}
	d.addUnspilled(-cost)
	l.addChunk(written)
	l.cached = append(l.cached, l.fresh[:n]...)
	l.fresh.cut(0, n)
}
