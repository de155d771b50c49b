package engine

import (
	"fmt"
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
