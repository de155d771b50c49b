package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// suspectAfter is how often a message must be in flight when a connection is
// lost before it is delivered on its own. Only then is it known which of a
// consumer's messages kills it.
const suspectAfter = 2

// restGrain lets messages that fail at about the same time share an entry.
const restGrain = 10_000 // microseconds

// failures is a cursor's record of deliveries that came to nothing.
type failures struct {
	failed   []failureLevel // no message is in two
	suspects seqSet
	resting  []rest // by time
}

type failureLevel struct {
	count    int32
	messages seqSet
}

// rest is messages that wait out their back-off.
type rest struct {
	until    int64
	messages seqSet
}

// setback says how a delivery failed.
type setback struct {
	reason    string // for the dead letter
	backOff   bool
	lost      bool // with its connection, so perhaps through no fault of its own
	innocent  bool // it was not delivered on its own, so it cannot be found dead
	marksRest bool // the consumer's other messages have not failed, but may have been seen
}

// deliveriesOf returns how often seq may have been delivered, and the end of
// the run of messages that share that count.
func (c *cursor) deliveriesOf(seq uint64) (count int32, end uint64) {
	end = everything.end
	for i := range c.failed {
		level := &c.failed[i]
		if next, ok := level.messages.next(seq); ok && next == seq {
			count, end = level.count, level.messages.runEnd(seq, end)
		} else if ok {
			end = min(end, next)
		}
	}
	if seq < c.recovered {
		return count + 1, min(end, c.recovered)
	}
	return count, end
}

// alike keeps the candidates, of within's first word, up to the first whose
// record differs from that of within's first message.
func (c *cursor) alike(within span, candidates uint64) uint64 {
	if within.first < c.recovered {
		within.end = min(within.end, c.recovered)
	}
	word, bit := within.first/wordSize, uint64(1)<<(within.first%wordSize)
	candidates &^= bit - 1
	if within.end/wordSize == word {
		candidates &= 1<<(within.end%wordSize) - 1
	}
	var different uint64
	compare := func(set *seqSet) {
		members := set.word(word)
		if members&bit != 0 {
			members = ^members
		}
		different |= members & candidates
	}
	compare(&c.suspects)
	for i := range c.failed {
		compare(&c.failed[i].messages)
	}
	return candidates & (different&-different - 1)
}

// fail counts a failure against messages that a consumer had, and decides what
// becomes of them. It returns when the last of them will have rested.
func (c *cursor) fail(messages *seqSet, why setback) (until int64) {
	rest := c.owed.intersect(messages)
	c.lane.dest.counts.Failed += rest.count(everything)
	var raised []failureLevel
	for i := range c.failed {
		if part := c.failed[i].messages.intersect(&rest); !part.empty() {
			rest.removeAll(&part, everything)
			raised = append(raised, failureLevel{min(c.failed[i].count, 1<<30) + 1, part})
		}
	}
	if !rest.empty() {
		raised = append(raised, failureLevel{1, rest})
	}
	for _, level := range raised {
		until = max(until, c.demote(level, why))
	}
	return until
}

func (c *cursor) demote(level failureLevel, why setback) (until int64) {
	d, messages := c.lane.dest, &level.messages
	c.setFailures(level)
	switch delay := d.policy().backOff(level.count); {
	case d.policy().exhausted(level.count) && !why.innocent:
		c.condemn(messages, fmt.Sprintf("it failed %d times, the last because %s", level.count, why.reason))
	case why.backOff && delay > 0:
		until = (time.Now().Add(delay).UnixMicro()/restGrain + 1) * restGrain
		c.sub.startPicking()
		c.rest(messages, until)
	default:
		if why.lost && (level.count >= suspectAfter || d.policy().exhausted(level.count)) {
			c.sub.startPicking()
			c.suspects.addAll(messages, everything)
		}
		c.offer(messages)
	}
	c.record(&failedOp{cursor: c, failureLevel: level, until: until})
	return until
}

func (c *cursor) setFailures(level failureLevel) {
	c.dropFromLevels(&level.messages)
	i := slices.IndexFunc(c.failed, func(l failureLevel) bool { return l.count == level.count })
	if i < 0 {
		i, c.failed = len(c.failed), append(c.failed, failureLevel{count: level.count})
	}
	c.failed[i].messages.addAll(&level.messages, everything)
}

func (f *failures) dropFromLevels(messages *seqSet) {
	for i := range f.failed {
		f.failed[i].messages.removeAll(messages, everything)
	}
	f.failed = slices.DeleteFunc(f.failed, func(l failureLevel) bool { return l.messages.empty() })
}

func (f *failures) forgetFailures(messages *seqSet) {
	if len(f.failed) > 0 {
		f.dropFromLevels(messages)
		f.suspects.removeAll(messages, everything)
	}
}

func (c *cursor) rest(messages *seqSet, until int64) {
	i, found := slices.BinarySearchFunc(c.resting, until, func(r rest, until int64) int { return cmp.Compare(r.until, until) })
	if !found {
		c.resting = slices.Insert(c.resting, i, rest{until: until})
	}
	c.resting[i].messages.addAll(messages, everything)
	c.lane.dest.setAlarm(until)
}

// endRests offers the messages of s that have rested enough.
func (d *destination) endRests(s *subscription, now int64) {
	for _, c := range s.cursors {
		for len(c.resting) > 0 && c.resting[0].until <= now {
			rested := c.resting[0].messages
			c.resting = c.resting[1:]
			c.offerNow(&rested)
		}
		if len(c.resting) > 0 {
			d.setAlarm(c.resting[0].until)
		}
	}
}

// failedOp records how often messages have failed, or until when they rest, or
// both. A running broker has acted on it already.
type failedOp struct {
	cursor *cursor
	failureLevel
	until  int64
	stored bool // whether it was read from the disk
}

func (o *failedOp) encode(w *opWriter) {
	w.begin(opFailed).cursor(o.cursor).set(&o.messages).uints(uint64(o.count), uint64(o.until)).end()
}

func readFailedOp(r *opReader) (op, error) {
	o := &failedOp{cursor: r.cursor(), stored: true}
	o.messages, o.count, o.until = r.set(), int32(r.Uint()), int64(r.Uint())
	return o, nil
}

func (o *failedOp) apply() {
	c := o.cursor
	defer c.lane.dest.lockToChange(true).unlock()
	if !o.stored {
		return
	}
	if o.messages = c.owed.intersect(&o.messages); o.count > 0 && !o.messages.empty() {
		c.setFailures(o.failureLevel)
	}
	if o.until > time.Now().UnixMicro() {
		c.rest(&o.messages, o.until)
	}
}
