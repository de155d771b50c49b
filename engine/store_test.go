package engine

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

// small returns the settings of an engine that outgrows everything quickly.
func small(fs disk.FS) Config { return Config{FS: fs, MemoryLimit: 2 << 20, fileSize: 512 << 10} }

// powerLoss ends e without warning, and returns the disk as it is left.
func powerLoss(e *Engine, fs *disktest.FS) *disktest.FS {
	next := fs.Crash(rand.New(rand.NewPCG(1, 1)))
	_ = e.Close()
	return next
}

func TestABacklogSpillsWithinTheBudgetAndComesBackInOrder(t *testing.T) {
	for name, sh := range map[string]shape{
		"batches":         {count: 50, size: 400},
		"single messages": {count: 1, size: 400},
		"non-persistent":  {count: 50, size: 400, nonPersistent: true},
	} {
		t.Run(name, func(t *testing.T) {
			const total = 25_000
			e := start(t, small(disktest.New()))
			p := newSender(e, queue("q"))
			for p.sent < total {
				if err := p.trySend(t, sh); err != nil {
					t.Fatal(err)
				}
				if stats := e.Stats(); stats.MemoryUsed > stats.MemoryLimit {
					t.Fatalf("%d bytes are in use after %d messages", stats.MemoryUsed, p.sent)
				}
			}
			p.flush(t)
			p.Close()
			if spilled := e.Stats().SpilledBytes; spilled < total*400-2<<20 {
				t.Fatalf("only %d bytes were spilled", spilled)
			}
			newReceiver(t, e, queue("q")).expect(0, total)
			syncEngine(t, e)
			checkEmpty(t, e)
			stop(t, e)
		})
	}
}

func TestNothingIsConfirmedOrDeliveredBeforeItsSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		e := start(t, small(fs))
		p, c := newSender(e, queue("q")), newReceiver(t, e, queue("q"))
		p.send(t, 1, shape{})
		c.expect(0, 1)
		must(0, c.grant(10))
		synctest.Wait()

		release := make(chan struct{})
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpSync {
				<-release
			}
			return nil
		})
		must(0, errors.Join(toError(p.trySend(t, shape{})), toError(p.trySend(t, shape{nonPersistent: true}))))
		synctest.Wait()
		p.poll()
		must(0, c.Dispatch(c))
		if got := ids(c.inbox); p.confirmed != 1 || !slices.Equal(got, []uint64{2}) {
			t.Fatalf("before the sync, %d are confirmed and %v delivered", p.confirmed, got)
		}
		close(release)
		p.flush(t)
		if got := ids(c.take(2)); !slices.Equal(got, []uint64{2, 1}) {
			t.Fatalf("got %v", got)
		}
		stop(t, e)
	})
}

func toError(err *codec.Error) error {
	if err == nil {
		return nil
	}
	return err
}

func TestAPowerLossMarksOnlyWhatMayHaveBeenDelivered(t *testing.T) {
	fs := disktest.New()
	e := start(t, small(fs))
	newSender(e, queue("q")).send(t, 100, shape{count: 100})
	c := newReceiver(t, e, queue("q"))
	c.ack(c.take(20)[:10]...)
	syncEngine(t, e)

	e = start(t, small(powerLoss(e, fs)))
	defer stop(t, e)
	for i, m := range newReceiver(t, e, queue("q")).take(9990) {
		if m.id != uint64(10+i) || m.id < 20 && m.redeliveries == 0 || m.id > 2000 && m.redeliveries > 0 {
			t.Fatalf("delivery %d is %+v", i, m)
		}
	}
}

func TestACleanStopMarksOnlyWhatWasSeen(t *testing.T) {
	fs := disktest.New()
	e := start(t, small(fs))
	newSender(e, queue("q")).send(t, 1, shape{count: 4})
	c := newReceiver(t, e, queue("q"))
	c.ack(c.take(3)[0])
	c.Close(2)
	stop(t, e)

	e = start(t, small(fs))
	defer stop(t, e)
	want := []received{{1, 0, 1}, {2, 1, 0}, {3, 2, 0}}
	if got := newReceiver(t, e, queue("q")).take(3); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// Producers' credit alone keeps this budget tight, so the pager runs all the
// time. It must leave a consumer what has just been read for it.
func TestAConsumerMakesProgressUnderConstantPressure(t *testing.T) {
	e := start(t, small(disktest.New()))
	defer stop(t, e)
	newSender(e, queue("q")).send(t, 100, shape{count: 50, size: 400})
	e.budget.promise(6 * e.budget.eighth)
	blocked := newSender(e, queue("other"))
	if blocked.ask(make([]byte, 100<<10)) {
		t.Fatal("the budget should have no room")
	}
	c := newReceiver(t, e, queue("q"))
	for id := uint64(0); id < 5000; id += 100 {
		c.expect(id, id+100)
	}
}

func TestALargeMessageIsNotStarvedBySmallOnes(t *testing.T) {
	e := start(t, Config{FS: disktest.New(), MemoryLimit: 8 << 20, fileSize: 1 << 20})
	defer stop(t, e)
	var finished atomic.Bool
	flooded, stopped := newBell(), newBell()
	go func() {
		defer stopped.ring()
		for p := newSender(e, queue("small")); !finished.Load() && p.sent < 2_000_000; {
			if p.send(t, 10, shape{count: 100, size: 100, nonPersistent: true}); e.Stats().SpilledBytes > 0 {
				flooded.ring()
			}
		}
	}()
	flooded.wait(t, "memory to fill")
	newSender(e, queue("large")).send(t, 3, shape{size: 4 << 20})
	finished.Store(true)
	if stopped.rung() {
		t.Fatal("the large messages went only when the flood had ended")
	}
	stopped.wait(t, "the flood to end")
}

func TestAFailingDiskRefusesSendsAndThenRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		e := start(t, small(fs))
		p := newSender(e, queue("q"))
		p.send(t, 1, shape{})
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpSync {
				return syscall.EIO
			}
			return nil
		})
		must(0, toError(p.trySend(t, shape{})))
		time.Sleep(time.Second)
		refusal := p.trySend(t, shape{size: 100 << 10})
		if refusal == nil || refusal.Code != codec.CodeStorage || !strings.Contains(refusal.Reason, "queue://q") || p.confirmed != 1 {
			t.Fatalf("%d are confirmed, and the refusal is %v", p.confirmed, refusal)
		}
		fs.SetHook(nil)
		time.Sleep(2 * time.Second)
		p.send(t, 1, shape{size: 100 << 10})
		newReceiver(t, e, queue("q")).expect(0, 3)
		stop(t, e)
	})
}
