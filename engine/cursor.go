package engine

// cursor is one subscription's progress through one lane. A message that it is
// owed is pending, in the subscription's ring, or with a consumer. The
// destination's lock guards it.
type cursor struct {
	sub      *subscription
	lane     *lane
	owed     seqSet
	pending  seqSet
	returned extents[int32] // how often a consumer has had a message and not settled it
	loading  bool           // whether it is in the loader's queue
	deliveryMark
}

// offer makes messages pending. Earlier ones go out first, so returned ones do.
func (c *cursor) offer(messages span) {
	c.pending.add(messages)
	c.sub.behind = true
}

func (c *cursor) offerAll(messages *seqSet) {
	c.pending.addAll(messages, everything)
	c.sub.behind = true
}

// redeliver offers messages that a program may have seen.
func (c *cursor) redeliver(messages *seqSet) {
	for run := range messages.runs(everything) {
		for run.len() > 0 {
			deliveries, end := c.deliveriesOf(run.first)
			same := span{run.first, min(end, run.end)}
			assign(&c.returned, same, deliveries+1)
			run.first = same.end
		}
	}
	c.offerAll(messages)
}

// deliveriesOf returns how often seq has been delivered, and the end of the
// messages that share that count.
func (c *cursor) deliveriesOf(seq uint64) (int32, uint64) {
	deliveries, end := c.returned.at(seq)
	if deliveries == 0 && seq < c.recovered {
		return 1, min(end, c.recovered)
	}
	return deliveries, end
}

// ack settles messages that are not pending: at once, or if they are durable,
// when the journal has recorded that.
func (c *cursor) ack(messages *seqSet) {
	if c.lane.durable {
		c.lane.dest.engine.store.append(record{op: &settleOp{c, messages.clone()}})
	} else {
		c.lane.dest.acked += c.settle(messages)
	}
}

// settle ends c's claim on messages, drops what nobody else is owed, and
// returns how many of them c was owed.
func (c *cursor) settle(messages *seqSet) (total int64) {
	if messages.empty() {
		return 0
	}
	for seq, ok := messages.first(), true; ok; {
		end, owed := c.lane.holder(seq)
		n := c.owed.removeAll(messages, span{seq, end})
		if total += n; owed != nil {
			*owed -= n
		}
		seq, ok = messages.next(end)
	}
	all := span{messages.first(), messages.end()}
	c.lane.dropSettled(all)
	c.returned.dropWithin(all, func(e extent[int32]) bool {
		seq, ok := c.owed.next(e.first)
		return !ok || seq >= e.end
	})
	c.sub.backlog -= total
	return total
}

// head returns the batch of the first pending message, or nil if that has to
// wait for the disk.
func (c *cursor) head() *extent[resident] {
	seq := c.pending.first()
	if seq >= c.deliverable() {
		return nil
	}
	return c.lane.inMemory(seq)
}
