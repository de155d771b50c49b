package engine

// cursor is one subscription's progress through one lane. Each message is
// settled, pending, in the subscription's ring, or with a consumer. The
// destination's lock guards it.
type cursor struct {
	sub     *subscription
	lane    *lane
	pending extents[int] // with how often each has been delivered
	settled spanSet
	loading bool // whether it is in the loader's queue
	deliveryMark
}

// floor returns the first message that is not settled.
func (c *cursor) floor() uint64 {
	if len(c.settled) == 0 || c.settled[0].first > 0 {
		return 0
	}
	return c.settled[0].end
}

// offer makes s pending. Earlier messages go out first, so returned ones do.
func (c *cursor) offer(s span, deliveries int) {
	merge(&c.pending, extent[int]{s, deliveries})
	c.sub.behind = true
}

// head returns the batch of the first pending message, or nil if that has to
// wait for the disk.
func (c *cursor) head() *extent[*batch] {
	seq := c.pending[0].first
	if !c.mayDeliver(seq) {
		return nil
	}
	return c.lane.inMemory(seq)
}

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
	mark     uint64 // the last that was committed
	allowed  uint64 // below the mark while a lower one is on its way
	offered  uint64 // the end of what has entered the ring
	lead     uint64
	inFlight int
}

func (c *cursor) mayDeliver(seq uint64) bool { return !c.lane.durable || seq < c.allowed }

// advanceMark keeps the mark ahead of the next delivery.
func (c *cursor) advanceMark() {
	if !c.lane.durable || c.inFlight > 0 {
		return
	}
	next := c.offered
	if len(c.pending) > 0 {
		next = max(next, c.pending[0].first)
	}
	c.lead = max(c.lead, firstMarkLead)
	if next+c.lead/2 > c.allowed {
		c.journalMark(next + c.lead)
	}
}

// widenMark is called when a consumer has found nothing to take.
func (c *cursor) widenMark() {
	if len(c.pending) > 0 && !c.mayDeliver(c.pending[0].first) {
		c.lead = min(2*c.lead, maxMarkLead)
	}
}

// retractMark pulls the mark back to what consumers really saw. It is called
// when they have all gone, so that every unsettled message is pending or acked.
func (c *cursor) retractMark() {
	var seen uint64
	for _, p := range c.pending {
		if p.value > 0 {
			seen = p.end
		}
	}
	// An ack that is not yet committed precedes this record in the journal.
	if c.lane.durable && (seen < c.allowed || c.inFlight > 0) {
		c.allowed, c.offered, c.lead = min(seen, c.allowed), 0, 0
		c.journalMark(seen)
	}
}

func (c *cursor) journalMark(mark uint64) {
	c.inFlight++
	c.lane.dest.engine.store.append(record{kind: recordMark, lane: c.lane, span: span{end: mark}})
}

func (c *cursor) applyMark(mark uint64) {
	c.mark = mark
	if c.inFlight = max(c.inFlight-1, 0); c.inFlight == 0 {
		c.allowed = mark
	}
}

// resume makes pending all that recovery has left unsettled.
func (c *cursor) resume() {
	c.pending, c.allowed = nil, c.mark
	for _, s := range c.settled.gaps(c.lane.end) {
		if s.first < c.mark {
			c.offer(span{s.first, min(s.end, c.mark)}, 1)
		}
		if s.end > c.mark {
			c.offer(span{max(s.first, c.mark), s.end}, 0)
		}
		c.sub.backlog += int64(s.len())
	}
}
