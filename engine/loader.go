package engine

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/spill"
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
		chunk, ok := c.takeTurn()
		if ok && !s.makeRoomToLoad(chunk.value.Size) {
			s.loader.add(c)
			continue
		}
		progress = true
		if ok {
			batches, err := s.readChunk(c.lane, chunk)
			c.finishLoad(chunk, batches, err)
		}
	}
	return progress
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
	first, stored := c.pending[0].first, c.lane.stored
	if i := stored.search(first) + readAheadChunks; i < len(stored) {
		return span{first, stored[i].first}
	}
	return span{first, c.lane.end}
}

// nextToLoad returns the first upcoming chunk that is not in memory. When
// memory is tight, only the chunk that a consumer needs now will do.
func (c *cursor) nextToLoad() *extent[spill.Ref] {
	l := c.lane
	if len(c.pending) == 0 || len(l.stored) == 0 || c.sub.ring == nil {
		return nil
	}
	ahead := c.upcoming()
	if l.dest.engine.budget.tight() {
		ahead.end = ahead.first + 1
	}
	for seq := ahead.first; ; {
		i := c.pending.search(seq)
		if i == len(c.pending) {
			return nil
		}
		seq = max(seq, c.pending[i].first)
		chunk := l.stored.find(seq)
		if chunk == nil || seq >= ahead.end {
			return nil
		}
		if l.cached.find(seq) == nil {
			return chunk
		}
		seq = chunk.end
	}
}

func (c *cursor) readAhead() {
	if !c.loading && c.nextToLoad() != nil {
		c.loading = true
		c.lane.dest.engine.store.loader.add(c)
	}
}

func (c *cursor) takeTurn() (extent[spill.Ref], bool) {
	c.lane.dest.lock()
	defer c.lane.dest.unlock()
	if chunk := c.nextToLoad(); chunk != nil {
		return *chunk, true
	}
	c.loading = false
	c.sub.feedIdle() // another cursor may have loaded the chunk
	return extent[spill.Ref]{}, false
}

func (c *cursor) finishLoad(chunk extent[spill.Ref], batches extents[*batch], err error) {
	l, d := c.lane, c.lane.dest
	d.lock()
	defer d.unlock()
	c.loading = false
	if current := l.stored.find(chunk.first); err != nil && current != nil && current.value == chunk.value {
		// Nothing is skipped. Consumers get what precedes the chunk, and fail
		// when it is their turn for it.
		if len(c.pending) > 0 && c.pending[0].first >= chunk.first && len(c.sub.idle) > 0 {
			d.engine.log.Error("cannot read messages back", "destination", d.name.String(), "error", err)
			c.sub.failConsumers(codec.Errorf(codec.CodeStorage, "cannot read messages of %v: %v", d.name, err))
		}
		return
	}
	l.cache(batches)
	c.sub.feedIdle()
	c.readAhead()
}

// cache takes over the batches of one chunk.
func (l *lane) cache(batches extents[*batch]) {
	batches = slices.DeleteFunc(batches, func(e extent[*batch]) bool {
		if !l.needs(e.span) || l.cached.find(e.first) != nil {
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
		slices.SortFunc(l.cached[i:j+len(batches)], func(a, b extent[*batch]) int { return cmp.Compare(a.first, b.first) })
	}
}
