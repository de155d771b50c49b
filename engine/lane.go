package engine

import (
	"github.com/spillway-mq/spillway/engine/spill"
)

// lane numbers a destination's messages of one priority and durability, and
// remembers where each is until every subscription has settled it. The
// destination's lock guards all but the first four fields.
type lane struct {
	dest     *destination
	priority int
	durable  bool
	key      []byte // names the lane on disk

	end    uint64             // the number of the next message
	stored extents[spill.Ref] // in spill files; a chunk may have settled gaps
	cached extents[*batch]    // copies of some of stored
	fresh  extents[*batch]    // after all of stored, and only in memory or the journal

	cursors []*cursor
	floor   uint64 // every cursor has settled all below it
	atFloor int    // the cursors that have settled no further
}

// append takes over a reference to b, and returns the numbers of its messages.
func (l *lane) append(b *batch) span {
	s := span{l.end, l.end + uint64(b.Count)}
	l.end = s.end
	l.fresh = append(l.fresh, extent[*batch]{s, b})
	l.dest.resident += b.memory()
	return s
}

// inMemory returns the batch that holds message seq, or nil if it is on disk.
func (l *lane) inMemory(seq uint64) *extent[*batch] {
	if len(l.fresh) > 0 && seq >= l.fresh[0].first {
		return l.fresh.find(seq)
	}
	return l.cached.find(seq)
}

// settle records that c is done with s, and drops what nobody needs any more.
func (l *lane) settle(c *cursor, s span) {
	wasAtFloor := c.floor() == l.floor
	settled := merge(&c.settled, extent[struct{}]{span: s})
	if len(l.cursors) == 1 {
		l.drop(settled)
	}
	// Counting the slowest cursors keeps a wide fan-out from scanning them
	// all at every ack.
	if wasAtFloor && c.floor() > l.floor {
		if l.atFloor--; l.atFloor == 0 {
			l.raiseFloor()
		}
	}
}

func (l *lane) raiseFloor() {
	l.floor, l.atFloor = l.end, 0
	for _, c := range l.cursors {
		if floor := c.floor(); floor < l.floor {
			l.floor, l.atFloor = floor, 1
		} else if floor == l.floor {
			l.atFloor++
		}
	}
	l.drop(span{0, l.floor})
}

func (l *lane) drop(s span) {
	d := l.dest
	l.fresh.dropWithin(s, func(b *batch) {
		d.addUnspilled(-b.cost())
		l.forget(b)
	})
	l.cached.dropWithin(s, l.forget)
	l.stored.dropWithin(s, func(ref spill.Ref) {
		d.addStored(ref, -1)
		d.engine.store.spill.Release(ref)
	})
}

// forget releases a batch that has left fresh or cached.
func (l *lane) forget(b *batch) {
	l.dest.resident -= b.memory()
	b.release(1)
}

// needs reports whether a cursor may still have to deliver part of s.
func (l *lane) needs(s span) bool {
	if len(l.cursors) != 1 {
		return s.end > l.floor
	}
	settled := l.cursors[0].settled.find(s.first)
	return settled == nil || settled.end < s.end
}
