package engine

// cursor is one subscription's progress through one lane. A message that it is
// owed is in one place: pending, in the ring, with a consumer, delayed, resting,
// on its way to another queue, or in an open transaction. The destination's
// lock guards it.
type cursor struct {
	sub     *subscription
	lane    *lane
	durable bool // whether its state is journalled

	owed    seqSet
	pending seqSet
	delayed seqSet // until their delivery time
	failures

	whole scan    // the ring's
	scans []*scan // while the subscription is picking
	deliveryMark
}

// offer makes messages pending. Earlier ones go out first, so returned ones do.
func (c *cursor) offer(messages *seqSet) int64 {
	for _, sc := range c.scans {
		if sc.shared {
			sc.unseen.addAll(messages, everything)
		}
	}
	c.sub.behind = true
	return c.pending.addAll(messages, everything)
}

// offerNow is offer, and gets the messages to consumers.
func (c *cursor) offerNow(messages *seqSet) {
	if !messages.empty() {
		wasBehind := c.sub.behind
		c.sub.announce(c, c.offer(messages), wasBehind)
	}
}

// record journals a change to c, unless its subscription is on its way out.
func (c *cursor) record(o op) {
	if c.durable && !c.sub.retired {
		c.lane.dest.engine.store.append(Record{op: o})
	}
}

// ack settles messages that are not pending: at once, or if c is durable, when
// the journal has recorded that.
func (c *cursor) ack(messages *seqSet) {
	if c.durable {
		c.record(&settleOp{c, messages.clone()})
	} else {
		c.settle(messages)
	}
}

// settle ends c's claim on messages, and drops what nobody else is owed.
func (c *cursor) settle(messages *seqSet) {
	if messages.empty() {
		return
	}
	var total int64
	for seq, ok := messages.first(), true; ok; {
		end, tally := c.lane.holder(seq)
		n := c.owed.removeAll(messages, span{seq, end})
		if total += n; tally != nil {
			tally.owed -= n
		}
		seq, ok = messages.next(end)
	}
	c.lane.dropSettled(span{messages.first(), messages.end()})
	c.forgetFailures(messages)
	if c.lane.dest.engine.Following() {
		c.forgetDispatch(messages)
	}
	if s := c.sub; total > 0 {
		s.bytes -= int64(float64(s.bytes) * float64(total) / float64(s.backlog))
		s.backlog -= total
		s.dest.unblock()
	}
}

// takeWaiting removes and returns the messages, within a set, that no consumer
// or transaction holds.
func (c *cursor) takeWaiting(within *seqSet) seqSet {
	taken := c.delayed.intersect(within)
	taken.removeAll(&c.lane.uncommitted, everything)
	c.delayed.removeAll(&taken, everything)
	pending := c.pending.intersect(within)
	c.pending.removeAll(&pending, everything)
	taken.addAll(&pending, everything)
	for i := range c.resting {
		resting := c.resting[i].messages.intersect(within)
		c.resting[i].messages.removeAll(&resting, everything)
		taken.addAll(&resting, everything)
	}
	return taken
}
