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
	lead      uint64
	inFlight  int
}

// deliverable returns the end of the messages that may go to consumers now.
func (c *cursor) deliverable() uint64 {
	if c.lane.durable {
		return c.allowed
	}
	return everything.end
}

// advanceMark keeps the mark ahead of the next delivery.
func (c *cursor) advanceMark() {
	if !c.lane.durable || c.inFlight > 0 {
		return
	}
	next := c.offered
	if !c.pending.empty() {
		next = max(next, c.pending.first())
	}
	c.lead = max(c.lead, firstMarkLead)
	if next+c.lead/2 > c.allowed {
		c.journalMark(next + c.lead)
	}
}

// widenMark is called when a consumer has found nothing to take.
func (c *cursor) widenMark() {
	if !c.pending.empty() && c.pending.first() >= c.deliverable() {
		c.lead = min(2*c.lead, maxMarkLead)
	}
}

// retractMark pulls the mark back to what consumers really saw. It is called
// when they have all gone, so that every unsettled message is pending or acked.
func (c *cursor) retractMark() {
	seen := c.recovered
	if n := len(c.returned); n > 0 {
		seen = max(seen, c.returned[n-1].end)
	}
	// An ack that is not yet committed precedes this record in the journal.
	if c.lane.durable && (seen < c.allowed || c.inFlight > 0) {
		c.allowed, c.offered, c.lead = min(seen, c.allowed), 0, 0
		c.journalMark(seen)
	}
}

func (c *cursor) journalMark(mark uint64) {
	c.inFlight++
	c.lane.dest.engine.store.append(record{op: &markOp{c, mark}})
}

func (c *cursor) applyMark(mark uint64) {
	c.mark = mark
	if c.inFlight = max(c.inFlight-1, 0); c.inFlight == 0 {
		c.allowed = mark
	}
}

// resume makes pending all that recovery has left unsettled.
func (c *cursor) resume() {
	c.pending, c.allowed, c.recovered = c.owed.clone(), c.mark, c.mark
	c.sub.behind = true
}
