package engine

import (
	"maps"
	"testing"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine/disk/disktest"
)

func TestAVirtualQueueCollectsFromItsFirstUseUntilItIsDeleted(t *testing.T) {
	orders, billing, mail := topic("VirtualTopic.orders"), queue("Consumer.billing.VirtualTopic.orders"), queue("Consumer.mail.VirtualTopic.orders")
	fs := disktest.New()
	e := must(open(small(fs)))
	early := newSender(e, orders)
	early.send(t, 1, shape{})
	early.Close()
	for _, q := range []codec.Destination{billing, mail} {
		newReceiver(t, e, q).Close(0)
	}
	for range 2 * forgetRounds {
		e.forgetIdle()
	}
	syncEngine(t, e)
	fs = powerLoss(e, fs)
	stop(t, must(open(small(fs)))) // from the journal to a manifest

	e = start(t, small(fs))
	defer stop(t, e)
	s := newSender(e, orders)
	s.nextID = 10
	s.send(t, 2, shape{count: 5})
	must(0, connect(e).Delete(mail))
	s.send(t, 1, shape{})
	newReceiver(t, e, billing).expect(10, 21)
	if n := backlog(e, mail); n != 0 {
		t.Errorf("a deleted queue came back with %d messages", n)
	}
}

func TestAWildcardConsumerGetsAVirtualQueueForEachTopic(t *testing.T) {
	e := start(t, Config{})
	before := newSender(e, topic("VirtualTopic.a"))
	r := newReceiver(t, e, queue("Consumer.audit.VirtualTopic.>"))
	after := newSender(e, topic("VirtualTopic.b.c"))
	after.nextID = 1
	before.send(t, 1, shape{})
	r.expect(0, 1)
	after.send(t, 1, shape{})
	r.expect(1, 2)
}

func TestAVirtualPatternCollectsNewTopicsUntilItIsDeleted(t *testing.T) {
	all, fs := queue("Consumer.audit.VirtualTopic.>"), disktest.New()
	e := must(open(small(fs)))
	newReceiver(t, e, all).Close(0)
	for range 2 * forgetRounds {
		e.forgetIdle()
	}
	syncEngine(t, e)
	fs = powerLoss(e, fs)
	stop(t, must(open(small(fs)))) // from the journal to a manifest

	e = must(open(small(fs)))
	newSender(e, topic("VirtualTopic.new")).send(t, 1, shape{count: 3})
	e = start(t, small(powerLoss(e, fs)))
	defer stop(t, e)
	r := newReceiver(t, e, all)
	r.expect(0, 3)
	r.Close(0)

	must(0, connect(e).Delete(all))
	newSender(e, topic("VirtualTopic.later")).send(t, 1, shape{})
	if n := backlog(e, queue("Consumer.audit.VirtualTopic.later")); n != 0 {
		t.Errorf("a deleted pattern collected %d messages", n)
	}
}

func TestAVirtualPatternGoesOnCollectingATopicWhoseQueueIsDeleted(t *testing.T) {
	all, e := queue("Consumer.audit.VirtualTopic.>"), start(t, Config{})
	newReceiver(t, e, all).Close(0)
	s := newSender(e, topic("VirtualTopic.a"))
	s.send(t, 1, shape{})
	own := queue("Consumer.audit.VirtualTopic.a")
	must(0, connect(e).Delete(own))
	s.send(t, 1, shape{count: 2})
	if n := backlog(e, own); n != 2 {
		t.Errorf("it has collected %d messages", n)
	}
}

func TestAVirtualQueueThatAStartMakesOutlivesItsPattern(t *testing.T) {
	all, fs := queue("Consumer.audit.VirtualTopic.>"), disktest.New()
	e := must(open(small(fs)))
	newReceiver(t, e, all).Close(0)
	stop(t, e)

	cfg := small(fs)
	cfg.Policies = []Policy{{Destination: topic("VirtualTopic.a")}} // which exists before the engine runs
	e = must(open(cfg))
	must(0, connect(e).Delete(all))
	syncEngine(t, e)
	e = start(t, small(powerLoss(e, fs)))
	defer stop(t, e)
	newSender(e, topic("VirtualTopic.a")).send(t, 1, shape{})
	if n := backlog(e, queue("Consumer.audit.VirtualTopic.a")); n != 1 {
		t.Errorf("it has collected %d messages", n)
	}
}

func TestAConsumerAcknowledgesInSeveralTransactionsAtOnce(t *testing.T) {
	e := start(t, Config{})
	newSender(e, queue("q")).send(t, 1, shape{count: 3})
	r, client := newReceiver(t, e, queue("q")), connect(e)
	r.take(3)
	kept, undone := client.NewTransaction(), client.NewTransaction()
	must(0, r.AckIn(undone, 0, 1))
	must(0, r.AckIn(kept, 1, 1))
	must(0, r.AckIn(undone, 2, 1))
	kept.Commit(Mark{}, func(err error) { must(0, err) })
	undone.Fail(codec.Errorf(codec.CodeFull, "no room"))
	undone.Commit(Mark{}, func(err error) {
		if codec.AsError(err).Code != codec.CodeRolledBack {
			t.Errorf("a failed transaction committed: %v", err)
		}
	})
	r.Close(0)
	if got := ids(newReceiver(t, e, queue("q")).take(2)); got[0] != 0 || got[1] != 2 || backlog(e, queue("q")) != 2 {
		t.Errorf("%v came back", got)
	}
}

func TestAWatchKeepsOnlyWhatHasChanged(t *testing.T) {
	e := start(t, Config{})
	temporary := func(name string) codec.Destination { return codec.Destination{Kind: codec.TemporaryQueue, Name: name} }
	owner := connect(e)
	must(0, owner.CreateTemporary(temporary("old")))
	w := connect(e).WatchTemporaries(func() {})
	defer w.Close()
	expect := func(want map[string]bool) {
		t.Helper()
		got := map[string]bool{}
		for name, exists, ok := w.Next(); ok; name, exists, ok = w.Next() {
			got[name.Name] = exists
		}
		if !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	must(0, owner.CreateTemporary(temporary("brief")))
	must(0, owner.Delete(temporary("brief")))
	expect(map[string]bool{"old": true})
	owner.Close()
	expect(map[string]bool{"old": false})
}

func TestAClientIDThatWasGivenUpStaysWithItsNextOwner(t *testing.T) {
	e := start(t, Config{})
	options := ClientOptions{ClientID: "billing", Wake: func() {}}
	leaving := must(e.Connect(options))
	leaving.GiveUpID()
	next := must(e.Connect(options))
	defer next.Close()
	leaving.Close()
	if _, err := e.Connect(options); err == nil {
		t.Error("two connections have the same client id")
	}
}
