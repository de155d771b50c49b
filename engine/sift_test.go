package engine

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

// Batches of these sizes start at many places in a word, on both sides of siftFrom.
func TestSelectorsOnATopicPickTheSameFromBatchesOfAnySize(t *testing.T) {
	e, prices := start(t, Config{FS: disktest.New()}), topic("prices")
	defer stop(t, e)
	headers := func(id uint64) (m codec.Message) {
		m.Properties.Set("third", int32(id%3))
		m.Properties.Set("stretch", int32(id/300%2))
		m.DedupKey = fmt.Sprint(id - id%7/6) // every seventh repeats the one before
		return m
	}
	type subscriber struct {
		*receiver
		passes func(id uint64) bool
		from   uint64
	}
	var subscribers []subscriber
	s := newSender(e, prices)
	subscribe := func(selector string, passes func(uint64) bool) {
		o := ConsumerOptions{From: prices, Selector: selector, Durable: true, Shared: true, Subscription: fmt.Sprint("s", len(subscribers))}
		subscribers = append(subscribers, subscriber{newReceiverWith(t, e, o), passes, s.nextID})
		syncEngine(t, e)
	}
	for range 2 {
		subscribe("third = 0", func(id uint64) bool { return id%3 == 0 })
		subscribe("stretch = 1", func(id uint64) bool { return id/300%2 == 1 })
		for _, count := range []int{1, 15, 16, 64, 33, 700, 128, 3, 65} {
			s.send(t, 1, shape{count: count, size: 8, headers: headers})
		}
	}
	for i, sub := range subscribers {
		var want []uint64
		for id := sub.from; id < s.nextID; id++ {
			if sub.passes(id) && id%7 != 6 {
				want = append(want, id)
			}
		}
		if got := ids(sub.take(len(want))); !slices.Equal(got, want) {
			t.Errorf("subscriber %d got %v, want %v", i, got, want)
		}
	}
}

func TestSiftingKeepsNoMemoryOutsideTheBudget(t *testing.T) {
	const selectors, batches, limit = 300, 400, 8 << 20
	fs, prices := disktest.New(), topic("prices")
	e := start(t, Config{FS: fs, MemoryLimit: limit})
	defer stop(t, e)
	for i := range selectors {
		newReceiverWith(t, e, ConsumerOptions{From: prices, Selector: fmt.Sprint("JMSPriority < ", 10+i), Durable: true, Shared: true, Subscription: fmt.Sprint("s", i)})
	}
	s, sh := newSender(e, prices), shape{count: siftFrom, size: 8}
	s.send(t, 1, sh)
	must(0, s.Want(int64(batches*(len(s.encode(sh))+codec.BatchOverhead)), 0))
	s.poll()
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, slow := heap(), make(chan struct{})
	fs.SetHook(func(op disktest.Op) error {
		if op.Kind == disktest.OpSync {
			<-slow
		}
		return nil
	})
	for range batches {
		s.publish(sh, s.encode(sh))
	}
	if grown := heap() - before; grown > limit {
		t.Errorf("batches that wait for the journal take %d bytes", grown)
	}
	close(slow)
	s.flush(t)
	if grown, used := heap()-before, e.budget.used.Load(); grown > limit/2 || used > limit/8 {
		t.Errorf("a backlog takes %d bytes, and %d of the budget", grown, used)
	}
}
