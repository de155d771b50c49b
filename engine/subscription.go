package engine

import (
	"slices"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/ringbuf"
)

// subscription dispatches a destination's lanes to consumers that compete. The
// destination's lock guards it.
//
// Plain messages go through its ring. Once a consumer, a policy or a message
// needs more than that, consumers pick their messages under the lock instead,
// until the last of them has gone.
type subscription struct {
	dest  *destination
	name  subscriptionName
	owner string // the user; it changes under the registry's lock too
	terms
	durable bool // whether it outlives its consumers
	browser bool // it shows what a queue held when it began
	active  bool // whether it is owed what is published
	retired bool // no more records may name it
	ended   bool // the lanes have forgotten it

	cursors []*cursor // in the order of the destination's lanes
	backlog int64     // messages not yet settled
	bytes   int64     // about what they take

	feeds   []*feed
	classes []*class
	picking bool
	pace    *pace // under a rate limit

	ring         *ringbuf.Ring[run]
	ringPriority int // the lowest that may be in the ring
	// behind is set while some message is pending, so new ones wait their turn
	// in the lane. Only fill clears it, when the ring holds everything.
	behind bool
}

// class is a subscription's consumers that have the same selector. It looks at
// each message once.
type class struct {
	filter  filter
	feeds   []*feed // oldest first
	idle    []*feed // they have credit and found nothing; longest waiting first
	scans   []*scan // while picking: one for each cursor
	sole    *feed   // the exclusive consumer, if there is one
	groups  map[uint32]*group
	anyIdle atomic.Bool
	share   atomic.Int64 // the most that a consumer takes in one turn
}

func (s *subscription) journalled() bool { return s.durable && s.dest.engine.store != nil }

// follow gives s a cursor, the i-th, over l.
func (s *subscription) follow(l *lane, i int) {
	c := &cursor{sub: s, lane: l, durable: l.durable && s.durable}
	c.whole.cursor = c
	s.cursors = slices.Insert(s.cursors, i, c)
	l.cursors = append(l.cursors, c)
	if s.picking {
		for _, k := range s.classes {
			k.scans = slices.Insert(k.scans, i, c.newScan(k, true))
		}
	}
}

// announce gets n messages, which have just become pending in c, to consumers.
func (s *subscription) announce(c *cursor, n int64, wasBehind bool) {
	if len(s.feeds) == 0 {
		return
	}
	s.updateShares()
	if c.lane.priority > s.ringPriority {
		s.rewind()
	}
	// A ring that is behind is refilled by its consumers, when they empty it.
	// That way a stalled one pins no more memory.
	if s.picking || !wasBehind || len(s.classes[0].idle) > 0 {
		s.feed(int(n))
	}
}

func (s *subscription) updateShares() {
	for _, k := range s.classes {
		share := int64(ringbuf.MaxRun) * ringSlots
		if n := int64(len(k.feeds)); n > 1 && k.sole == nil && k.groups == nil {
			share = max((s.backlog+n-1)/n, 1)
		}
		if k.share.Load() != share {
			k.share.Store(share)
		}
	}
}

// feed wakes up to n idle consumers of each class that may have something to take.
func (s *subscription) feed(n int) {
	if !s.picking {
		s.fill()
	}
	if s.picking || s.ring.Len() > 0 {
		for _, k := range s.classes {
			s.wake(k, n)
		}
	}
}

// feedIdle is for when pending messages have become ready to go out.
func (s *subscription) feedIdle() {
	if slices.ContainsFunc(s.classes, func(k *class) bool { return len(k.idle) > 0 }) {
		s.feed(len(s.feeds))
	}
}

func (s *subscription) wake(k *class, n int) {
	if n = min(n, len(k.idle)); n == 0 {
		return
	}
	for _, f := range k.idle[:n] {
		f.state.Store(woken)
		s.dest.toWake = append(s.dest.toWake, f.wake)
	}
	k.idle = slices.Delete(k.idle, 0, n)
	k.anyIdle.Store(len(k.idle) > 0)
}

