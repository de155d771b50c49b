package engine

import (
	"slices"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/ringbuf"
)

const ringSlots = 64

// run is what a ring slot holds: consecutive messages of one batch, with one
// reference to the batch for each.
type run struct {
	batch      *batch
	cursor     *cursor
	seq        uint64 // of the first message, in the lane
	index      int32  // of the first message, in the batch
	deliveries int32
}

// subscription dispatches a destination's lanes to consumers that compete.
// The destination's lock guards it, and is held for every push to the ring;
// consumers claim from the ring without it.
type subscription struct {
	dest      *destination
	cursors   []*cursor // in the order of the destination's lanes
	consumers []*Consumer
	idle      []*Consumer // they have credit and found nothing; longest waiting first
	backlog   int64       // messages not yet settled
	ended     bool        // its consumers have failed, and the lanes have forgotten it

	ring         *ringbuf.Ring[run] // while there are consumers
	ringPriority int                // the lowest that may be in the ring
	// behind is set while some message is pending, so new ones wait their turn
	// in the lane. Only fill clears it, when the ring holds everything.
	behind bool

	anyIdle atomic.Bool
	share   atomic.Int64 // the most that a consumer takes in one turn
}

// follow gives s a cursor, the i-th, that is owed what l gets from now on.
func (s *subscription) follow(l *lane, i int) {
	c := &cursor{sub: s, lane: l}
	s.cursors = slices.Insert(s.cursors, i, c)
	l.cursors = append(l.cursors, c)
}

// add offers messages that have just been appended to c's lane.
func (s *subscription) add(c *cursor, messages span) {
	wasBehind := s.behind
	c.owed.add(messages)
	c.offer(messages)
	s.backlog += int64(messages.len())
	if s.ring == nil {
		return
	}
	s.updateShare()
	if c.lane.priority > s.ringPriority {
		s.rewind()
	}
	// A subscription that is behind is refilled by its consumers, when they
	// empty the ring. That way a stalled one pins no more memory.
	if !wasBehind || len(s.idle) > 0 {
		s.feed(int(messages.len()))
	}
}

func (s *subscription) updateShare() {
	share := int64(ringbuf.MaxRun) * ringSlots
	if n := int64(len(s.consumers)); n > 1 {
		share = max((s.backlog+n-1)/n, 1)
	}
	if s.share.Load() != share {
		s.share.Store(share)
	}
}

// feed fills the ring, and wakes up to n idle consumers if it holds anything.
func (s *subscription) feed(n int) {
	s.fill()
	if s.ring.Len() > 0 {
		s.wake(n)
	}
}

// feedIdle is for when pending messages have become ready to go out.
func (s *subscription) feedIdle() {
	if len(s.idle) > 0 {
		s.feed(len(s.idle))
	}
}

func (s *subscription) wake(n int) {
	if n = min(n, len(s.idle)); n == 0 {
		return
	}
	for _, c := range s.idle[:n] {
		c.state.Store(woken)
	}
	s.dest.toWake = append(s.dest.toWake, s.idle[:n]...)
	s.idle = slices.Delete(s.idle, 0, n)
	s.anyIdle.Store(len(s.idle) > 0)
}

// hungry reports whether a consumer waits for messages, or for its turn at them.
func (s *subscription) hungry() bool {
	return slices.ContainsFunc(s.consumers, func(c *Consumer) bool { return c.state.Load() != busy })
}

// fill moves pending messages to the ring, and reports whether the ring
// stopped it.
func (s *subscription) fill() (full bool) {
	if s.ring.Len() == 0 {
		s.ringPriority = codec.MaxPriority
	}
	for {
		c, head := s.next()
		if c == nil {
			break
		}
		if full = !s.push(c, head); full {
			break
		}
	}
	s.behind = false
	priority := 0
	for _, c := range s.cursors {
		c.advanceMark()
		if !c.pending.empty() && c.lane.priority >= priority {
			s.behind, priority = true, c.lane.priority
			c.readAhead()
		}
	}
	return full
}

// next picks the cursor to deliver from: of the highest priority that has
// anything pending, the one with the oldest batch at hand.
func (s *subscription) next() (best *cursor, bestHead *extent[resident]) {
	priority := 0
	for _, c := range s.cursors {
		if c.lane.priority < priority {
			break
		}
		if c.pending.empty() {
			continue
		}
		priority = c.lane.priority
		if head := c.head(); head != nil && (best == nil || head.value.Timestamp < bestHead.value.Timestamp) {
			best, bestHead = c, head
		}
	}
	return best, bestHead
}

func (s *subscription) push(c *cursor, head *extent[resident]) bool {
	first := c.pending.first()
	deliveries, end := c.deliveriesOf(first)
	messages := span{first, c.pending.runEnd(first, min(end, head.end, c.deliverable()))}
	n, b := int(messages.len()), head.value.batch
	b.retain(n)
	if !s.ring.PushRun(run{b, c, first, int32(first - head.first), deliveries}, n) {
		b.release(n)
		return false
	}
	s.ringPriority = min(s.ringPriority, c.lane.priority)
	c.offered = max(c.offered, messages.end)
	c.pending.remove(messages)
	return true
}

// rewind makes everything in the ring pending again: so that something more
// urgent can go first, or so that its memory can be freed.
func (s *subscription) rewind() {
	if s.ring == nil {
		return
	}
	var runs [ringSlots]ringbuf.Run[run]
	for _, r := range s.ring.Drain(runs[:0]) {
		first := r.Value.seq + uint64(r.Offset)
		r.Value.cursor.offer(span{first, first + uint64(r.Count)})
		r.Value.batch.release(r.Count)
	}
	s.ringPriority = codec.MaxPriority
}

func (s *subscription) attach(c *Consumer) {
	if s.ring == nil {
		s.ring = ringbuf.New[run](ringSlots)
	}
	c.sub, c.ring = s, s.ring
	s.consumers = append(s.consumers, c)
	s.updateShare()
}

// detach removes c, whose unacknowledged messages have been offered again.
func (s *subscription) detach(c *Consumer) {
	isC := func(other *Consumer) bool { return other == c }
	s.consumers = slices.DeleteFunc(s.consumers, isC)
	s.idle = slices.DeleteFunc(s.idle, isC)
	s.anyIdle.Store(len(s.idle) > 0)
	s.rewind()
	if len(s.consumers) > 0 {
		s.updateShare()
		s.feedIdle()
		return
	}
	s.ring = nil
	for _, cursor := range s.cursors {
		cursor.retractMark()
	}
}

// failConsumers tells every consumer why it can get nothing more.
func (s *subscription) failConsumers(err *codec.Error) {
	for _, c := range s.consumers {
		c.err.CompareAndSwap(nil, err)
	}
	s.dest.toWake = append(s.dest.toWake, s.consumers...)
}
