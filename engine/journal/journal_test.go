package journal

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestReplaysWhatFollowsThePosition(t *testing.T) {
	const fills = blockSize - groupHeaderSize - frameSize
	onBothDisks(t, func(t *testing.T, fs disk.FS) {
		f := open(t, fs, Position{}, 32<<10)
		positions := []Position{{}}
		for i, size := range []int{0, 1, copyLimit + 10, copyLimit + 11, fills, fills + 1, 100 << 10, 5, 20 << 10, 20 << 10} {
			positions = append(positions, f.commit(payload(i, size)))
		}
		must(t, f.Close())
		for i, from := range positions {
			again := open(t, fs, from, 32<<10)
			sameRecords(t, again.replayed, f.applied[i:])
			if got, want := again.position(), f.position(); got != want {
				t.Errorf("recovered to %+v, want %+v", got, want)
			}
			must(t, again.Close())
		}
	})
}

func TestConcurrentAppendsAreAppliedAndReplayedInOneOrder(t *testing.T) {
	onBothDisks(t, func(t *testing.T, fs disk.FS) {
		f := open(t, fs, Position{}, 4<<20)
		var senders sync.WaitGroup
		for sender := range 4 {
			senders.Go(func() {
				for i := range 1500 {
					f.add(payload(sender*10_000+i, 900+i%600))
				}
			})
		}
		senders.Wait()
		must(t, f.Close())
		if len(f.applied) != 6000 {
			t.Fatalf("Close applied %d records of 6000", len(f.applied))
		}
		again := open(t, fs, Position{}, 4<<20)
		sameRecords(t, again.replayed, f.applied)
		must(t, again.Close())
	})
}

func TestRecordLargerThanSegmentAndGroup(t *testing.T) {
	fs := realDir(t)
	f := open(t, fs, Position{}, 0)
	f.add(payload(1, 100))
	f.add(payload(2, 65<<20))
	must(t, f.Append(payload(3, 5000), nil, payload(3, 5000)))
	must(t, f.Close())
	sameRecords(t, open(t, fs, Position{}, 0).replayed, f.applied)
}

func TestWhatGathersDuringASyncIsOneBoundedGroup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		f := open(t, fs, Position{}, 0)
		synctest.Wait()
		release := make(chan struct{})
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpSync {
				<-release
			}
			return nil
		})
		f.add(payload(0, 10))
		synctest.Wait()
		for i := range 10 {
			f.add(payload(i, 1<<20))
		}
		if f.appliedCount() != 0 {
			t.Error("a record was applied before its sync")
		}
		close(release)
		must(t, f.Close())
		if want := []int{1, 7, 3}; !slices.Equal(f.groups, want) || f.Stats().Syncs != 3 {
			t.Errorf("groups of %v with %d syncs, want %v", f.groups, f.Stats().Syncs, want)
		}
	})
}

func TestALeisurelyRecordSharesTheNextSyncOrGetsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		groups := make(chan int, 3)
		j, err := Open(disktest.New(), Position{}, Options[Urgency]{
			Apply: func(values []Urgency, _ error) { groups <- len(values) }, Urgency: func(u Urgency) Urgency { return u },
		})
		must(t, err)
		defer j.Close()
		start := time.Now()
		for _, u := range []Urgency{Leisurely, Leisurely, Prompt} {
			must(t, j.Append(nil, nil, u))
			synctest.Wait()
		}
		if n := <-groups; n != 3 || time.Since(start) > 0 {
			t.Errorf("a group of %d after %v", n, time.Since(start))
		}
		must(t, j.Append(nil, nil, Leisurely))
		if n := <-groups; n != 1 || time.Since(start) != linger {
			t.Errorf("a group of %d after %v", n, time.Since(start))
		}
	})
}

func TestAppendCopiesTheHead(t *testing.T) {
	fs := disktest.New()
	f := open(t, fs, Position{}, 0)
	f.Snapshot(func(Position) {
		for range 2 {
			head := []byte("head")
			must(t, f.Append(head, nil, nil))
			clear(head)
		}
	})
	must(t, f.Close())
	sameRecords(t, open(t, fs, Position{}, 0).replayed, [][]byte{[]byte("head"), []byte("head")})
}

func TestAppendAllocatesNothing(t *testing.T) {
	applied := make(chan int, 1)
	j, err := Open(realDir(t), Position{}, Options[int]{Apply: func(values []int, _ error) { applied <- values[0] }})
	must(t, err)
	defer j.Close()
	body := payload(0, 2000)
	if allocs := testing.AllocsPerRun(500, func() {
		var head [24]byte
		must(t, j.Append(head[:], body, 1))
		<-applied
	}); allocs > 0 {
		t.Errorf("%v allocations for each record", allocs)
	}
}

func TestRecordTooLargeForItsFrameIsRefused(t *testing.T) {
	half := make([]byte, 1<<30) // never touched
	if err := open(t, disktest.New(), Position{}, 0).Append(half, half, nil); !errors.Is(err, ErrTooLarge) {
		t.Errorf("Append: %v", err)
	}
}

