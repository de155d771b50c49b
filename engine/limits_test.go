package engine

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestAFloodedQueueIsRefusedByNameAndLeavesRoomForOthers(t *testing.T) {
	fs := disktest.New()
	e := start(t, Config{FS: fs, MemoryLimit: MinMemoryLimit, DiskLimit: MinDiskLimit, HoldTimeout: 20 * time.Millisecond})
	defer stop(t, e)
	flood, sh := newSender(e, queue("flood")), shape{count: 10, size: 1000}
	if err := flood.fillUp(t, sh); err.Code != codec.CodeFull || !strings.Contains(err.Reason, "queue://flood") {
		t.Fatalf("the refusal is %q", err)
	}
	if used := fs.Used(); used > MinDiskLimit {
		t.Fatalf("%d bytes are on disk", used)
	}
	other := newSender(e, queue("other"))
	other.send(t, 10, sh)

	r := newReceiver(t, e, queue("flood"))
	r.expect(0, flood.sent)
	eventually(t, "sends are taken again", func() bool { return flood.trySend(t, sh) == nil })
	r.Close(0)
	flood.Close()
	other.Close()
}

// Another program takes every free byte, and goes on doing so.
func TestOnAFullDiskConsumersDrainAndSendsResume(t *testing.T) {
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			fs := disktest.New()
			cfg := Config{FS: fs, MemoryLimit: MinMemoryLimit, fileSize: 256 << 10}
			e := start(t, cfg)
			p, sh := newSender(e, queue("q")), shape{count: 10, size: 400}
			p.send(t, 100, sh)
			time.Sleep(2 * keeperInterval)
			fs.SetCapacity(fs.Used())
			time.Sleep(2 * keeperInterval)
			if err := p.fillUp(t, sh); !strings.Contains(err.Reason, "queue://q") {
				t.Fatalf("the refusal is %q", err)
			}
			if restart {
				fs = fs.Kill()
				_ = e.Close()
				cfg.FS = fs
				e = start(t, cfg)
			}
			r := newReceiver(t, e, queue("q"))
			for id := range p.sent { // a journal block for each ack: many times the disk
				r.expect(id, id+1)
				syncEngine(t, e)
			}
			fs.SetCapacity(disktest.Unlimited)
			time.Sleep(2 * keeperInterval)
			newSender(e, queue("q")).send(t, 100, sh)
			stop(t, e)
		})
	}
}

func TestAFewOldMessagesPinLittleDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total, every = 40_000, 500
		fs := disktest.New()
		e := start(t, small(fs))
		newSender(e, queue("q")).send(t, total/100, shape{count: 100, size: 400})
		r := newReceiver(t, e, queue("q"))
		for range total / every {
			r.ack(r.take(every)[1:]...)
		}
		time.Sleep(10 * keeperInterval)
		if size := e.store.spill.Size(); size > 3*e.store.fileSize {
			t.Fatalf("spill files take %d bytes", size)
		}
		e = start(t, small(powerLoss(e, fs)))
		r = newReceiver(t, e, queue("q"))
		for id := uint64(0); id < total; id += every {
			r.expect(id, id+1)
		}
		syncEngine(t, e)
		checkEmpty(t, e)
		stop(t, e)
	})
}

func TestOnlyEmptyUnusedDestinationsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(t, small(disktest.New()))
		for _, name := range []codec.Destination{queue("full"), queue("drained"), topic("t")} {
			p := newSender(e, name)
			p.send(t, 1, shape{})
			p.Close()
		}
		must(connect(e).Purge(queue("drained")))
		newReceiver(t, e, queue("watched"))
		time.Sleep(2 * forgetAfter)
		if left, _ := e.Destinations(nil, 0, 10); len(left) != 2 || left[0].Destination != queue("full") || left[1].Destination != queue("watched") {
			t.Fatalf("%v are left", left)
		}
		stop(t, e)
	})
}

func TestDeletedQueuesLeaveMemoryWithoutFurtherTraffic(t *testing.T) {
	e := start(t, Config{FS: disktest.New()})
	var first weak.Pointer[destination]
	for i := range checkpointDeletions {
		name := queue(strconv.Itoa(i))
		p := newSender(e, name)
		p.send(t, 1, shape{})
		p.Close()
		if i == 0 {
			first = weak.Make(e.destination(name))
		}
		if err := connect(e).Delete(name); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "the first is collected", func() bool {
		runtime.GC()
		return first.Value() == nil
	})
	stop(t, e)
}

func TestQueuesThatFillTheMemoryLimitCanStillBeDrained(t *testing.T) {
	const queues = 8000 // their fixed costs alone are over the lower limit
	fs, nth := disktest.New(), func(i int) codec.Destination { return queue("q" + strconv.Itoa(i)) }
	e := start(t, Config{FS: fs})
	for i := range queues {
		s := newSender(e, nth(i))
		s.send(t, 1, shape{size: 8})
		s.Close()
	}
	stop(t, e)

	e = start(t, Config{FS: fs, MemoryLimit: MinMemoryLimit})
	defer stop(t, e)
	must(0, e.Reserve(8<<10)) // a connection
	defer e.Unreserve(8 << 10)
	c := connect(e)
	_, toSend := c.NewProducer(nth(0), nil, func() {})
	_, toCreate := c.NewConsumer(ConsumerOptions{From: queue("new")}, func() {})
	for _, err := range []error{toSend, toCreate, e.Reserve(MinMemoryLimit / 8)} {
		if err == nil || codec.AsError(err).Code != codec.CodeLimit {
			t.Fatalf("got %v, want a refusal for lack of memory", err)
		}
	}
	for i := range queues {
		r := newReceiver(t, e, nth(i))
		r.expect(0, 1)
		r.Close(1)
		must(0, c.Delete(nth(i)))
	}
	newSender(e, nth(0)).send(t, 1, shape{size: 8})
}
