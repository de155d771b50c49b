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

// A scan reads this many chunks ahead of need.
const readAheadChunks = 8

// loader is the line of scans that want a chunk read back.
type loader struct {
	wake chan struct{}
	mu   sync.Mutex
	line []*scan
}

func (ld *loader) add(sc *scan) {
	ld.mu.Lock()
	ld.line = append(ld.line, sc)
	ld.mu.Unlock()
	signal(ld.wake)
}

func (ld *loader) takeAll() []*scan {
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

// loadRound reads one chunk for each scan in line, and reports whether any
// of them got further.
func (s *store) loadRound() bool {
	line := s.loader.takeAll()
	progress := len(line) == 0
	for _, sc := range line {
		wanted, ok := sc.takeTurn()
		if !ok || s.load(sc, wanted) {
			progress = true
		} else {
			s.loader.add(sc)
		}
	}
	return progress
}

// load returns false if it lacks memory or a descriptor for now.
func (s *store) load(sc *scan, wanted extent[chunk]) bool {
	if !s.makeRoomToLoad(wanted.value.Size) {
		return false
	}
	batches, err := s.readChunk(sc.cursor.lane, wanted)
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return false
	}
	sc.finishLoad(wanted, batches, err)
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

// upcoming returns the stretch of the lane that holds sc's next chunks.
func (sc *scan) upcoming(chunks int) span {
	l := sc.cursor.lane
	first, ok := sc.first()
	if !ok {
		return span{}
	}
	if i := l.stored.search(first) + chunks; i < len(l.stored) {
		return span{first, l.stored[i].first}
	}
	return span{first, l.end}
}

// nextToLoad returns the first upcoming chunk that is not in memory. When
// memory is tight, only the chunk that a consumer needs now will do.
func (sc *scan) nextToLoad() *extent[chunk] {
	l, s := sc.cursor.lane, sc.cursor.sub
	if len(l.stored) == 0 || len(s.feeds) == 0 || sc.class == nil && s.picking {
		return nil
	}
	chunks := readAheadChunks
	if l.dest.engine.budget.tight() {
		chunks = 1
	}
	ahead := sc.upcoming(chunks)
	for seq, ok := ahead.first, true; ok && seq < ahead.end; {
		holder := l.stored.find(seq)
		if holder == nil || l.cached.find(seq) == nil {
			return holder
		}
		seq, ok = sc.next(holder.end)
	}
	return nil
}

func (sc *scan) readAhead() {
	if !sc.loading && sc.nextToLoad() != nil {
		sc.loading = true
		sc.cursor.lane.dest.engine.store.loader.add(sc)
	}
}

func (sc *scan) takeTurn() (extent[chunk], bool) {
	s := sc.cursor.sub
	s.dest.lock()
	defer s.dest.unlock()
	if wanted := sc.nextToLoad(); wanted != nil {
		return *wanted, true
	}
	sc.loading = false
	sc.wakeReaders() // another scan may have loaded the chunk
	return extent[chunk]{}, false
}

func (sc *scan) wakeReaders() {
	if s := sc.cursor.sub; sc.class != nil {
		s.wake(sc.class, len(sc.class.idle))
	} else {
		s.feedIdle()
	}
}

func (sc *scan) finishLoad(read extent[chunk], batches extents[resident], err error) {
	l, s, d := sc.cursor.lane, sc.cursor.sub, sc.cursor.lane.dest
	d.lock()
	defer d.unlock()
	sc.loading = false
	switch {
	case l.current(read) == nil:
		releaseAll(batches)
	case err == nil:
		l.cache(batches)
	case len(s.feeds) == 0:
		return
	default:
		// Nothing is skipped. Consumers get what precedes the chunk, and fail
		// when it is their turn for it.
		k := cmp.Or(sc.class, s.classes[0])
		if first, ok := sc.first(); ok && first >= read.first && first < read.end && len(k.idle) > 0 {
			d.engine.log.Error("cannot read messages back", "destination", d.name.String(), "error", err)
			s.failFeeds(k.feeds, codec.Errorf(codec.CodeStorage, "cannot read messages of %v: %v", d.name, err))
		} else if next := sc.nextToLoad(); next != nil && next.first != read.first {
			sc.readAhead() // messages were returned, taken or evicted during the read
		}
		return
	}
	sc.wakeReaders()
	sc.readAhead()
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
