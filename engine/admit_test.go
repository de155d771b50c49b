package engine

import (
	"strings"
	"sync"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

var (
	virtualOrders = topic("VirtualTopic.orders")
	roomyQueue    = queue("Consumer.roomy.VirtualTopic.orders")
	tightQueue    = queue("Consumer.tight.VirtualTopic.orders")
)

func startBounded(t *testing.T, refuse bool) *Engine {
	cfg := small(disktest.New())
	cfg.Policies = []Policy{{Destination: roomyQueue, MaxLength: 5}, {Destination: tightQueue, MaxLength: 3, RefuseWhenFull: refuse}}
	e := start(t, cfg)
	t.Cleanup(func() { stop(t, e) })
	return e
}

func expectBacklogs(t *testing.T, e *Engine, roomy, tight int64) {
	t.Helper()
	syncEngine(t, e)
	if a, b := backlog(e, roomyQueue), backlog(e, tightQueue); a != roomy || b != tight {
		t.Fatalf("the queues hold %d and %d messages, want %d and %d", a, b, roomy, tight)
	}
}

func TestAVirtualTopicWaitsForItsFullestQueue(t *testing.T) {
	e := startBounded(t, false)
	s := newSender(e, virtualOrders)
	if err := s.trySend(t, shape{count: 8}); err != nil {
		t.Fatal(err)
	}
	expectBacklogs(t, e, 3, 3)

	direct := newSender(e, roomyQueue) // finds the room that the topic could not use
	direct.nextID = 3
	direct.send(t, 1, shape{count: 2})
	expectBacklogs(t, e, 5, 3)
	r := newReceiver(t, e, roomyQueue)
	r.expect(0, 5)

	syncEngine(t, e)
	s.bell.rung()
	must(0, connect(e).Delete(tightQueue)) // its policy brings it back empty
	s.bell.wait(t, "the full queue's deletion")
	s.poll()
	expectBacklogs(t, e, 3, 3)
	newReceiver(t, e, tightQueue).expect(3, 6)
	s.flush(t)
	r.expect(3, 8)
}

func TestAFullVirtualQueueRefusesForAllOfThem(t *testing.T) {
	e := startBounded(t, true)
	s := newSender(e, virtualOrders)
	if err := s.trySend(t, shape{count: 3}); err != nil {
		t.Fatal(err)
	}
	s.flush(t)
	data := s.encode(shape{})
	buf := codec.GetBuffer(len(data))
	buf.B = append(buf.B, data...)
	must(0, s.Publish(&codec.Envelope{First: codec.ID{Stream: s.stream, Seq: 3}, Count: 1, Persistent: true}, buf.B, buf))
	if why := s.Poll().Rejection; why == nil || why.Code != codec.CodeFull || !strings.Contains(why.Reason, tightQueue.Name) {
		t.Fatalf("the rejection is %v", why)
	}
	expectBacklogs(t, e, 3, 3)
}

func TestSendersOfAVirtualTopicShareItsQueuesRoom(t *testing.T) {
	const senders, batches, count = 4, 20, 4
	e := startBounded(t, false)
	var all sync.WaitGroup
	for i := range senders {
		s := newSender(e, virtualOrders)
		all.Go(func() { s.send(t, batches, shape{count: count, nonPersistent: i%2 == 0}) })
	}
	for name, limit := range map[codec.Destination]int64{roomyQueue: 5, tightQueue: 3} {
		r := newReceiver(t, e, name)
		all.Go(func() {
			for range senders * batches * count {
				taken := r.take(1)
				if n := backlog(e, name); n > limit {
					t.Errorf("%v holds %d messages", name, n)
				}
				r.ack(taken...)
			}
		})
	}
	all.Wait()
	expectBacklogs(t, e, 0, 0)
}

func TestWaitingForOneVirtualQueueTakesNoRoomInAnother(t *testing.T) {
	cfg := small(disktest.New())
	cfg.Policies = []Policy{{Destination: roomyQueue, MaxLength: 5, RefuseWhenFull: true}, {Destination: tightQueue, MaxLength: 3}}
	e := start(t, cfg)
	defer stop(t, e)
	newSender(e, tightQueue).send(t, 1, shape{count: 3})
	var all sync.WaitGroup
	for range 4 {
		s := newSender(e, virtualOrders)
		if err := s.trySend(t, shape{count: 5}); err != nil {
			t.Error(err)
		}
		all.Go(func() {
			for range 20_000 {
				if why := s.Poll().Rejection; why != nil {
					t.Error(why)
				}
			}
		})
	}
	all.Wait()
	expectBacklogs(t, e, 0, 3)
}