func TestCloseIsFinalAndIdempotent(t *testing.T) {
	onBothDisks(t, func(t *testing.T, fs disk.FS) {
		f := open(t, fs, Position{}, 0)
		want := f.commit(payload(0, 10))
		must(t, f.Close())
		must(t, f.Close())
		if err := f.Append(nil, nil, nil); !errors.Is(err, ErrClosed) {
			t.Errorf("Append after Close: %v", err)
		}
		f.Retire(f.position())
		if got := f.position(); got != want || f.Stats().Unretired != 0 {
			t.Errorf("after Close: %+v and %+v", got, f.Stats())
		}
	})
}

func TestReplayErrorStopsOpen(t *testing.T) {
	onBothDisks(t, func(t *testing.T, fs disk.FS) {
		f := open(t, fs, Position{}, 0)
		f.commit(payload(0, 10))
		must(t, f.Close())
		_, err := Open(fs, Position{}, Options[int]{Replay: func([]byte) error { return bytes.ErrTooLarge }})
		if !errors.Is(err, bytes.ErrTooLarge) {
			t.Errorf("Open: %v", err)
		}
	})
}

func TestRetiredSegmentsAreRecycledAndTheirGroupsNeverReplay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const segmentSize = 4 * blockSize
		fs := disktest.New()
		f := open(t, fs, Position{}, segmentSize)
		for i := range 31 {
			f.commit(payload(i, 100))
		}
		if got := f.Stats().Unretired; got != 31*blockSize || f.changes != 10 {
			t.Errorf("%d bytes unretired and %d calls of Changed", got, f.changes)
		}
		f.Retire(f.position())
		synctest.Wait()
		want := Stats{DiskBytes: (1 + maxSpares) * segmentSize, Room: (2 + 3*maxSpares) * blockSize, Syncs: 31}
		if got := f.Stats(); got != want || fs.Used() != want.DiskBytes {
			t.Errorf("got %+v with %d bytes on disk, want %+v", got, fs.Used(), want)
		}

		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpCreate {
				t.Error("a file was created while others could be recycled")
			}
			return nil
		})
		var from Position
		for i := range 60 {
			from = f.commit(payload(i, 100))
			f.Retire(from)
		}
		f.commit(payload(99, 100))
		must(t, f.Close())
		again := open(t, fs, from, segmentSize)
		sameRecords(t, again.replayed, [][]byte{payload(99, 100)})
		if got := again.Stats().Unretired; got != blockSize {
			t.Errorf("%d bytes unretired after a restart", got)
		}
	})
}

func TestSegmentsStartSmallAndFollowTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		f := open(t, fs, Position{}, 4<<20)
		synctest.Wait()
		if fs.Used() != 2*firstSize {
			t.Errorf("an idle journal takes %d bytes", fs.Used())
		}
		for i := range 100 {
			f.commit(payload(i, 40<<10))
		}
		synctest.Wait()
		if size := len(readFile(t, fs, slices.Max(list(t, fs)))); size != 4<<20 {
			t.Errorf("a busy journal prepares %d bytes", size)
		}
	})
}

func TestCommitsDoNotWaitForThePreparer(t *testing.T) {
	fs := disktest.New()
	f := open(t, fs, Position{}, 2*blockSize)
	f.awaitSpare()
	release := make(chan struct{})
	defer close(release)
	fs.SetHook(func(op disktest.Op) error {
		if op.Kind == disktest.OpCreate {
			<-release
		}
		return nil
	})
	for i := range 20 {
		f.add(payload(i, 100))
		f.awaitApplied(i + 1)
	}
}

// slowSyncs opens a journal on a disk that takes 8 ms of a bubble's time to
// sync. Its values are called when they are applied.
func slowSyncs(t *testing.T) *Journal[func()] {
	fs := disktest.New()
	fs.SetHook(func(op disktest.Op) error {
		if op.Kind == disktest.OpSync {
			time.Sleep(8 * time.Millisecond)
		}
		return nil
	})
	j, err := Open(fs, Position{}, Options[func()]{Apply: callAll})
	must(t, err)
	return j
}

func callAll(values []func(), _ error) {
	for _, confirm := range values {
		confirm()
	}
}

func TestWaitingSendersShareOneSync(t *testing.T) {
	for _, count := range []int{2, 16} {
		synctest.Test(t, func(t *testing.T) {
			const rounds = 100
			j := slowSyncs(t)
			var senders sync.WaitGroup
			for sender := range count {
				senders.Go(func() {
					confirmed := make(chan struct{}, 1)
					for range rounds {
						time.Sleep(time.Duration(200+20*sender) * time.Microsecond) // the network
						must(t, j.Append(nil, nil, func() { confirmed <- struct{}{} }))
						<-confirmed
					}
				})
			}
			senders.Wait()
			must(t, j.Close())
			if syncs := j.Stats().Syncs; syncs > rounds+5 {
				t.Errorf("%d senders took %d syncs for %d rounds", count, syncs, rounds)
			}
		})
	}
}

func TestSteadyTrafficIsRarelyHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const records = 5000
		j := slowSyncs(t)
		var late atomic.Int64
		for range records {
			sent := time.Now()
			must(t, j.Append(nil, nil, func() {
				if time.Since(sent) > 16*time.Millisecond {
					late.Add(1)
				}
			}))
			time.Sleep(700 * time.Microsecond)
		}
		must(t, j.Close())
		if late.Load() > records/100 {
			t.Errorf("%d of %d records waited for more than two syncs", late.Load(), records)
		}
	})
}
