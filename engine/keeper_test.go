package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spillway-mq/spillway/engine/disk/disktest"
	"github.com/spillway-mq/spillway/engine/journal"
)

func TestCompactionOutlastsFailedSyncsInBoundedSpace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = 10_000
		fs := disktest.New()
		e := start(t, small(fs))
		defer stop(t, e)
		p, c := newSender(e, queue("q")), newReceiver(t, e, queue("q"))
		p.send(t, total/50, shape{count: 50, size: 1000})
		taken := c.take(total)
		synctest.Wait()
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpSync && strings.HasPrefix(op.Name, "spill-") {
				return syscall.EIO
			}
			return nil
		})
		for i := 0; i < total; i += 50 {
			c.ack(taken[i+20 : i+50]...)
		}
		c.Close(0)
		time.Sleep(10 * time.Second)
		size := e.store.spill.Size()
		time.Sleep(30 * time.Second)
		if now := e.store.spill.Size(); e.store.failure() == nil || now > size+2*e.store.fileSize {
			t.Fatalf("spill files grew from %d to %d bytes, and the failure is %v", size, now, e.store.failure())
		}

		fs.SetHook(nil)
		time.Sleep(30 * time.Second)
		if err := e.store.failure(); err != nil {
			t.Fatalf("the disk works again, but: %v", err)
		}
		after := start(t, small(fs.Crash(rand.New(rand.NewPCG(1, 1)))))
		defer stop(t, after)
		c = newReceiver(t, after, queue("q"))
		for id := uint64(0); id < total; id += 50 {
			c.expect(id, id+20)
		}
	})
}

func TestDeletedQueuesDoNotWaitInMemoryForACheckpoint(t *testing.T) {
	e := start(t, Config{FS: disktest.New(), fileSize: 1 << 20})
	defer stop(t, e)
	for i := range 1000 {
		name := queue(fmt.Sprint(i))
		p := newSender(e, name)
		p.send(t, 1, shape{})
		p.Close()
		must(0, connect(e).Delete(name))
	}
	var kept int
	e.store.journal.Snapshot(func(journal.Position) { kept = len(e.store.changed) })
	if kept > 20 {
		t.Fatalf("%d deleted queues are still in memory", kept)
	}
}

func TestAFailedReadAheadDoesNotStrandReturnedMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disktest.New()
		e := start(t, Config{FS: fs, fileSize: 1 << 20})
		newSender(e, queue("q")).send(t, 2, shape{size: 200 << 10})
		stop(t, e)

		e = start(t, Config{FS: fs, fileSize: 1 << 20})
		defer stop(t, e)
		var reads atomic.Int32
		fail := make(chan struct{})
		fs.SetHook(func(op disktest.Op) error {
			if op.Kind == disktest.OpRead && reads.Add(1) == 2 {
				<-fail
				return errors.New("a passing fault")
			}
			return nil
		})
		first, second := newReceiver(t, e, queue("q")), newReceiver(t, e, queue("q"))
		first.take(1)
		synctest.Wait()
		e.destination(queue("q")).evict(true)
		first.Close(0)
		must(0, second.grant(1))
		close(fail)
		if got := second.take(1); got[0].id != 0 {
			t.Fatalf("got %v", got)
		}
	})
}
