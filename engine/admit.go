package engine

import (
	"slices"
	"strings"

	"github.com/spillway-mq/spillway/codec"
)

// holding is the batches that a producer has sent, and that have yet to pass
// the test for resends and the maximum length of each queue that they go to.
type holding struct {
	held     []*batch
	heldCost int64 // as the budget's promises have it
	blocked  bool  // whether its transaction may list it

	waitsAt *destination   // the one queue that may list it, or has woken it
	counted []*destination // those that expect the part that is being published

	rejecting bool
	rejection *codec.Error // until it has been reported
}

// bound is a queue's side of its maximum length. The destination's lock guards it.
type bound struct {
	arriving int64       // admitted, and not yet in a lane
	blocked  []*Producer // longest waiting first
}

// admit publishes what it can of the held batches.
func (p *Producer) admit() {
	if len(p.held) == 0 {
		return
	}
	var refusal *codec.Error
	p.stream.mu.Lock()
	for waiting := false; len(p.held) > 0 && !waiting && refusal == nil; {
		b := p.held[0]
		p.published = max(p.published, b.First.Seq)
		p.skipResent(b)
		if rest := b.First.Seq + uint64(b.Count) - p.published; rest > 0 {
			var n uint64
			n, refusal = p.makeRoom(rest)
			if waiting = n < rest; n > 0 {
				p.publishPart(b, int(n))
			}
		}
		if !waiting {
			p.held = slices.Delete(p.held, 0, 1)
			b.release(1)
		}
	}
	p.stream.mu.Unlock()
	if refusal != nil {
		p.reject(refusal)
	} else if p.blocked || len(p.held) > 0 {
		p.noteHeld()
	}
}

// skipResent passes over what the broker has of b already.
func (p *Producer) skipResent(b *batch) {
	end := min(p.stream.accepted.Load(), b.First.Seq+uint64(b.Count))
	if p.tx != nil || end <= p.published {
		return
	}
	d := p.dest
	d.lock()
	d.counts.Duplicates += int64(end - p.published)
	d.unlock()
	p.published, p.journaled = end, end
	d.engine.Sync(func(err error) { // the first copy may still be on its way to the disk
		if err == nil {
			p.commit(end, 0)
		}
	})
}

// publishPart publishes the next n messages, which are in b.
func (p *Producer) publishPart(b *batch, n int) {
	if n == b.Count {
		b.retain(1)
	} else {
		envelope, data := b.slice(int(p.published-b.First.Seq), n)
		b, _ = copyBatch(b.budget, &envelope, data) // it was valid before
	}
	p.publish(b)
	if p.tx == nil {
		raise(&p.stream.accepted, p.published)
	}
}

// noteHeld brings the budget, the queue and the transaction up to date.
func (p *Producer) noteHeld() {
	var cost int64
	for _, b := range p.held {
		cost += b.cost()
	}
	// Held batches cannot spill, so they count against other producers' windows.
	p.dest.engine.budget.promise(cost - p.heldCost)
	p.heldCost, p.blocked = cost, len(p.held) > 0
	if !p.blocked {
		p.waitAt(nil)
	}
	if t := p.tx; t != nil {
		if t.holding = slices.DeleteFunc(t.holding, p.is); p.blocked {
			t.holding = append(t.holding, p)
		}
		t.advance()
	}
}

// reject refuses what is held, and all that follows until the sender has seen
// that. Otherwise a later batch could raise the mark past it, and its resend be
// confirmed and not stored.
func (p *Producer) reject(why *codec.Error) {
	p.rejecting, p.rejection = true, why
	if p.tx != nil {
		p.tx.doomed = why
	}
	p.releaseHeld()
	p.noteHeld()
}

// dropHeld is for a rollback.
func (p *Producer) dropHeld() {
	t := p.tx
	commit := t.commit
	t.commit = nil // or losing its last held batch would commit it
	p.releaseHeld()
	p.noteHeld()
	p.published, t.commit = p.received, commit
	p.wake()
}

