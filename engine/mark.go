package engine

// The distance by which a delivery mark runs ahead. It doubles whenever a
// consumer has had to wait for the mark.
const (
	firstMarkLead = 256
	maxMarkLead   = 1 << 19
)

// deliveryMark lets a delivery cost no sync. A durable cursor journals a mark
// ahead of its deliveries and never passes it, so after a crash only the
// messages below the mark need to be flagged as redelivered.
type deliveryMark struct {
	mark      uint64 // the last that was committed
	allowed   uint64 // below the mark while a lower one is on its way
	offered   uint64 // the end of what has entered the ring
	recovered uint64 // the mark that the last process left
	markFloor uint64 // the end of what was seen, and is neither pending nor counted as failed
	lead      uint64
	inFlight  int
}

// deliverable returns the end of the messages that may go to consumers now.
func (c *cursor) deliverable() uint64 {
	if c.durable {
		return c.allowed
	}
	return everything.end
}

// advanceMark keeps the mark ahead of the deliveries, and of next.
func (c *cursor) advanceMark(next uint64) {
	if !c.durable || c.inFlight > 0 {
		return
	}
	next = max(next, c.offered)
	c.lead = max(c.lead, firstMarkLead)
	if next+c.lead/2 > c.allowed {
		c.journalMark(next + c.lead)
	}
}

// widenMark is called when a consumer has found nothing to take.
func (sc *scan) widenMark() {
	c := sc.cursor
	if seq, ok := sc.first(); ok && seq >= c.deliverable() {
		c.lead = min(2*c.lead, maxMarkLead)
	}
}

// retractMark pulls the mark back. It is called when the consumers have all
// gone, so that what they saw is acknowledged or counted as failed.
func (c *cursor) retractMark() {
	seen := max(c.recovered, c.markFloor)
	// An ack that is not yet committed precedes this record in the journal.
	if c.durable && (seen < c.allowed || c.inFlight > 0) {
		c.allowed, c.offered, c.lead = min(seen, c.allowed), 0, 0
		c.journalMark(seen)
	}
}

func (c *cursor) journalMark(mark uint64) {
	c.inFlight++
	c.record(&markOp{c, mark})
}

func (c *cursor) applyMark(mark uint64) {
	c.mark = mark
	if c.inFlight = max(c.inFlight-1, 0); c.inFlight == 0 {
		c.allowed = mark
	}
}

// resume makes pending all that recovery has left unsettled, but for what has
// yet to wait.
func (c *cursor) resume(now int64) {
	c.pending, c.delayed, c.allowed, c.recovered = c.owed.clone(), seqSet{}, c.mark, c.mark
	c.sub.behind = true
	for i := range c.resting {
		r := &c.resting[i]
		r.messages = c.pending.intersect(&r.messages)
		c.pending.removeAll(&r.messages, everything)
	}
	delay := func(holds span, t *tally, until int64) {
		if until > now {
			c.delayed.addAll(&c.pending, holds)
			c.pending.remove(holds)
			c.lane.dest.delay(t, until)
		}
	}
	for i := range c.lane.stored {
		stored := &c.lane.stored[i]
		delay(stored.span, &stored.value.tally, stored.value.notBefore)
	}
	for i := range c.lane.fresh {
		b := &c.lane.fresh[i]
		delay(b.span, &b.value.tally, b.value.notBefore())
	}
}
