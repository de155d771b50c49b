package engine

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/spill"
)

// The journal's size, in segments. A segment is a 32nd of the disk that the
// broker may use, within these bounds, and so is a spill file.
const (
	checkpointSegments = 2 // this many start a checkpoint
	holdSegments       = 6 // and this many hold producers until it ends
	journalSegments    = 8 // so this many are kept back from messages
	minFileSize        = 256 << 10
	maxFileSize        = 32 << 20
)

// store is the engine's side of the data directory.
type store struct {
	engine    *Engine
	fs        disk.FS
	journal   Log
	spill     *spill.Store
	manifest  *manifestFiles
	fileSize  int64
	diskLimit int64

	started     atomic.Bool  // whether recovery is over
	behind      atomic.Bool  // see [Replica.CaughtUp]
	volume      atomic.Int64 // what our files and the free space add up to
	uncommitted atomic.Int64 // records
	spilled     atomic.Int64
	reserved    atomic.Int64                // the size of the reserve file
	deleted     atomic.Int64                // destinations, since the last checkpoint
	crowded     atomic.Pointer[destination] // the last whose sender had to wait for disk space
	spillErr    fault
	keeperErr   fault

	keeping  sync.Mutex // held by whoever checkpoints, compacts or reclaims
	spilling sync.Mutex // held while a chunk is chosen, written and entered
	loader   loader
	changed  []*destination // since the last checkpoint; the apply lock guards it
	moved    []spill.Ref    // chunks that were copied, but that the manifest still names
	copied   int64          // the size of their copies

	chores  chan struct{} // wakes the keeper
	stop    chan struct{}
	running sync.WaitGroup
}

// fault is why a background job last failed, until it next succeeds.
type fault struct{ err atomic.Pointer[error] }

func (f *fault) get() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}

// report records a job's outcome, and logs a change.
func (s *store) report(f *fault, job string, err error) {
	if err == nil {
		if f.err.Swap(nil) != nil {
			s.engine.log.Info("storage works again", "job", job)
		}
	} else if f.err.Swap(&err) == nil {
		s.engine.log.Error("storage failed; producers are held back until it works again", "job", job, "error", err)
		signal(s.chores)
	}
}

func (s *store) wakeKeeper() { signal(s.chores) }

func (s *store) start() {
	s.started.Store(true)
	s.running.Go(s.runPager)
	s.running.Go(s.runLoader)
	s.running.Go(s.runKeeper)
}

func (s *store) close() error {
	err := s.journal.Close()
	close(s.stop)
	s.running.Wait()
	if err == nil && s.journal.Stats().Unretired > 0 {
		if err := s.checkpoint(); err != nil {
			s.engine.log.Warn("the last checkpoint failed; the next start will replay the journal", "error", err)
		}
	}
	return errors.Join(err, s.spill.Close())
}

func (s *store) failure() error {
	return cmp.Or(s.journal.Stats().Err, s.spillErr.get(), s.keeperErr.get())
}

// capacity returns the disk space that messages may take.
func (s *store) capacity() int64 {
	space := s.volume.Load() - s.fileSize // other programs need a little too
	if s.diskLimit > 0 {
		space = min(space, s.diskLimit)
	}
	return space - journalSegments*s.fileSize
}

// room returns the disk space that is neither used nor spoken for. Every
// accepted or promised byte has its place in a spill file kept, so that a
// checkpoint never lacks space.
func (s *store) room() (int64, shortage) {
	stats := s.journal.Stats()
	switch {
	case stats.Err != nil || s.spillErr.get() != nil || s.keeperErr.get() != nil:
		return 0, diskFailed
	case stats.Unretired > holdSegments*s.fileSize:
		return 0, journalBehind
	}
	return s.spare(), diskFull
}

func (s *store) spare() int64 {
	// A promised byte may need the journal and a spill file at once.
	taken := s.spill.Size() + s.reserved.Load() + s.engine.budget.unspilled.Load() + 2*s.engine.budget.promised.Load()
	return s.capacity() - taken - max(s.journal.Stats().DiskBytes-journalSegments*s.fileSize, 0)
}

func (s *store) describeLimit() string {
	if s.diskLimit > 0 && s.diskLimit <= s.volume.Load()-s.fileSize {
		return fmt.Sprintf("the broker is at its disk limit of %s", sizeText(s.diskLimit))
	}
	return "the broker's disk is full"
}

func (s *store) measureVolume() error {
	free, err := s.fs.Free()
	if err == nil {
		free = min(free, 1<<56) // some file systems claim to be endless
		s.volume.Store(free + s.spill.Size() + s.reserved.Load() + s.journal.Stats().DiskBytes)
	}
	return err
}