func (p *Producer) releaseHeld() {
	for _, b := range p.held {
		b.release(1)
	}
	p.held = nil
}

func (p *Producer) is(other *Producer) bool { return other == p }

// makeRoom returns how many of n messages fit everywhere that they go. If that is
// not all, the queue with the least room refuses p or will wake it.
func (p *Producer) makeRoom(n uint64) (taken uint64, refusal *codec.Error) {
	if p.dest.retired.Load() {
		return 0, codec.Errorf(codec.CodeNotFound, "%v has been deleted", p.dest.name)
	}
	p.lockBounded()
	var tightest *destination
	for _, d := range p.counted {
		if room := uint64(max(d.free(), 0)); room < n {
			n, tightest = room, d
		}
	}
	for _, d := range p.counted {
		if d.arriving += int64(n); d == tightest {
			refusal = d.holdBack(p)
		}
		d.unlock()
	}
	if tightest != nil {
		p.waitAt(tightest)
	}
	return n, refusal
}

// lockBounded sets counted to the queues that p's batches go to and that have a
// maximum length, and locks them all, so that none sets room aside that another
// lacks. Nothing else locks two destinations, and a topic's queues have one order.
func (p *Producer) lockBounded() {
	queues := []*destination{p.dest}
	if name := p.dest.name; name.Kind == codec.Topic && strings.HasPrefix(name.Name, virtualTopicPrefix) {
		p.dest.engine.naming.RLock()
		queues = p.routes.of(p.dest)
		p.dest.engine.naming.RUnlock()
	}
	p.counted = p.counted[:0]
	for _, d := range queues {
		if d.policy().MaxLength == 0 {
			continue
		}
		if d.lock(); d.policy().MaxLength == 0 || d.retired.Load() { // a reload has just lifted it, or it has just been deleted
			d.unlock()
		} else {
			p.counted = append(p.counted, d)
		}
	}
}

// holdBack refuses p, which d has no room for, or lists it to be woken.
func (d *destination) holdBack(p *Producer) (refusal *codec.Error) {
	switch limit := d.policy().MaxLength; {
	case d.policy().RefuseWhenFull:
		refusal = codec.Errorf(codec.CodeFull, "%v is full: its maximum length is %d", d.name, limit)
	case p.tx != nil && p.tx.hasSent() && d.onlyUncommitted():
		refusal = codec.Errorf(codec.CodeFull, "%v is full of uncommitted messages: its maximum length is %d", d.name, limit)
	case !slices.Contains(d.blocked, p):
		d.blocked = append(d.blocked, p)
	}
	if refusal != nil {
		d.counts.Refused++
	}
	return refusal
}

// waitAt leaves the queue that p has waited at, unless that is d.
func (p *Producer) waitAt(d *destination) {
	if last := p.waitsAt; last != nil && last != d {
		last.lock()
		last.blocked = slices.DeleteFunc(last.blocked, p.is)
		last.unblock() // p may have been woken for room that it has not used
		last.unlock()
	}
	p.waitsAt = d
}

func (d *destination) free() int64 { return d.policy().MaxLength - d.subs[0].backlog - d.arriving }

// onlyUncommitted reports that no consumer could make room.
func (d *destination) onlyUncommitted() bool {
	return d.arriving == 0 && d.subs[0].backlog == d.uncommitted
}

// unblock wakes as many producers as there is room for.
func (d *destination) unblock() {
	if len(d.blocked) == 0 || len(d.subs) == 0 {
		return
	}
	n := int(min(max(d.free(), 0), int64(len(d.blocked))))
	if d.onlyUncommitted() {
		n = len(d.blocked)
	}
	d.wakeBlocked(n)
}

// wakeBlocked wakes the n producers that have waited longest.
func (d *destination) wakeBlocked(n int) {
	for _, p := range d.blocked[:n] {
		d.toWake = append(d.toWake, p.wake)
	}
	d.blocked = slices.Delete(d.blocked, 0, n)
}
