package client

import (
	"context"
	"fmt"
)

// confirms is what the broker has said of a producer's messages. The
// producer's lock guards it.
type confirms struct {
	confirmedSeq uint64 // all below it are confirmed or dropped
	boundarySeq  uint64 // the last boundary that is not above it
	dropped      uint64 // how many were refused or given up
	inDoubt      uint64 // how many were unconfirmed when the producer ended
	refused      refused
	resumes      bool // the broker waits for a resume frame
	spareWaits   []wait
}

// refused is a refusal that no waiting call has heard of.
type refused struct {
	cause  error
	count  uint64
	untold bool // SendAsync has yet to return it
}

// wait is shared by all the calls that wait for one batch.
type wait struct {
	done chan struct{}
	// If err is set before done is closed, it is the fate of the batch's
	// messages from position failedFrom on.
	err        error
	failedFrom int
}

// ticket waits for the message at one position in a batch.
type ticket struct {
	*wait
	position int
}

// ticket returns one for the last message of b.
func (c *confirms) ticket(b *batch) ticket {
	if b.wait == nil {
		if len(c.spareWaits) == 0 {
			c.spareWaits = make([]wait, 16)
		}
		b.wait, c.spareWaits = &c.spareWaits[0], c.spareWaits[1:]
		b.wait.done = make(chan struct{})
	}
	return ticket{b.wait, b.Count - 1}
}

func (t ticket) await(ctx context.Context) error {
	select {
	case <-t.done:
	case <-ctx.Done():
		select {
		case <-t.done:
		default:
			return fmt.Errorf("%w: %w", ErrUnconfirmed, ctx.Err())
		}
	}
	if t.position < t.failedFrom {
		return nil
	}
	return t.err
}

// confirm takes the broker's word that it has all messages below seq.
func (p *Producer) confirm(seq uint64, credit int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.written > 0 {
		p.confirmedSeq = max(p.confirmedSeq, min(seq, p.sealed[p.written-1].end()))
	}
	before := p.boundarySeq
	for i := range p.countConfirmed() {
		if b := &p.sealed[i]; b.boundary {
			p.boundarySeq = b.end()
		}
	}
	// The callback runs first, so that it has seen whatever Flush reports.
	if p.boundarySeq > before {
		p.announce(p.boundarySeq)
	}
	n := p.countConfirmed()
	for i := range n {
		if w := p.sealed[i].wait; w != nil {
			close(w.done)
		}
	}
	p.remove(n)
	if p.credit < 0 {
		p.owner.conn.markDirty(p) // there is more to resend
	}
	p.grant(credit)
}

func (p *Producer) countConfirmed() (n int) {
	for n < p.written && p.sealed[n].end() <= p.confirmedSeq {
		n++
	}
	return n
}

// announce calls onConfirm, and releases mu meanwhile.
func (p *Producer) announce(seq uint64) {
	if p.onConfirm != nil {
		total := seq - p.dropped
		p.mu.Unlock()
		defer p.mu.Lock()
		p.onConfirm(total)
	}
}

// refuseSent fails every unconfirmed message, and lets the producer go on.
func (p *Producer) refuseSent(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.confirmedSeq > p.boundarySeq {
		p.announce(p.confirmedSeq)
	}
	p.seal()
	p.grant(p.unwrittenCost())
	before := p.dropped
	unheard := p.dropAll(cause)
	if p.owner.tx != nil {
		p.owner.tx.doom(cause)
	} else if unheard {
		p.refused = refused{cause: cause, count: p.refused.count + p.dropped - before, untold: true}
	}
	p.resumes = true
	p.owner.conn.markDirty(p)
}

// dropAll fails every unconfirmed message with err, and reports whether there
// was one that no call waits for.
func (p *Producer) dropAll(err error) (unheard bool) {
	p.seal()
	for i := range p.sealed {
		b := &p.sealed[i]
		confirmed := int(max(p.confirmedSeq, b.First.Seq) - b.First.Seq)
		unheard = unheard || b.asyncEnd > confirmed
		if b.wait != nil {
			b.wait.err, b.wait.failedFrom = err, confirmed
			close(b.wait.done)
		}
	}
	p.remove(len(p.sealed))
	p.dropped += p.nextSeq - p.confirmedSeq
	p.confirmedSeq, p.boundarySeq = p.nextSeq, p.nextSeq
	return unheard
}

func (p *Producer) refusedAsync() error {
	if p.refused.cause == nil {
		return nil
	}
	return fmt.Errorf("the broker refused %d earlier messages: %w", p.refused.count, p.refused.cause)
}
