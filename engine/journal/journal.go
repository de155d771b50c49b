package journal

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/engine/disk"
)

var (
	// ErrClosed is what Append returns once Close has begun.
	ErrClosed = errors.New("journal: closed")
	// ErrTooLarge is what Append returns for a record of 2 GiB or more.
	ErrTooLarge = errors.New("journal: a record must be smaller than 2 GiB")
)

const defaultSegmentSize = 32 << 20

// Position is the place just after a group. The zero value is the start of a
// new journal.
type Position struct {
	Segment uint64
	Offset  int64
	Index   uint64
	Chain   uint32
}

// orStart spells out the zero value.
func (p Position) orStart() Position {
	return cmp.Or(p, Position{Segment: 1, Offset: blockSize})
}

// Options configures a journal whose records each carry a T to Apply. Any of
// the functions may be nil.
type Options[T any] struct {
	// SegmentSize is the size that segments work up to: 32 MiB by default, and
	// at least 8 KiB. A segment grows past it when the next one is not ready.
	SegmentSize int64
	// Replay receives each record after Open's position, in order, during Open.
	// The record is borrowed. An error stops Open.
	Replay func(record []byte) error
	// Apply receives the values of each committed group, in order, on one
	// goroutine. The slice is borrowed. err is set only for records that Close
	// had to abandon, which the next Open may or may not replay. Apply may call
	// Append, Retire and Stats, but not Snapshot or Close.
	Apply func(values []T, err error)
	// Urgency is called from Append. Without it, every record is [Awaited].
	Urgency func(T) Urgency
	// Passed follows each group's Replay or Apply, with the position after it.
	Passed func(Position)
	// Changed is called when the applied position enters a new segment, so that
	// a checkpoint could retire one, and when Stats().Err changes. It must not
	// block, and may be called from several goroutines, even before Open returns.
	Changed func()
	// Synced is told how long each group took to write and sync. It must not block.
	Synced func(time.Duration)
}

// Stats describes a journal at about one moment.
type Stats struct {
	Unretired int64  // bytes committed since the last Retire position, or Open's
	DiskBytes int64  // size of all segment files
	Room      int64  // bytes that can be written without a file growing; a group takes a multiple of 4 KiB
	Syncs     uint64 // groups committed since Open, with one sync each
	Err       error  // why the journal cannot write, or has no next segment; nil when well
}

// Journal is an open journal. It is safe for concurrent use.
type Journal[T any] struct {
	apply   func([]T, error)
	urgency func(T) Urgency
	changed func()
	synced  func(time.Duration)
	passed  func(Position)
	queue   queue[T]
	pool    *pool
	writer  *writer

	applying sync.Mutex // held during apply; guards applied
	applied  Position

	running   sync.WaitGroup
	abandoned error // why the committer gave up; its own until it has stopped
	closeOnce sync.Once
}

// Open replays the records after from, makes them durable, and starts the
// journal. Wrong or missing bytes give a [*disk.DamageError].
//
// Segments before from are recycled, so the checkpoint that holds from must be
// durable but for its directory entry, which Open syncs.
func Open[T any](fs disk.FS, from Position, opts Options[T]) (*Journal[T], error) {
	j := &Journal[T]{apply: opts.Apply, urgency: opts.Urgency, changed: opts.Changed, synced: opts.Synced, passed: opts.Passed}
	if j.urgency == nil {
		j.urgency = func(T) Urgency { return Awaited }
	}
	if j.passed == nil {
		j.passed = func(Position) {}
	}
	if j.apply == nil {
		j.apply = func([]T, error) {}
	}
	if j.changed == nil {
		j.changed = func() {}
	}
	if j.synced == nil {
		j.synced = func(time.Duration) {}
	}
	j.pool = newPool(fs, max(2*blockSize, roundUp(cmp.Or(opts.SegmentSize, defaultSegmentSize))), j.changed)
	end, err := recoverSegments(j.pool, from, opts.Replay, j.passed)
	if err != nil {
		j.pool.closeFiles()
		return nil, err
	}
	j.applied = end
	j.writer = newWriter(j.pool, end, j.changed)
	j.queue.init()
	j.pool.start()
	j.running.Go(j.commitLoop)
	return j, nil
}

// Append queues the record head+body. head is copied; body may be nil, and is
// borrowed until Apply sees value. Append never waits for the disk, so the
// caller must bound what it has outstanding.
func (j *Journal[T]) Append(head, body []byte, value T) error {
	if int64(len(head))+int64(len(body)) > math.MaxInt32 {
		return ErrTooLarge
	}
	return j.queue.add(head, body, recordChecksum(head, body), value, j.urgency(value))
}

// Snapshot runs f while no Apply runs, with the position of the last applied
// group. It works after Close too.
func (j *Journal[T]) Snapshot(f func(Position)) {
	j.applying.Lock()
	defer j.applying.Unlock()
	f(j.applied)
}

// Retire says that a durable checkpoint covers everything up to p, which came
// from Snapshot. The segments before p's are recycled in the background, or
// after Close, by the next Open.
func (j *Journal[T]) Retire(p Position) { j.pool.retire(p) }

// Stats takes no lock.
func (j *Journal[T]) Stats() Stats {
	retired := j.pool.retiredBytes.Load() // first, so that Unretired is never negative
	return Stats{
		Unretired: j.pool.committedBytes.Load() - retired,
		DiskBytes: j.pool.diskBytes.Load(),
		Room:      j.pool.spareRoom.Load() + j.writer.room.Load(),
		Syncs:     j.writer.syncs.Load(),
		Err:       cmp.Or(j.writer.trouble.get(), j.pool.trouble.get()),
	}
}

// Close commits and applies what was appended, and stops the journal. If the
// disk keeps failing, it abandons the rest and returns why. It is idempotent.
func (j *Journal[T]) Close() error {
	j.closeOnce.Do(func() {
		j.queue.close()
		j.running.Wait()
		j.writer.markEnd()
		j.pool.stop()
	})
	return j.abandoned
}

// trouble is an error that comes and goes. One goroutine sets it; any may read.
type trouble struct {
	err     atomic.Pointer[error]
	changed func()
}

func (t *trouble) get() error {
	if err := t.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (t *trouble) set(err error) {
	if old := t.err.Swap(&err); old == nil || (*old).Error() != err.Error() {
		t.changed()
	}
}

func (t *trouble) clear() {
	if t.err.Swap(nil) != nil {
		t.changed()
	}
}