// wakeOne wakes f in particular, if it is idle.
func (s *subscription) wakeOne(f *feed) {
	if k := f.class; f.state.Load() == parked {
		i := slices.Index(k.idle, f)
		copy(k.idle[1:], k.idle[:i])
		k.idle[0] = f
		s.wake(k, 1)
	}
}

// hungry reports whether a consumer waits for messages, or for its turn at them.
func (s *subscription) hungry() bool {
	return slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.state.Load() != busy })
}

func (s *subscription) startPicking() {
	if s.picking || len(s.feeds) == 0 {
		return
	}
	s.rewind()
	s.picking = true
	for _, k := range s.classes {
		s.startScans(k)
	}
}

func (s *subscription) startScans(k *class) {
	for _, c := range s.cursors {
		k.scans = append(k.scans, c.newScan(k, true))
	}
}

func (s *subscription) attach(f *feed, by filter) {
	i := slices.IndexFunc(s.classes, func(k *class) bool { return k.filter.source == by.source })
	if i < 0 {
		i, s.classes = len(s.classes), append(s.classes, &class{filter: by})
		if s.picking {
			s.startScans(s.classes[i])
		}
	}
	k := s.classes[i]
	f.sub, f.class = s, k
	s.feeds, k.feeds = append(s.feeds, f), append(k.feeds, f)
	s.followPolicy(k)
	special := slices.ContainsFunc(s.cursors, func(c *cursor) bool { return !c.suspects.empty() || len(c.resting) > 0 })
	if special || !by.passesAll() || s.filter.Selector != nil || s.browser || f.consumer.wildcard {
		s.startPicking()
	}
	if !s.picking && s.ring == nil {
		s.ring = ringbuf.New[run](ringSlots)
	}
	f.ring = s.ring
	s.updateShares()
}

// followPolicy gives a class, which has consumers, its exclusive one and its pace.
func (s *subscription) followPolicy(k *class) {
	s.chooseSole(k)
	if limit := s.dest.policy().RateLimit; limit > 0 && s.pace == nil && !s.browser {
		s.pace = newPace(s, limit)
	}
	if s.pace != nil || k.sole != nil {
		s.startPicking()
	}
}

// chooseSole keeps the exclusive consumer for as long as it stays.
func (s *subscription) chooseSole(k *class) {
	if k.sole != nil {
		return
	}
	if i := slices.IndexFunc(k.feeds, func(f *feed) bool { return f.consumer.exclusive || s.dest.policy().Exclusive }); i >= 0 {
		k.sole = k.feeds[i]
		s.dissolveGroups(k, nil)
	}
}

// detach removes f, whose unacknowledged messages have been offered again.
func (s *subscription) detach(f *feed) {
	k, isF := f.class, func(other *feed) bool { return other == f }
	s.feeds, k.feeds, k.idle = slices.DeleteFunc(s.feeds, isF), slices.DeleteFunc(k.feeds, isF), slices.DeleteFunc(k.idle, isF)
	k.anyIdle.Store(len(k.idle) > 0)
	s.dissolveGroups(k, f)
	if k.sole == f {
		k.sole = nil
		s.chooseSole(k)
		for _, standby := range k.feeds {
			s.dest.toWake = append(s.dest.toWake, standby.consumer.wake)
		}
	}
	if len(k.feeds) == 0 {
		s.classes = slices.DeleteFunc(s.classes, func(other *class) bool { return other == k })
		for _, sc := range k.scans {
			sc.end()
		}
	}
	s.rewind()
	if len(s.feeds) > 0 {
		s.updateShares()
		s.feedIdle()
		return
	}
	s.ring, s.picking = nil, false
	for _, c := range s.cursors {
		c.retractMark()
	}
}

// failFeeds tells consumers why they can get nothing more.
func (s *subscription) failFeeds(feeds []*feed, err *codec.Error) {
	for _, f := range feeds {
		f.consumer.err.CompareAndSwap(nil, err)
		s.dest.toWake = append(s.dest.toWake, f.consumer.wake)
	}
}
