package engine

import (
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/ringbuf"
)

// maxUnackedRuns pauses a consumer that takes messages and never acknowledges
// them. Consecutive messages of a lane count as one run.
const maxUnackedRuns = 1 << 20

// The states of a consumer.
const (
	busy   int32 = iota
	parked       // in its subscription's idle list
	woken        // taken from that list, and yet to have its turn
)

// Consumer takes messages from a destination as far as its credit allows, and
// holds them until they are acknowledged.
type Consumer struct {
	sub   *subscription
	ring  *ringbuf.Ring[run]
	wake  func()
	state atomic.Int32
	err   atomic.Pointer[codec.Error]

	credit, creditBytes int64
	nextTag             uint64
	unacked             extents[unackedRun] // by tag
	chargedRuns         int                 // how many of them the budget knows of
	scratch             seqSet
}

// unackedRun is an address and not a buffer, so its batch can leave memory.
type unackedRun struct {
	cursor   *cursor
	tagToSeq uint64 // added to a tag, with wrap-around
}

func (u unackedRun) messages(tags span) span {
	return span{tags.first + u.tagToSeq, tags.end + u.tagToSeq}
}

// Delivery is a run of messages for one consumer. Messages stays valid until
// the Hold is released.
type Delivery struct {
	codec.Delivery
	Hold Hold
}

// Hold keeps a delivery's bytes in memory.
type Hold struct {
	batch *batch
	refs  int
}

// Release must be called once. On the zero Hold it does nothing.
func (h Hold) Release() {
	if h.batch != nil {
		h.batch.release(h.refs)
	}
}

// Sink takes deliveries.
type Sink interface {
	// Full reports that the sink wants no more for now. Its owner calls
	// [Consumer.Dispatch] again when it does.
	Full() bool
	Deliver(Delivery)
}

// NewConsumer opens a consumer with no credit. wake, which must not block, is
// called from any goroutine when [Consumer.Dispatch] has something to do.
func (e *Engine) NewConsumer(from codec.Destination, wake func()) (*Consumer, error) {
	d, err := e.use(from, consumerMemory)
	if err != nil {
		return nil, err
	}
	c := &Consumer{wake: wake}
	d.lock()
	defer d.unlock()
	if from.Kind == codec.Topic {
		d.subscribe().attach(c)
	} else {
		d.subs[0].attach(c)
	}
	return c, nil
}

// Grant adds to the consumer's credit. The last delivery may overdraw the
// bytes, so that a message of any size gets through.
func (c *Consumer) Grant(messages, bytes int64) {
	const most = 1<<62 - 1
	c.credit = min(c.credit+messages, most)
	c.creditBytes = min(c.creditBytes+bytes, most)
}

// Dispatch gives sink what the consumer may have now. After an error the
// consumer can only be closed.
func (c *Consumer) Dispatch(sink Sink) error {
	if err := c.err.Load(); err != nil {
		return err
	}
	state := c.state.Load()
	if state == parked {
		return nil
	}
	share := c.sub.share.Load()
	for c.credit > 0 && c.creditBytes > 0 && len(c.unacked) < maxUnackedRuns && !sink.Full() {
		if share == 0 && c.ring.Len() > 0 {
			c.wake() // to the back of the line
			break
		}
		claimed, ok := c.ring.Claim(int(min(c.credit, share)))
		if ok {
			share -= int64(claimed.Count)
			sink.Deliver(c.deliver(claimed))
		} else if !c.refill() {
			return nil
		}
	}
	if state == woken {
		c.state.Store(busy)
	}
	if c.sub.anyIdle.Load() {
		c.passOn()
	}
	return nil
}

func (c *Consumer) deliver(claimed ringbuf.Run[run]) Delivery {
	r, n := claimed.Value, claimed.Count
	d := Delivery{Delivery: codec.Delivery{Tag: c.nextTag, Redeliveries: int(r.deliveries)}, Hold: Hold{r.batch, n}}
	d.Envelope, d.Messages = r.batch.slice(int(r.index)+claimed.Offset, n)
	c.nextTag += uint64(n)
	c.credit -= int64(n)
	c.creditBytes -= int64(len(d.Messages))
	seq := r.seq + uint64(claimed.Offset)
	merge(&c.unacked, extent[unackedRun]{span{d.Tag, c.nextTag}, unackedRun{r.cursor, seq - d.Tag}})
	c.chargeUnacked()
	return d
}

// chargeUnacked keeps the budget up to date, in steps, with a long unacked list.
func (c *Consumer) chargeUnacked() {
	const step = 32 // consumerMemory covers the first
	if runs := len(c.unacked) / step * step; runs != c.chargedRuns {
		c.sub.dest.engine.budget.addFixed(int64(runs-c.chargedRuns) * unackedRunMemory)
		c.chargedRuns = runs
	}
}

// refill reports whether the ring is worth another look. If not, the consumer
// will be woken.
func (c *Consumer) refill() bool {
	s := c.sub
	s.dest.lock()
	defer s.dest.unlock()
	full := s.behind && s.fill()
	switch {
	case s.ring.Len() > 0:
		return true
	case full:
		// Another consumer is in the middle of its claim on the slot we need.
		s.dest.toWake = append(s.dest.toWake, c)
	default:
		for _, cursor := range s.cursors {
			cursor.widenMark()
		}
		c.state.Store(parked)
		s.idle = append(s.idle, c)
		s.anyIdle.Store(true)
	}
	return false
}

// passOn hands what this consumer was woken for, and cannot take, to another.
func (c *Consumer) passOn() {
	c.sub.dest.lock()
	defer c.sub.dest.unlock()
	c.sub.feed(1)
}

// Ack settles count messages from tag first on. It ignores those already
// settled. [Engine.Sync] tells when it is final.
func (c *Consumer) Ack(first, count uint64) error {
	if first+count > c.nextTag || first+count < first {
		return codec.Errorf(codec.CodeProtocol, "an ack of %d messages from tag %d, but only %d were delivered", count, first, c.nextTag)
	}
	if count == 0 {
		return nil
	}
	s := c.sub
	s.dest.lock()
	defer s.dest.unlock()
	c.takeUnacked(span{first, first + count}, (*cursor).ack)
	c.chargeUnacked()
	return nil
}

// Close returns the unacknowledged messages to their queue. Those with a tag
// below seen may have reached the application, and are marked as redelivered.
func (c *Consumer) Close(seen uint64) {
	s, d := c.sub, c.sub.dest
	d.lock()
	defer d.unlock()
	if d.name.Kind == codec.Queue {
		seen = min(seen, c.nextTag)
		c.takeUnacked(span{0, seen}, (*cursor).redeliver)
		c.takeUnacked(span{seen, c.nextTag}, (*cursor).offerAll)
	} else if !s.ended {
		d.unsubscribe(s)
	}
	s.detach(c)
	c.unacked = nil
	c.chargeUnacked()
	d.engine.budget.addFixed(-consumerMemory)
	d.release()
}

// takeUnacked removes tags from the unacked list, and lends their messages to
// use, a cursor at a time.
func (c *Consumer) takeUnacked(tags span, use func(*cursor, *seqSet)) {
	var from *cursor
	flush := func() {
		if !c.scratch.empty() {
			use(from, &c.scratch)
			c.scratch.reset()
		}
	}
	if tags.len() > 0 {
		c.unacked.remove(tags, func(tags span, u unackedRun) {
			if u.cursor != from {
				flush()
				from = u.cursor
			}
			c.scratch.add(u.messages(tags))
		})
	}
	flush()
}
