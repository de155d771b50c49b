package engine

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

// simulatedOp is the least time that a disk operation takes on a bubble's
// clock. Each takes a random time more, which interleaves the goroutines.
const simulatedOp = 8 * time.Millisecond

// faults fails one process's disk operations at random, and at one of them
// kills the process or cuts its power.
type faults struct {
	fs *disktest.FS

	mu       sync.Mutex
	rng      *rand.Rand
	oneIn    int // how rare an error is; 0 for none
	opsToDie int
	injected bool
	next     *disktest.FS
}

func injectFaults(fs *disktest.FS, rng *rand.Rand) *faults {
	f := &faults{fs: fs, rng: rand.New(rand.NewPCG(rng.Uint64(), 0)), oneIn: pick(rng, []int{0, 0, 12, 40, 150}), opsToDie: -1}
	if rng.IntN(2) == 0 {
		f.opsToDie = rng.IntN(16 << rng.IntN(6))
	}
	fs.SetHook(f.before)
	return f
}

func (f *faults) before(op disktest.Op) error {
	f.mu.Lock()
	delay := simulatedOp + time.Duration(f.rng.Int64N(int64(simulatedOp<<f.rng.IntN(4))))
	f.mu.Unlock()
	// A bubble's clock stands still while a goroutine waits for a mutex, and
	// the spill store holds one across these.
	spillFile := strings.HasPrefix(op.Name, "spill-") || strings.HasPrefix(op.Name, "overflow-")
	if spillFile && op.Kind != disktest.OpSync && op.Kind != disktest.OpRead && op.Kind != disktest.OpRemove {
		runtime.Gosched()
	} else {
		time.Sleep(delay)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.opsToDie--; f.opsToDie == -1 {
		f.dieLocked()
	}
	if f.oneIn == 0 || f.rng.IntN(f.oneIn) > 0 {
		return nil
	}
	f.injected = true
	err := pick(f.rng, []error{syscall.EIO, syscall.ENOSPC})
	if op.Kind == disktest.OpWrite {
		return disktest.PartialWrite{Written: f.rng.IntN(op.Length + 1), Err: err}
	}
	return err
}

// die ends the process if it still lives, and returns what the next one finds.
func (f *faults) die() *disktest.FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dieLocked()
	return f.next
}

func (f *faults) dieLocked() {
	if f.next != nil {
		return
	}
	if f.injected = true; f.rng.IntN(3) == 0 {
		f.next = f.fs.Kill()
	} else {
		f.next = f.fs.Crash(f.rng)
	}
}

// heal ends the faults, and reports whether the process is still alive.
func (f *faults) heal() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.oneIn, f.opsToDie = 0, -1
	f.fs.SetCapacity(disktest.Unlimited)
	return f.next == nil
}

func (f *faults) any() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.injected
}

func (f *faults) explain(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || f.any() && (errors.Is(err, syscall.EIO) || errors.Is(err, disktest.ErrCrashed))
}
