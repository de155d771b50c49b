package engine

import (
	"sync/atomic"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// maxUnackedRuns pauses a consumer that takes messages and never acknowledges
// them. Consecutive messages of a lane count as one run.
const maxUnackedRuns = 1 << 20

// ledger is the messages that a consumer holds, by tag.
type ledger struct {
	nextTag      uint64
	unacked      extents[unackedRun]
	settling     []*settlement // one for each open transaction that it has acknowledged in
	held         atomic.Int64  // messages, with those that an open transaction has acknowledged
	settledBelow atomic.Uint64 // it holds no earlier tag
	seenBelow    uint64        // it has acknowledged a tag this high, if only in a transaction
	chargedRuns  int           // how many runs the budget knows of
	scratch      seqSet
	closed       bool
}

// settlement is what one consumer has acknowledged in one open transaction.
type settlement struct {
	tx       *Transaction
	consumer *Consumer
	runs     extents[unackedRun]
}

// unackedRun is an address and not a buffer, so its batch can leave memory.
type unackedRun struct {
	cursor *cursor
	// With no mask, base is added to a tag, with wrap-around. Otherwise it is a
	// word, whose bits in mask have the tags from firstTag on.
	base, mask, firstTag uint64
}

func (u unackedRun) addTo(set *seqSet, tags span) {
	if u.mask == 0 {
		set.add(span{tags.first + u.base, tags.end + u.base})
		return
	}
	from := u.mask
	for range tags.first - u.firstTag {
		from &= from - 1
	}
	beyond := from
	for range tags.len() {
		beyond &= beyond - 1
	}
	set.update(wordOf(u.base, from&^beyond), from&^beyond)
}

// record enters a delivery, which has the next tags.
func (c *Consumer) record(d *Delivery, u unackedRun) {
	c.nextTag += uint64(d.Count)
	c.credit -= int64(d.Count)
	c.creditBytes -= int64(len(d.Messages))
	if !c.browser {
		merge(&c.unacked, extent[unackedRun]{span{d.Tag, c.nextTag}, u})
		c.charge()
		c.held.Add(int64(d.Count))
		if d.Redeliveries > 0 {
			u.cursor.lane.dest.redelivered.Add(int64(d.Count))
		}
	}
}

// charge keeps the budget up to date, in steps, with a long ledger.
func (c *Consumer) charge() {
	const step = 32 // consumerMemory covers the first
	runs := len(c.unacked)
	for _, s := range c.settling {
		runs += len(s.runs)
	}
	if runs = runs / step * step; runs != c.chargedRuns {
		c.engine.budget.addFixed(int64(runs-c.chargedRuns) * unackedRunMemory)
		c.chargedRuns = runs
	}
}

func (c *Consumer) noteSettled() {
	c.charge()
	below := c.nextTag + wordSize // with nothing in flight, any group may move
	if len(c.unacked) > 0 {
		below = c.unacked[0].first
	}
	for _, s := range c.settling {
		if len(s.runs) > 0 {
			below = min(below, s.runs[0].first)
		}
	}
	c.settledBelow.Store(below)
}

func (c *Consumer) checkTags(first, count uint64) error {
	if first+count > c.nextTag || first+count < first {
		return codec.Errorf(codec.CodeProtocol, "an ack of %d messages from tag %d, but only %d were delivered", count, first, c.nextTag)
	}
	return nil
}

// take removes tags from a list, and lends their messages to use, a cursor at a time.
func (c *Consumer) take(list *extents[unackedRun], tags span, use func(*cursor, *seqSet)) {
	var from *cursor
	flush := func() {
		if !c.scratch.empty() {
			use(from, &c.scratch)
			c.scratch.reset()
		}
	}
	if tags.len() > 0 {
		var taken uint64
		list.remove(tags, func(tags span, u unackedRun) {
			if u.cursor != from {
				flush()
				from = u.cursor
			}
			u.addTo(&c.scratch, tags)
			taken += tags.len()
		})
		c.held.Add(-int64(taken))
	}
	flush()
	c.noteSettled()
}

// takeLocked is take from the unacknowledged, with each destination locked.
func (c *Consumer) takeLocked(tags span, use func(*cursor, *seqSet)) {
	c.take(&c.unacked, tags, func(from *cursor, messages *seqSet) {
		from.lane.dest.lock()
		defer from.lane.dest.unlock()
		if !from.sub.ended {
			use(from, messages)
		}
	})
}

// Ack settles count messages from tag first on, or leaves that to the
// consumer's transaction. It ignores those that the consumer no longer holds.
// [Engine.Sync] tells when it is final.
func (c *Consumer) Ack(first, count uint64) error { return c.AckIn(c.tx, first, count) }

// AckIn is Ack in any transaction of the consumer's client, or with nil in none.
func (c *Consumer) AckIn(tx *Transaction, first, count uint64) error {
	if err := c.checkTags(first, count); err != nil || count == 0 {
		return err
	}
	if tx == nil {
		c.takeLocked(span{first, first + count}, func(from *cursor, messages *seqSet) {
			from.lane.countAcks(messages)
			from.ack(messages)
		})
		return nil
	}
	s := tx.settlementOf(c)
	c.seenBelow = max(c.seenBelow, first+count)
	c.unacked.remove(span{first, first + count}, func(tags span, u unackedRun) {
		merge(&s.runs, extent[unackedRun]{tags, u})
	})
	return nil
}

// Reject ends deliveries without success, whatever the consumer's transaction does.
// Unless it returns an error, it calls done, if that is not nil, once the
// outcome is final.
func (c *Consumer) Reject(first, count uint64, outcome codec.Outcome, reason string, done func(error)) error {
	if err := c.checkTags(first, count); err != nil {
		return err
	}
	if reason == "" {
		reason = "its consumer rejected it"
	}
	var end func(*cursor, *seqSet)
	switch outcome {
	case codec.OutcomeRetry:
		end = func(from *cursor, messages *seqSet) {
			from.sub.rewind()
			from.fail(messages, setback{reason: reason, backOff: true})
			from.sub.feedIdle()
		}
	case codec.OutcomeDead:
		end = func(from *cursor, messages *seqSet) {
			from.markFloor = max(from.markFloor, messages.end())
			from.condemn(messages, reason)
		}
	case codec.OutcomeExpired:
		end = (*cursor).expire
	default:
		return codec.Errorf(codec.CodeProtocol, "unknown outcome %.40q", outcome)
	}
	var last *destination
	c.takeLocked(span{first, first + count}, func(from *cursor, messages *seqSet) {
		end(from, messages)
		last = from.lane.dest
	})
	if done != nil && (last == nil || !last.afterMoves(done)) {
		c.engine.Sync(done)
	}
	return nil
}

// returned is what a consumer gives back to one cursor.
type returned struct {
	seen, unseen seqSet
	settlingEnd  uint64
}

// takeAll empties the unacknowledged list.
func (c *Consumer) takeAll(seen uint64) map[*cursor]*returned {
	seen = min(max(seen, c.seenBelow), c.nextTag)
	all := map[*cursor]*returned{}
	of := func(from *cursor) *returned {
		if all[from] == nil {
			all[from] = new(returned)
		}
		return all[from]
	}
	c.take(&c.unacked, span{0, seen}, func(from *cursor, messages *seqSet) { of(from).seen.addAll(messages, everything) })
	c.take(&c.unacked, span{seen, c.nextTag}, func(from *cursor, messages *seqSet) { of(from).unseen.addAll(messages, everything) })
	for _, s := range c.settling {
		for _, e := range s.runs {
			e.value.addTo(&c.scratch, e.span)
			r := of(e.value.cursor)
			r.settlingEnd = max(r.settlingEnd, c.scratch.end())
			c.scratch.reset()
		}
	}
	return all
}

// giveBack returns when the last message will have rested. If it was the
// broker that ended the deliveries, they are only marked as repeats.
func (r *returned) giveBack(to *cursor, why setback, blameless bool) (until int64) {
	if r == nil || to.sub.ended {
		return 0
	}
	to.markFloor = max(to.markFloor, r.settlingEnd)
	if why.marksRest {
		to.recovered = max(to.recovered, r.unseen.end())
	}
	to.offer(&r.unseen)
	if s := to.sub; blameless || !s.durable && s.dest.name.Kind.IsTopic() && !why.backOff && len(s.feeds) == 1 {
		to.recovered = max(to.recovered, r.seen.end())
		to.offer(&r.seen)
		return 0
	}
	return to.fail(&r.seen, why)
}

// Recover gives every unacknowledged message back, to be delivered again in
// order. Those with a tag below seen count as failed, and the consumer waits
// out their back-off.
func (c *Consumer) Recover(seen uint64) {
	c.giveAllBack(seen, setback{reason: "its session recovered or rolled back", backOff: true})
}

func (c *Consumer) giveAllBack(seen uint64, why setback) {
	all := c.takeAll(seen)
	for from := range all {
		s := from.sub
		s.dest.lock()
		s.rewind()
		for _, cursor := range s.cursors { // all at once, so that priorities hold
			if until := all[cursor].giveBack(cursor, why, c.engine.interrupted.Load()); until > c.pausedUntil.UnixMicro() && until > 0 {
				c.pausedUntil = time.UnixMicro(until)
			}
			delete(all, cursor)
		}
		s.feedIdle()
		s.dest.unlock()
	}
}
