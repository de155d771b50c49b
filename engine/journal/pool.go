package journal

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/engine/disk"
)

// segment is one file. The committer owns it while it is current, and the
// preparer at all other times.
type segment struct {
	number  uint64
	salt    uint64
	size    int64
	file    disk.File // open only while spare or current
	failure error     // once set, nothing more is written to the file
	// base turns an offset into a count of committed bytes. pool.mu guards it.
	base int64
}

func (s *segment) name() string { return segmentName(s.number) }

func (s *segment) roomAfter(offset int64) int64 { return max(0, s.size/blockSize*blockSize-offset) }

// close ignores errors: whatever matters in the file has been synced.
func (s *segment) close() {
	if s.file != nil {
		_ = s.file.Close()
		s.file = nil
	}
}

// pendingMark is a mark that the preparer has yet to write.
type pendingMark struct {
	in *segment
	mark
}

// pool passes segments round: spare, live, retired, and spare again.
type pool struct {
	fs          disk.FS
	segmentSize int64
	nextNumber  uint64 // the preparer's

	mu      sync.Mutex // never held during I/O
	spares  []*segment // ready for groups, in order
	live    []*segment // not yet covered by a checkpoint, in order; the last is current
	retired []*segment // to recycle or remove
	marks   []pendingMark

	// Counted from Open's position.
	committedBytes, retiredBytes atomic.Int64

	diskBytes, spareRoom atomic.Int64
	hurry                atomic.Bool // a small spare now is better than a full one later
	trouble              trouble

	wake     chan struct{}
	stopping chan struct{}
	running  sync.WaitGroup
}

func newPool(fs disk.FS, segmentSize int64, changed func()) *pool {
	p := &pool{
		fs: fs, segmentSize: segmentSize, nextNumber: 1,
		wake: make(chan struct{}, 1), stopping: make(chan struct{}),
	}
	p.trouble.changed = changed
	return p
}

func (p *pool) start() { p.running.Go(p.prepareLoop) }

// stop ends the preparer. The committer must have stopped.
func (p *pool) stop() {
	close(p.stopping)
	p.hurry.Store(true)
	p.running.Wait()
	p.closeFiles()
}

func (p *pool) closeFiles() {
	p.mu.Lock()
	segments := slices.Concat(p.live, p.spares)
	p.mu.Unlock()
	for _, s := range segments {
		s.close()
	}
}

// update changes the lists and has the preparer look at them.
func (p *pool) update(change func()) {
	p.mu.Lock()
	change()
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *pool) addSpare(s *segment) {
	p.update(func() {
		p.spares = append(p.spares, s)
		p.spareRoom.Add(s.roomAfter(blockSize))
	})
}

// take makes the next spare current, if there is one with this much room.
// Asking for no room at all hurries the preparer.
func (p *pool) take(room int64) (s *segment) {
	p.mu.Lock()
	ready := len(p.spares) > 0 && p.spares[0].roomAfter(blockSize) >= room
	if len(p.spares) == 0 && room == 0 {
		p.hurry.Store(true)
	}
	p.mu.Unlock()
	if !ready {
		return nil
	}
	p.update(func() {
		s = p.spares[0]
		s.base = p.committedBytes.Load() - blockSize
		p.spares, p.live = p.spares[1:], append(p.live, s)
		p.spareRoom.Add(-s.roomAfter(blockSize))
		p.hurry.Store(false)
	})
	return s
}

// discard gives up a segment that holds no committed group.
func (p *pool) discard(s *segment) {
	p.update(func() {
		p.live = slices.DeleteFunc(p.live, func(other *segment) bool { return other == s })
		p.retired = append(p.retired, s)
	})
}

func (p *pool) retire(at Position) {
	p.update(func() {
		i := slices.IndexFunc(p.live, func(s *segment) bool { return s.number == at.Segment })
		if i < 0 {
			return
		}
		p.retiredBytes.Store(max(p.retiredBytes.Load(), p.live[i].base+at.Offset))
		p.retired = append(p.retired, p.live[:i]...)
		p.live = p.live[i:]
	})
}

func (p *pool) mark(in *segment, m mark) {
	p.update(func() { p.marks = append(p.marks, pendingMark{in, m}) })
}

// open opens a segment's file and learns its size.
func (p *pool) open(s *segment) (err error) {
	if s.file, err = p.fs.Open(s.name()); err != nil {
		return err
	}
	return p.measure(s)
}

func (p *pool) measure(s *segment) error {
	size, err := s.file.Size()
	p.grew(s, size)
	return err
}

// grew records that a file has at least this size.
func (p *pool) grew(s *segment, size int64) {
	if size > s.size {
		p.diskBytes.Add(size - s.size)
		s.size = size
	}
}

func writeDurably(f disk.File, b []byte, offset int64) error {
	if err := f.WriteAt([][]byte{b}, offset); err != nil {
		return err
	}
	return f.Sync()
}
