package journal

import (
	"errors"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

// failGroupSyncs fails every sync of a group, but none of a segment's preparation.
func failGroupSyncs(t *testing.T, fs *disktest.FS) {
	var mu sync.Mutex
	hasGroup, failed := map[string]bool{}, map[string]bool{}
	fs.SetHook(func(op disktest.Op) error {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case op.Kind == disktest.OpWrite && failed[op.Name]:
			t.Errorf("%s was written after its sync failed", op.Name)
		case op.Kind == disktest.OpWrite:
			hasGroup[op.Name] = op.Offset >= blockSize
		case op.Kind == disktest.OpSync && hasGroup[op.Name]:
			failed[op.Name] = true
			return syscall.EIO
		}
		return nil
	})
}

func TestFailedSyncsAreRetriedElsewhereWithoutPilingUpFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		f := open(t, fs, Position{}, 4*blockSize)
		f.commit(payload(0, 100))
		failGroupSyncs(t, fs)
		f.add(payload(1, 100))
		time.Sleep(time.Minute)
		synctest.Wait()
		if err := f.Stats().Err; !errors.Is(err, syscall.EIO) || f.appliedCount() != 1 || f.changes == 0 {
			t.Errorf("Err is %v, with %d records applied and %d calls of Changed", err, f.appliedCount(), f.changes)
		}
		if names := list(t, fs); len(names) > 3 {
			t.Errorf("files piled up: %v", names)
		}

		fs.SetHook(nil)
		time.Sleep(time.Second)
		must(t, f.Stats().Err)
		fs = fs.Crash(seeded(1))
		must(t, f.Close())
		sameRecords(t, open(t, fs, Position{}, 4*blockSize).replayed, [][]byte{payload(0, 100), payload(1, 100)})
	})
}

func TestCloseAbandonsWhatCannotBeWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		f := open(t, fs, Position{}, 4*blockSize)
		want := f.commit(payload(0, 100))
		failGroupSyncs(t, fs)
		for i := range 3 {
			f.add(payload(i, 100))
			synctest.Wait()
		}
		for range 2 {
			if err := f.Close(); !errors.Is(err, syscall.EIO) {
				t.Errorf("Close: %v", err)
			}
		}
		if len(f.abandoned) != 3 || f.position() != want || fs.OpenFiles() != 0 {
			t.Errorf("%d records abandoned at %+v, with %d files open", len(f.abandoned), f.position(), fs.OpenFiles())
		}
	})
}

func TestFullDiskIsReportedEarlyAndRetiringKeepsTheJournalGoing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segmentSize = 4 * blockSize
		fs := disktest.New()
		fs.SetCapacity(2 * segmentSize)
		f := open(t, fs, Position{}, segmentSize)
		for i := range 4 {
			f.commit(payload(i, 100))
		}
		synctest.Wait()
		if stats := f.Stats(); !errors.Is(stats.Err, syscall.ENOSPC) || stats.Room != 2*blockSize {
			t.Errorf("in the last segment: %+v", stats)
		}

		fs = fs.Kill()
		must(t, f.Close())
		f = open(t, fs, Position{}, segmentSize)
		for i := range 30 {
			f.Retire(f.position())
			synctest.Wait()
			must(t, f.Stats().Err)
			f.commit(payload(i, 100))
		}
	})
}

func TestWritingResumesWhenSpaceReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		fs.SetCapacity(10 * blockSize)
		f := open(t, fs, Position{}, 4*blockSize)
		f.add(payload(0, 100<<10))
		time.Sleep(time.Minute)
		if err := f.Stats().Err; !errors.Is(err, syscall.ENOSPC) || f.appliedCount() != 0 || len(list(t, fs)) > 2 {
			t.Errorf("Err is %v, with %d records applied, in %v", err, f.appliedCount(), list(t, fs))
		}
		fs.SetCapacity(disktest.Unlimited)
		time.Sleep(time.Second)
		must(t, f.Stats().Err)
		must(t, f.Close())
		sameRecords(t, open(t, fs, Position{}, 4*blockSize).replayed, [][]byte{payload(0, 100<<10)})
	})
}

// A torn group stays cut even if a later torn write supplies what it lacked.
func TestTornGroupNeverComesBack(t *testing.T) {
	s := newSample(t, false)
	offset := s.ends[7].Offset - blockSize
	for seed := range uint64(20) {
		fs := s.with(t, 3, flipAt(offset))
		f := open(t, fs, Position{}, sampleSegment)
		fs = fs.Crash(seeded(seed))
		must(t, f.Close())
		writeFile(t, fs, segmentName(3), flipAt(offset)(readFile(t, fs, segmentName(3))))
		sameRecords(t, open(t, fs, Position{}, sampleSegment).replayed, s.records[:7])
	}
}

func TestFailedSyncDoesNotWaitForAFullSizedSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		f := open(t, fs, Position{}, 0)
		f.commit(payload(0, 8<<20))
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpSync && op.Name == segmentName(2) {
				return syscall.EIO
			}
			if op.Kind == disktest.OpSync {
				time.Sleep(time.Second)
			}
			return nil
		})
		f.add(payload(1, 100))
		time.Sleep(5 * time.Second)
		if f.appliedCount() != 2 {
			t.Errorf("still waiting, with %+v", f.Stats())
		}
	})
}
