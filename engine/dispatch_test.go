package engine

import (
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestConsumersClaimPartsOfABatchInOrder(t *testing.T) {
	e := start(t, Config{})
	newSender(e, queue("q")).send(t, 1, shape{count: 1000})
	consumers := []*receiver{newReceiver(t, e, queue("q")), newReceiver(t, e, queue("q"))}
	for id := range uint64(1000) {
		consumers[id%2].expect(id, id+1)
	}
}

func TestIdleConsumersShareABurst(t *testing.T) {
	e := start(t, Config{})
	var consumers []*receiver
	for range 4 {
		consumers = append(consumers, newReceiver(t, e, queue("q")))
		must(0, consumers[len(consumers)-1].grant(1000))
	}
	newSender(e, queue("q")).send(t, 1, shape{count: 100})
	for i, c := range consumers {
		c.bell.wait(t, "its share")
		if must(0, c.Dispatch(c)); len(c.inbox) != 25 {
			t.Errorf("consumer %d took %d of 100", i, len(c.inbox))
		}
	}
}

type fullSink struct{ Sink }

func (fullSink) Full() bool { return true }

func TestAConsumerThatCannotTakeItsTurnPassesItOn(t *testing.T) {
	e := start(t, Config{})
	stalled, healthy := newReceiver(t, e, queue("q")), newReceiver(t, e, queue("q"))
	must(0, errors.Join(stalled.grant(10), healthy.grant(10)))
	newSender(e, queue("q")).send(t, 1, shape{})
	if !stalled.bell.rung() || healthy.bell.rung() {
		t.Fatal("one message should wake the consumer that has waited longest, and no other")
	}
	must(0, stalled.Dispatch(fullSink{}))
	healthy.bell.wait(t, "the turn")
	healthy.expect(0, 1)
}

func TestReturnedMessagesGoFirstAndOnlySeenOnesAreMarked(t *testing.T) {
	e := start(t, Config{})
	newSender(e, queue("q")).send(t, 2, shape{count: 4})
	leaver, stayer := newReceiver(t, e, queue("q")), newReceiver(t, e, queue("q"))
	leaver.ack(leaver.take(4)[1])
	leaver.Close(3)
	want := []received{{0, 0, 1}, {2, 1, 1}, {3, 2, 0}, {4, 3, 0}}
	if got := stayer.take(4); !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestHigherPriorityOvertakesWhatIsInTheRing(t *testing.T) {
	e := start(t, Config{})
	c, p := newReceiver(t, e, queue("q")), newSender(e, queue("q"))
	for _, level := range []int{0, 4, 4, 9, 0, 7} {
		p.send(t, 1, shape{priority: codec.PriorityOf(level)})
	}
	if got, want := ids(c.take(6)), []uint64{3, 5, 1, 2, 0, 4}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestATopicKeepsAMessageOnceAndOnlyForItsSubscribers(t *testing.T) {
	e := start(t, Config{})
	p := newSender(e, topic("t"))
	p.send(t, 1, shape{})
	if used := e.budget.used.Load(); used != 0 {
		t.Fatalf("%d bytes are kept for nobody", used)
	}
	first := newReceiver(t, e, topic("t"))
	p.send(t, 1, shape{})
	one := e.budget.used.Load()
	second, third := newReceiver(t, e, topic("t")), newReceiver(t, e, topic("t"))
	p.send(t, 1, shape{})
	if used := e.budget.used.Load(); used != 2*one {
		t.Fatalf("two messages take %d bytes, and one took %d", used, one)
	}
	first.expect(1, 3)
	second.expect(2, 3)
	third.Close(0)
	p.Close()
	checkEmpty(t, e)
}

func TestAnAckOfWhatWasNotDeliveredIsRefused(t *testing.T) {
	e := start(t, Config{})
	newSender(e, queue("q")).send(t, 1, shape{count: 3})
	c := newReceiver(t, e, queue("q"))
	c.take(2)
	for _, tags := range [][2]uint64{{0, 3}, {2, 1}, {1, math.MaxUint64}} {
		if c.Ack(tags[0], tags[1]) == nil {
			t.Errorf("an ack of %v was accepted", tags)
		}
	}
	if err := errors.Join(c.Ack(0, 1), c.Ack(0, 2)); err != nil || backlog(e, queue("q")) != 1 {
		t.Fatalf("a repeated ack gave %v and a backlog of %d", err, backlog(e, queue("q")))
	}
}

// The budget is small, so the pager and the loader race with the rest.
func TestConcurrentProducersAndConsumers(t *testing.T) {
	const producers, consumers, each = 3, 4, 12_000
	e := start(t, Config{FS: disktest.New(), MemoryLimit: 1 << 20, fileSize: 256 << 10})
	var deliveries [producers * each]atomic.Int32
	var left atomic.Int64
	left.Store(producers * each)
	done := make(chan struct{})
	var running sync.WaitGroup
	for i := range producers {
		running.Go(func() {
			p := newSender(e, queue("q"))
			defer p.Close()
			p.nextID = uint64(i * each)
			p.send(t, each/20, shape{count: 20, size: 200, nonPersistent: i == 0, priority: codec.PriorityOf(i / 2)})
		})
	}
	for i := range consumers {
		running.Go(func() {
			c := newReceiver(t, e, queue("q"))
			defer c.Close(0)
			var last [producers]uint64
			for must(0, c.grant(1+i*i*i)); ; {
				taken := c.inbox
				c.inbox = nil
				for _, m := range taken {
					if deliveries[m.id].Add(1); m.id < last[m.id/each] {
						t.Errorf("message %d came after %d", m.id, last[m.id/each])
					}
					last[m.id/each] = m.id
				}
				if c.ack(taken...); len(taken) == 0 {
					select {
					case <-c.bell:
					case <-done:
						return
					}
				} else if left.Add(-int64(len(taken))) == 0 {
					close(done)
				}
				must(0, c.grant(len(taken)))
			}
		})
	}
	running.Wait()
	for id := range deliveries {
		if n := deliveries[id].Load(); n != 1 {
			t.Fatalf("message %d was delivered %d times", id, n)
		}
	}
	syncEngine(t, e)
	checkEmpty(t, e)
	stop(t, e)
}

type ackingSink struct{ delivered uint64 }

func (*ackingSink) Full() bool { return false }

func (s *ackingSink) Deliver(d Delivery) {
	s.delivered += uint64(d.Count)
	d.Hold.Release()
}

// cycle returns a function that takes one batch through e, from publish to ack.
func cycle(e *Engine, sh shape) func() {
	p, c := newSender(e, queue("q")), must(connect(e).NewConsumer(ConsumerOptions{From: queue("q")}, func() {}))
	data, sink := p.encode(sh), new(ackingSink)
	c.Grant(math.MaxInt64/4, math.MaxInt64/4)
	return func() {
		p.ask(data)
		p.publish(sh, data)
		before := sink.delivered
		must(0, c.Dispatch(sink))
		must(0, c.Ack(before, sink.delivered-before))
	}
}

func BenchmarkBatchThroughAQueue(b *testing.B) {
	for name, count := range map[string]int{"1": 1, "1000": 1000} {
		b.Run(name, func(b *testing.B) {
			step := cycle(start(b, Config{}), shape{count: count, size: 100})
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/message")
		})
	}
}

func TestASlowConsumerThatKeepsDyingFailsOnlyItsOldestMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := start(t, Config{})
		defer stop(t, e)
		newSender(e, queue("q")).send(t, 1, shape{count: 5})
		for e.destination(queue("q")).info().DeadLettered == 0 {
			r := newReceiverWith(t, e, ConsumerOptions{From: queue("q"), MayHold: true})
			r.take(5)
			r.Abandon()
		}
		r := newReceiver(t, e, queue("q"))
		for id := range uint64(4) {
			r.expect(1+id, 2+id)
		}
	})
}
