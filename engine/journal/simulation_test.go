package journal

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

var seeds = flag.Uint64("seeds", 500, "how many seeds the simulation runs")

// simulatedOp is the least time that an operation takes on the bubble's clock.
// Each takes a random time more, which interleaves the goroutines by the seed.
const simulatedOp = 8 * time.Millisecond

// TestSimulation holds the journal to a model through a series of processes,
// each of which ends by Close, a kill or a power loss, on a failing disk.
func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { simulate(t, seed) }) }) {
			return
		}
	}
}

type simulation struct {
	t           *testing.T
	rng         *rand.Rand
	fs          *disktest.FS
	segmentSize int64
	nextID      int

	checkpoint Position
	durable    [][]byte // after the checkpoint: applied, or replayed by an Open that succeeded
	doubtful   [][]byte // appended after those
}

func simulate(t *testing.T, seed uint64) {
	s := &simulation{t: t, rng: seeded(seed), fs: disktest.New()}
	s.segmentSize = (2 + s.rng.Int64N(5)) * blockSize
	for range 8 {
		s.process(newFaults(s.fs, s.rng))
	}
	s.fs = s.fs.Crash(s.rng)
	s.fs.SetCapacity(disktest.Unlimited)
	s.checkReplay(open(t, s.fs, s.checkpoint, s.segmentSize))
}

func (s *simulation) process(faults *faults) {
	fs := s.fs
	f, err := tryOpen(s.t, fs, s.checkpoint, s.segmentSize)
	if err == nil {
		s.checkReplay(f)
		s.work(f, faults)
	} else if _, damaged := errors.AsType[*disk.DamageError](err); damaged || !faults.explain(err) {
		s.t.Fatal(err)
	}
	s.fs = faults.die()
	if n := fs.OpenFiles(); n != 0 {
		s.t.Fatalf("%d files are left open", n)
	}
}

func (s *simulation) checkReplay(f *fixture) {
	n := min(max(len(f.replayed), len(s.durable)), len(s.durable)+len(s.doubtful))
	sameRecords(s.t, f.replayed, slices.Concat(s.durable, s.doubtful)[:n])
	s.durable, s.doubtful = f.replayed, nil
}

func (s *simulation) work(f *fixture, faults *faults) {
	var appended [][]byte
	counted := 0 // applied records that are in durable, or behind the checkpoint
	count := func() {
		s.durable, counted = append(s.durable, f.applied[counted:]...), len(f.applied)
	}
	for range s.rng.IntN(30) {
		switch n := s.rng.IntN(20); {
		case n < 12:
			appended = append(appended, s.record())
			f.add(appended[len(appended)-1])
		case n < 14:
			f.Snapshot(func(p Position) {
				count()
				s.checkpoint, s.durable = p, nil
			})
			f.Retire(s.checkpoint)
		case n == 14:
			s.fs.SetCapacity(s.fs.Used() + s.rng.Int64N(s.segmentSize))
		case n == 15:
			s.fs.SetCapacity(disktest.Unlimited)
		}
		time.Sleep(time.Duration(s.rng.Int64N(int64(simulatedOp << s.rng.IntN(5)))))
	}

	switch s.rng.IntN(4) {
	case 0:
		faults.die()
	case 1:
		s.checkHealing(f, faults, len(appended))
	}
	err := f.Close()
	sameRecords(s.t, slices.Concat(f.applied, f.abandoned), appended)
	if (err != nil) != (len(f.abandoned) > 0) {
		s.t.Fatalf("Close abandoned %d records and returned %v", len(f.abandoned), err)
	}
	count()
	s.doubtful = f.abandoned
}

// record often repeats the bytes of others, as resent messages do.
func (s *simulation) record() []byte {
	s.nextID++
	size := [...]int{0, 100, 100, 1500, 1500, 6000, 30_000}[s.rng.IntN(7)]
	if s.rng.IntN(2) == 0 {
		return payload(s.nextID, s.rng.IntN(size+1))
	}
	return append(payload(s.nextID, 8), payload(0, size)...)
}

// checkHealing checks that the journal gets well by itself once the disk does.
func (s *simulation) checkHealing(f *fixture, faults *faults, appended int) {
	if !faults.heal() {
		return
	}
	time.Sleep(time.Minute)
	stats := f.Stats()
	if f.appliedCount() != appended || stats.Err != nil || stats.DiskBytes != s.fs.Used() && !faults.hidSize {
		s.t.Fatalf("%d of %d records applied and %d bytes used, with %+v", f.appliedCount(), appended, s.fs.Used(), stats)
	}
}

// faults is the bad luck of one process.
type faults struct {
	mu       sync.Mutex
	rng      *rand.Rand
	fs, next *disktest.FS
	rate     float64
	kind     disktest.Kind // the only one that fails, if set
	lifetime int           // operations left
	hidSize  bool          // a file may be larger than the journal knows
}

func newFaults(fs *disktest.FS, rng *rand.Rand) *faults {
	f := &faults{rng: seeded(rng.Uint64()), fs: fs, lifetime: 1 + rng.IntN(400>>rng.IntN(4))}
	f.rate = [...]float64{0, 0.02, 0.1}[rng.IntN(3)]
	if rng.IntN(2) == 0 {
		f.kind = [...]disktest.Kind{disktest.OpSync, disktest.OpWrite, disktest.OpSyncDir}[rng.IntN(3)]
		f.rate *= 4
	}
	fs.SetHook(f.hook)
	return f
}

func (f *faults) hook(op disktest.Op) error {
	f.mu.Lock()
	delay := simulatedOp + time.Duration(f.rng.Int64N(int64(simulatedOp)))
	f.lifetime--
	dies := f.lifetime == 0
	var err error
	if (f.kind == "" || f.kind == op.Kind) && f.rng.Float64() < f.rate {
		err = [...]error{syscall.EIO, syscall.ENOSPC}[f.rng.IntN(2)]
		f.hidSize = f.hidSize || op.Kind == disktest.OpSize
		if op.Kind == disktest.OpWrite {
			err = disktest.PartialWrite{Written: f.rng.IntN(op.Length + 1), Err: err}
		}
	}
	f.mu.Unlock()
	time.Sleep(delay)
	if dies {
		f.die()
	}
	return err
}

// die ends the process, if it has not ended, and returns what the next one finds.
func (f *faults) die() *disktest.FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.next != nil:
	case f.rng.IntN(2) == 0:
		f.next = f.fs.Kill()
	default:
		f.next = f.fs.Crash(f.rng)
	}
	return f.next
}

// heal ends the bad luck, and reports whether the process will live.
func (f *faults) heal() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lifetime <= 0 {
		return false
	}
	f.rate, f.lifetime = 0, -1
	f.fs.SetCapacity(disktest.Unlimited)
	return true
}

func (f *faults) explain(err error) bool {
	return errors.Is(err, disktest.ErrCrashed) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC)
}
