package engine

import (
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// A producer's window grows fourfold each time it runs out, as far as its
// share of the budget allows.
const (
	firstWindow = 16 << 10
	maxWindow   = 4 << 20
)

// window bounds what a producer has on the way: its credit, and its batches
// that wait for the journal. Credit is a promise, so whatever a producer sends
// within it is accepted, and all holding back and refusing happens here.
type window struct {
	size   int64
	credit int64
	needed int64 // by a sender that is blocked
	fair   int64 // the share at the last grant; a large message gets more

	ownWindow int64 // see [Producer.SetOwnWindow]

	queued    bool      // in the budget's line for memory
	heldSince time.Time // since when storage has had no room for it
	retry     *time.Timer
}

// Credit returns the bytes that the producer may still send.
func (p *Producer) Credit() int { return int(p.credit) }

// SetOwnWindow says that the sender stops by itself with this much unconfirmed.
// So it gets credit for that even while its queue is at its maximum length.
func (p *Producer) SetOwnWindow(bytes int64) { p.ownWindow = min(bytes, maxWindow) }

// Overdrawn reports whether the producer has been given more than its share
// for a large message, which has yet to arrive. Others may be waiting for that.
func (p *Producer) Overdrawn() bool { return p.credit > max(p.fair, codec.IdleCredit) }

// Want says that the producer cannot go on until its credit reaches needed,
// and gives back credit that it will not use. The caller then polls.
func (p *Producer) Want(needed, returned int64) error {
	if returned > p.credit {
		return codec.Errorf(codec.CodeProtocol, "a producer gives back %d bytes of credit, but has %d", returned, p.credit)
	}
	if most := int64(p.dest.engine.maxBodySize) + 2*codec.MaxHeaderSize; needed > most {
		return codec.Errorf(codec.CodeTooLarge, "a producer wants %d bytes of credit; no batch can need more than %d", needed, most)
	}
	if returned > 0 {
		p.setCredit(p.credit - returned)
		p.size = p.credit
	}
	if needed > 0 {
		p.needed = needed
		p.size = min(max(4*p.size, firstWindow), p.dest.engine.largestWindow())
	}
	return nil
}

// largestWindow is small on a small disk. A window is written as one group, and
// a journal segment that has grown to take a larger one never shrinks.
func (e *Engine) largestWindow() int64 {
	if e.store == nil {
		return maxWindow
	}
	return min(max(e.store.fileSize, minFileSize)/2, maxWindow)
}

func (p *Producer) setCredit(credit int64) {
	p.dest.engine.budget.promise(promised(credit) - promised(p.credit))
	p.credit = credit
}

// promised leaves out the idle credit, which producerMemory has paid for.
func promised(credit int64) int64 { return max(credit-codec.IdleCredit, 0) }

// topUp grants as much of the window as there is room for.
func (p *Producer) topUp() (int, *codec.Error) {
	engine, uncommitted := p.dest.engine, p.uncommitted.Load()
	room, shortage := p.room()
	// Thousands of producers make a share tiny. It still bounds the credit, which
	// may lie unused, but must not make a sender wait for a sync every few messages.
	share := min(p.size, max(engine.budget.windowShare(promised(p.credit)), codec.IdleCredit))
	window := max(share, min(p.size, firstWindow))
	target := min(share, window-uncommitted, p.credit+room/2)

	switch {
	case p.needed <= p.credit:
		p.needed = 0
		p.stopWaiting()
	case p.needed > p.credit+room:
		return 0, p.hold(shortage)
	case p.needed > window-uncommitted && uncommitted > 0:
		p.stopWaiting()
		return 0, nil // the commit will wake it
	}
	target = max(target, p.needed)
	if target <= p.credit {
		return 0, nil
	}

	granted := target - p.credit
	if !engine.budget.admit(p, granted) {
		return 0, nil
	}
	p.setCredit(target)
	p.fair, p.needed, p.heldSince = share, 0, time.Time{}
	p.stopWaiting()
	return int(granted), nil
}

// hold keeps a sender waiting for storage, and refuses it if that lasts.
// Until there is room again, later senders are refused at once.
func (p *Producer) hold(why shortage) *codec.Error {
	p.stopWaiting()
	if p.heldSince.IsZero() {
		p.heldSince = time.Now()
	}
	held, engine := time.Since(p.heldSince), p.dest.engine
	if why == diskFull {
		engine.store.crowded.Store(p.fullest())
	}
	if held >= engine.holdTimeout && why != journalBehind {
		p.needed = 0
		p.dest.lock()
		p.dest.counts.Refused++
		p.dest.unlock()
		if fullest := p.fullest(); p.client.access.Sees(fullest.name) {
			return engine.refusal(fullest, why)
		}
		return engine.refusal(p.dest, why)
	}
	p.retry = time.AfterFunc(min(time.Millisecond+held/4, 250*time.Millisecond), p.wake)
	return nil
}

func (p *Producer) stopWaiting() {
	if p.retry != nil {
		p.retry.Stop()
		p.retry = nil
	}
	if p.queued {
		p.dest.engine.budget.leaveLine(p)
	}
}
