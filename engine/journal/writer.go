package journal

import (
	"errors"
	"hash/crc32"
	"sync/atomic"
	"syscall"
	"time"
)

// maxGroupSize bounds a group of several records, and so the memory of recovery.
// It is large enough to keep a disk busy that takes 5 ms to sync.
const maxGroupSize = 8 << 20

// writer lays groups into segments. Apart from its atomics, it belongs to the
// committer.
type writer struct {
	pool      *pool
	run       uint64
	committed Position
	home      *segment // holds committed
	current   *segment // takes the next group: home, or a later one with none yet
	offset    int64    // of the next group in current
	took      time.Duration

	// The group being written.
	header  groupHeader
	encoded [groupHeaderSize]byte
	vectors [][]byte

	room    atomic.Int64
	syncs   atomic.Uint64
	trouble trouble
}

func newWriter(p *pool, end Position, changed func()) *writer {
	home := p.live[len(p.live)-1]
	w := &writer{pool: p, run: newSalt(), committed: end, home: home, current: home, offset: end.Offset}
	w.trouble.changed = changed
	w.publishRoom()
	return w
}

// compose makes the next group from as many records as suit its place, and
// returns their number.
func (w *writer) compose(staged []byte, records []record) int {
	least := groupSize(records[0].length())
	w.place(least)
	limit := min(maxGroupSize, w.pool.segmentSize-blockSize)
	if room := w.room.Load(); least <= room {
		limit = min(limit, room)
	}

	var (
		n      int
		length int64
		digest uint32
	)
	w.vectors = append(w.vectors[:0], w.encoded[:])
	unsent := records[0].start // staged bytes from here on have no vector yet
	for _, r := range records {
		if n > 0 && groupSize(length+r.length()) > limit {
			break
		}
		n++
		length += r.length()
		digest = crc32.Update(digest, castagnoli, staged[r.start:r.start+frameSize])
		if r.body != nil {
			w.vectors = append(w.vectors, staged[unsent:r.end], r.body)
			unsent = r.end
		}
	}
	w.vectors = append(w.vectors, staged[unsent:records[n-1].end], zeros[:groupSize(length)-groupHeaderSize-length])
	w.header = groupHeader{
		index: w.committed.Index + 1, synced: w.committed.Index, length: uint64(length),
		run: w.run, previous: w.committed.Chain, digest: digest,
	}
	return n
}

// place moves to a spare segment if that suits a group of this size better.
// It never waits for one: a file can always try to grow.
func (w *writer) place(size int64) {
	if size <= w.room.Load() {
		return
	}
	if w.current.failure != nil || w.offset > blockSize && w.offset+size > w.pool.segmentSize {
		size = 0 // any spare will do
	}
	next := w.pool.take(size)
	if next == nil {
		return
	}
	w.current.close()
	if w.current != w.home && w.current.failure != nil {
		w.pool.discard(w.current)
	}
	w.current, w.offset = next, blockSize
	w.publishRoom()
}

// write tries once to make the composed group durable.
func (w *writer) write() error {
	size := groupSize(int64(w.header.length))
	if w.trouble.get() != nil {
		w.place(size)
	}
	if err := w.writeAndSync(size); err != nil {
		w.publishRoom()
		w.trouble.set(err)
		return err
	}
	clear(w.vectors)
	w.offset += size
	w.committed = Position{w.current.number, w.offset, w.header.index, chainValue(w.encoded[:])}
	if w.home != w.current {
		w.markEnd()
		w.home = w.current
	}
	w.pool.committedBytes.Add(size)
	w.syncs.Add(1)
	w.publishRoom()
	w.trouble.clear()
	return nil
}

func (w *writer) writeAndSync(size int64) error {
	s := w.current
	if s.failure != nil {
		return s.failure
	}
	start := time.Now()
	w.header.encode(&w.encoded, s.salt, w.offset)
	if err := s.file.WriteAt(w.vectors, w.offset); err != nil {
		_ = w.pool.measure(s) // if this fails too, DiskBytes is low until the file is recycled
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			s.failure = err
		}
		return err
	}
	w.pool.grew(s, w.offset+size)
	s.failure = s.file.Sync()
	w.took = time.Since(start)
	return s.failure
}

// markEnd has the committed position noted in the segment that held it so far.
func (w *writer) markEnd() {
	if w.committed.Index > 0 {
		w.pool.mark(w.home, mark{segment: w.committed.Segment, index: w.committed.Index})
	}
}

func (w *writer) publishRoom() {
	room := w.current.roomAfter(w.offset)
	if w.current.failure != nil {
		room = 0
	}
	w.room.Store(room)
}
