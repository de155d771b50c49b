package engine

import (
	"slices"
	"sync/atomic"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/ringbuf"
)

// The states of a feed.
const (
	busy   int32 = iota
	parked       // in its class's idle list
	woken        // taken from that list, and yet to have its turn
)

// feed is a consumer's place in one subscription. Only a consumer of a
// wildcard over queues has more than one.
type feed struct {
	consumer *Consumer
	sub      *subscription
	class    *class
	ring     *ringbuf.Ring[run] // nil if the subscription was picking when it came
	wake     func()
	state    atomic.Int32

	// The destination's lock guards these two.
	assigned []*scan // messages of its groups that another consumer came across
	groups   int
}

// step is what a feed does next.
type step int

const (
	again   step = iota // there may be more
	stay                // it cannot take more now; its consumer's own news will change that
	yield               // others go first
	dormant             // it is parked, and will be woken
)

// dispatch gives sink what the consumer may have, and reports whether f stays
// in the consumer's rota.
func (f *feed) dispatch(sink Sink) bool {
	c, wasWoken := f.consumer, f.state.Load() == woken
	share, next := f.class.share.Load(), again
	for next == again && c.wants(sink) {
		if share <= 0 {
			next = yield
			break
		}
		limit := min(c.credit, share)
		var d Delivery
		if claimed, ok := f.claim(int(limit)); ok {
			r := claimed.Value
			d = f.deliver(r.cursor, r.batch, int(r.index)+claimed.Offset, claimed.Count, r.seq+uint64(claimed.Offset), r.deliveries)
		} else if d, next = f.refill(limit); d.Count == 0 {
			continue
		}
		share -= int64(d.Count)
		sink.Deliver(d)
	}
	c.yielded = c.yielded || next == again && sink.Full()
	if next == dormant {
		return false
	}
	if wasWoken {
		f.state.Store(busy)
	}
	if next == yield {
		c.yielded = true
		c.wake() // to the back of the line
	}
	if f.class.anyIdle.Load() {
		f.passOn()
	}
	return true
}

func (f *feed) claim(limit int) (claimed ringbuf.Run[run], ok bool) {
	if f.ring == nil {
		return claimed, false
	}
	return f.ring.Claim(limit)
}

// deliver hands over n references to b, with n messages from index on.
func (f *feed) deliver(from *cursor, b *batch, index, n int, seq uint64, deliveries int32) Delivery {
	d := f.newDelivery(b, deliveries)
	d.Hold = Hold{b, n}
	d.Envelope, d.Messages = b.slice(index, n)
	f.consumer.record(&d, unackedRun{cursor: from, base: seq - d.Tag})
	return d
}

func (f *feed) newDelivery(b *batch, deliveries int32) Delivery {
	d := Delivery{Delivery: codec.Delivery{Tag: f.consumer.nextTag, Redeliveries: int(deliveries)}}
	if dest := f.sub.dest; f.consumer.wildcard {
		d.From = dest.name
	} else if dest.isPattern {
		d.From = codec.Destination{Kind: codec.Topic, Name: b.origin}
	}
	return d
}

// refill is for a feed that has found the ring empty.
func (f *feed) refill(limit int64) (Delivery, step) {
	s := f.sub
	s.dest.lock()
	defer s.dest.unlock()
	full := !s.picking && s.behind && s.fill()
	switch {
	case s.picking:
		return f.pick(limit)
	case s.ring.Len() > 0:
		return Delivery{}, again
	case full: // another consumer is in the middle of its claim on the slot we need
		return Delivery{}, yield
	}
	for _, c := range s.cursors {
		c.whole.widenMark()
	}
	return Delivery{}, f.park()
}

func (f *feed) park() step {
	f.state.Store(parked)
	f.class.idle = append(f.class.idle, f)
	f.class.anyIdle.Store(true)
	return dormant
}

// passOn hands what this feed was woken for, and cannot take, to another.
func (f *feed) passOn() {
	s := f.sub
	s.dest.lock()
	defer s.dest.unlock()
	if !s.picking {
		s.feed(1)
	} else if slices.ContainsFunc(f.class.scans, (*scan).wantsAny) {
		s.wake(f.class, 1)
	}
}

func (sc *scan) wantsAny() bool {
	_, ok := sc.first()
	return ok
}

// awaitsDisk reports whether a parked feed has messages coming.
func (f *feed) awaitsDisk() bool {
	s := f.sub
	s.dest.lock()
	defer s.dest.unlock()
	if s.picking {
		return (s.pace == nil || !s.pace.waiting) && slices.ContainsFunc(f.scans(nil), (*scan).wantsAny)
	}
	return slices.ContainsFunc(s.cursors, func(c *cursor) bool { return !c.pending.empty() })
}
