package engine

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// A cursor reads this many chunks ahead of need.
const readAheadChunks = 8

// loader is the line of cursors that want a chunk read back.
type loader struct {
	wake chan struct{}
	mu   sync.Mutex
	line []*cursor
}

func (ld *loader) add(c *cursor) {
	ld.mu.Lock()
	ld.line = append(ld.line, c)
	ld.mu.Unlock()
	signal(ld.wake)
}

func (ld *loader) takeAll() []*cursor {
	ld.mu.Lock()
	defer ld.mu.Unlock()
	line := ld.line
	ld.line = nil
	return line
}

func (s *store) runLoader() {
	for {
		select {
		case <-s.stop:
			return
		case <-s.loader.wake:
		}
		if !s.loadRound() {
			time.Sleep(2 * time.Millisecond) // memory is held by sockets or the journal
		}
	}
}

// loadRound reads one chunk for each cursor in line, and reports whether any
// of them got further.
func (s *store) loadRound() bool {
	line := s.loader.takeAll()
	progress := len(line) == 0
	for _, c := range line {
		wanted, ok := c.takeTurn()
		if !ok || s.load(c, wanted) {
			progress = true
		} else {
			s.loader.add(c)
		}
	}
	return progress
}

// load returns false if it lacks memory or a descriptor for now.
func (s *store) load(c *cursor, wanted extent[chunk]) bool {
	if !s.makeRoomToLoad(wanted.value.Size) {
		return false
	}
	batches, err := s.readChunk(c.lane, wanted)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return false
	}
	c.finishLoad(wanted, batches, err)
	return true
}

func (s *store) makeRoomToLoad(size int64) bool {
	budget := &s.engine.budget
	fits := func() bool {
		used := budget.used.Load()
		return budget.fixed.Load()+used+size <= 7*budget.eighth || used <= budget.eighth
	}
	// If memory cannot be freed, only consumers can end the shortage.
	return fits() || s.relieve(size) != nil || fits()
}

// upcoming returns the stretch of the lane that c reads ahead.
func (c *cursor) upcoming() span {
	first, stored := c.pending.first(), c.lane.stored
	if i := stored.search(first) + readAheadChunks; i < len(stored) {
		return span{first, stored[i].first}
	}
	return span{first, c.lane.end}
}

// nextToLoad returns the first upcoming chunk that is not in memory. When
// memory is tight, only the chunk that a consumer needs now will do.
func (c *cursor) nextToLoad() *extent[chunk] {
	l := c.lane
	if c.pending.empty() || len(l.stored) == 0 || c.sub.ring == nil {
		return nil
	}
	ahead := c.upcoming()
	if l.dest.engine.budget.tight() {
		ahead.end = ahead.first + 1
	}
	for seq, ok := ahead.first, true; ok && seq < ahead.end; {
		holder := l.stored.find(seq)
		if holder == nil || l.cached.find(seq) == nil {
			return holder
		}
		seq, ok = c.pending.next(holder.end)
	}
	return nil
}

func (c *cursor) readAhead() {
	if !c.loading && c.nextToLoad() != nil {
		c.loading = true
		c.lane.dest.engine.store.loader.add(c)
	}
}

func (c *cursor) takeTurn() (extent[chunk], bool) {
	c.lane.dest.lock()
	defer c.lane.dest.unlock()
	if wanted := c.nextToLoad(); wanted != nil {
		return *wanted, true
	}
	c.loading = false
	c.sub.feedIdle() // another cursor may have loaded the chunk
	return extent[chunk]{}, false
}

func (c *cursor) finishLoad(read extent[chunk], batches extents[resident], err error) {
	l, d := c.lane, c.lane.dest
	d.lock()
	defer d.unlock()
	c.loading = false
	switch {
	case l.current(read) == nil:
		releaseAll(batches)
	case err == nil:
		l.cache(batches)
	default:
		// Nothing is skipped. Consumers get what precedes the chunk, and fail
		// when it is their turn for it.
		if !c.pending.empty() && c.pending.first() >= read.first && len(c.sub.idle) > 0 {
			d.engine.log.Error("cannot read messages back", "destination", d.name.String(), "error", err)
			c.sub.failConsumers(codec.Errorf(codec.CodeStorage, "cannot read messages of %v: %v", d.name, err))
		} else if next := c.nextToLoad(); next != nil && next.first < read.first {
			c.readAhead() // messages were returned or evicted during the read
		}
		return
	}
	c.sub.feedIdle()
	c.readAhead()
}

// cache takes over the batches of one chunk.
func (l *lane) cache(batches extents[resident]) {
	batches = slices.DeleteFunc(batches, func(e extent[resident]) bool {
		if l.cached.find(e.first) != nil {
			e.value.release(1)
			return true
		}
		l.dest.resident += e.value.memory()
		return false
	})
	if len(batches) == 0 {
		return
	}
	i, j := l.cached.search(batches[0].first), l.cached.search(batches[len(batches)-1].first)
	l.cached = slices.Insert(l.cached, i, batches...)
	if i < j { // part of the chunk was still cached
		slices.SortFunc(l.cached[i:j+len(batches)], func(a, b extent[resident]) int { return cmp.Compare(a.first, b.first) })
	}
}
