package engine

import (
	"math/bits"
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// pickWords bounds how long one turn holds the lock and its event loop.
const pickWords = 128

// pick takes up to limit messages for f, under the destination's lock.
func (f *feed) pick(limit int64) (Delivery, step) {
	s, now := f.sub, time.Now()
	if f.class.sole != nil && f.class.sole != f {
		return Delivery{}, stay
	}
	s.dest.endRests(s, now.UnixMicro())
	var room [maxLanes]*scan
	for range pickWords {
		scans := f.scans(room[:0])
		sc, head := choose(scans)
		if sc == nil {
			return Delivery{}, f.runDry(scans)
		}
		if limit = s.pace.allow(now, limit); limit == 0 {
			return Delivery{}, f.park()
		}
		d, next := f.pickFrom(sc, head, limit, now.UnixMicro())
		prepare(scans)
		if d.Count > 0 || next != again {
			s.pace.spend(now, d.Count)
			return d, next
		}
	}
	return Delivery{}, yield
}

// scans appends, for each cursor, whichever of the class's scan and f's own is
// at the earlier message.
func (f *feed) scans(list []*scan) []*scan {
	for _, sc := range f.class.scans {
		if own := f.assignedIn(sc.cursor); own != nil {
			mine, found := own.first()
			if theirs, ok := sc.first(); found && (!ok || mine < theirs) {
				sc = own
			}
		}
		list = append(list, sc)
	}
	return list
}

func (f *feed) assignedIn(c *cursor) *scan {
	if i := slices.IndexFunc(f.assigned, func(sc *scan) bool { return sc.cursor == c }); i >= 0 {
		return f.assigned[i]
	}
	return nil
}

var errEnd = codec.Errorf(codec.CodeEnd, "the browser has shown every message")

func (f *feed) runDry(scans []*scan) step {
	for _, sc := range scans {
		sc.widenMark()
	}
	if !prepare(scans) && f.sub.browser {
		f.sub.failFeeds(f.sub.feeds, errEnd)
	}
	return f.park()
}

func (f *feed) pickFrom(sc *scan, head *extent[resident], limit, now int64) (Delivery, step) {
	c, b := sc.cursor, head.value.batch
	seq, _ := sc.first()
	end := min(head.end, c.deliverable())
	// Neither of f's scans may pass the other, or a group would lose its order.
	for _, other := range [...]*scan{f.assignedIn(c), f.class.scans[slices.Index(f.sub.cursors, c)]} {
		if other != nil && other != sc {
			if first, ok := other.next(seq + 1); ok {
				end = min(end, first)
			}
		}
	}
	deliveries, alikeEnd := c.deliveriesOf(seq)
	if suspect, ok := c.suspects.next(seq); ok {
		alikeEnd = min(alikeEnd, suspect)
	}

	horizon := f.sub.dest.horizon(now)
	uniform := f.class.filter.passesAll() && !b.Groups && b.Delayed == 0 && (b.FirstExpiry == 0 || b.FirstExpiry > now)
	run := span{seq, sc.unseen.runEnd(seq, c.pending.runEnd(seq, min(end, alikeEnd, seq+uint64(limit))))}
	if !uniform || run.len() < wordSize && run.end < end && run.len() < uint64(limit) {
		return (&sieve{feed: f, scan: sc, head: head, now: now, horizon: horizon, deliveries: deliveries}).sift(span{seq, end}, limit)
	}
	sc.unseen.remove(run)
	c.pending.remove(run)
	c.offered = max(c.offered, run.end)
	b.retain(int(run.len()))
	d := f.deliver(c, b, int(seq-head.first), int(run.len()), seq, deliveries)
	if f.sub.browser {
		shown := setOf(run)
		c.settle(&shown)
	}
	return d, again
}

// sieve looks at the messages of one word, one by one.
type sieve struct {
	*feed
	scan         *scan
	head         *extent[resident]
	now, horizon int64
	deliveries   int32

	word                        uint64
	seen, taken, expired, early uint64
	firstDue                    int64
	parts                       [wordSize][]byte // those taken
	size                        int
}

func (v *sieve) sift(within span, limit int64) (Delivery, step) {
	sc, c, consumer := v.scan, v.scan.cursor, v.consumer
	v.word = within.first / wordSize
	candidates := c.alike(within, sc.unseen.word(v.word)&c.pending.word(v.word))
	alone := c.suspects.has(within.first) && !consumer.batching
	if alone {
		candidates &= -candidates
		// Judging an assigned message counts it as taken, so it must be able to go.
		if !sc.shared && len(consumer.unacked) > 0 && !consumer.goAlone() {
			return Delivery{}, stay
		}
	}

	var m codec.View
	data, seq, n := sc.seek(v.head, within.first), within.first, 0
	for ; candidates != 0 && int64(n) < limit; seq++ {
		rest, bit := m.Read(data), uint64(1)<<(seq%wordSize)
		if candidates&bit != 0 {
			candidates &^= bit
			if v.judge(&m, seq, bit) {
				if alone && !consumer.goAlone() {
					return Delivery{}, stay
				}
				v.parts[n] = data[:len(data)-len(rest)]
				v.taken, v.size, n = v.taken|bit, v.size+len(v.parts[n]), n+1
			}
			v.seen |= bit
		}
		data = rest
	}
	sc.at.batchFirst, sc.at.seq, sc.at.offset = v.head.first, seq, len(v.head.value.data)-len(data)

	var d Delivery
	if n > 0 {
		d = v.gather(n)
	}
	v.finish() // last, since it may drop the batch
	return d, again
}

// judge reports whether the feed takes message seq, and otherwise notes why not.
func (v *sieve) judge(m *codec.View, seq, bit uint64) bool {
	switch {
	case m.Expiry != 0 && m.Expiry <= v.now:
		v.expired |= bit
	case m.DeliveryTime > v.horizon && !v.sub.browser:
		v.early |= bit
		v.firstDue = codec.Earlier(v.firstDue, m.DeliveryTime)
		v.sub.dest.noteWaste(len(m.Body))
	case v.scan.shared && !v.class.filter.matches(v.head.value.batch, int(seq-v.head.first), m, v.deliveries):
	default:
		return len(m.Group) == 0 || v.class.sole != nil || v.sub.browser || v.route(m.Group, v.scan, seq)
	}
	return false
}

// gather makes a delivery of the n messages that were taken.
func (v *sieve) gather(n int) Delivery {
	c, b := v.scan.cursor, v.head.value.batch
	skipped := bits.TrailingZeros64(v.taken)
	first, mask := v.word*wordSize+uint64(skipped), v.taken>>skipped
	c.offered = max(c.offered, first+uint64(bits.Len64(mask)))
	d := v.newDelivery(b, v.deliveries)
	d.Envelope = b.Envelope
	d.First.Seq, d.Count = b.First.Seq+first-v.head.first, n
	if mask&(mask+1) == 0 { // they are consecutive
		b.retain(1)
		d.Hold, d.Messages = Hold{b, 1}, v.parts[0][:v.size]
		v.consumer.record(&d, unackedRun{cursor: c, base: first - d.Tag})
		return d
	}
	copied := joinParts(b.budget, v.parts[:n], v.size)
	d.Hold, d.Messages, d.Mask = Hold{copied, 1}, copied.data, mask
	v.consumer.record(&d, unackedRun{cursor: c, base: v.word, mask: v.taken, firstTag: d.Tag})
	return d
}

func (v *sieve) finish() {
	c := v.scan.cursor
	v.scan.unseen.update(wordOf(v.word, v.seen), 0)
	c.pending.update(wordOf(v.word, v.taken|v.expired|v.early), 0)
	if v.sub.browser {
		c.pending.update(wordOf(v.word, v.seen), 0)
		c.settle(&seqSet{extents[uint64]{wordOf(v.word, v.seen)}})
		return
	}
	if v.early != 0 {
		c.delayed.update(wordOf(v.word, v.early), v.early)
		_, tally := c.lane.holder(v.word*wordSize + uint64(bits.TrailingZeros64(v.early)))
		v.sub.dest.delay(tally, v.firstDue)
	}
	if v.expired != 0 {
		c.expire(&seqSet{extents[uint64]{wordOf(v.word, v.expired)}})
	}
}
