package client

import (
	"context"

	"github.com/spillway-mq/spillway/codec"
)

// window is a producer's credit: the bytes that the broker has room for. The
// producer's lock guards it.
type window struct {
	credit int
	// Senders that find too little credit pass one at a time through turn, and
	// newcomers queue behind them, so small messages cannot starve a large one.
	queued  int
	turn    chan struct{}
	granted chan struct{}
	refusal error // the broker's answer to the sender whose turn it is

	asking           int    // what that sender needs
	askedToResend    bool   // a want frame has gone out for the next batch to resend
	needed, returned int    // for the next want frame
	seqAtHeartbeat   uint64 // to tell that the producer is idle
}

func newWindow() window {
	return window{turn: make(chan struct{}, 1), granted: make(chan struct{}, 1)}
}

func (w *window) covers(cost int) bool { return cost <= w.credit && w.queued == 0 }

func (w *window) grant(credit int) {
	w.credit += credit
	if w.queued > 0 {
		signal(w.granted)
	}
}

func (w *window) appendWant(b []byte, link uint64) []byte {
	if w.needed > 0 || w.returned > 0 {
		b = codec.AppendCounts(b, codec.FrameWant, codec.Counts{Link: link, A: uint64(w.needed), B: uint64(w.returned)})
		w.needed, w.returned = 0, 0
	}
	return b
}

func (w *window) appendResendWant(b []byte, link uint64, cost int) []byte {
	if w.askedToResend {
		return b
	}
	w.askedToResend = true
	return codec.AppendCounts(b, codec.FrameWant, codec.Counts{Link: link, A: uint64(cost)})
}

// restart prepares for a new wire, whose first credit goes to what must be resent.
func (w *window) restart(resendCost int) {
	w.credit, w.needed, w.returned, w.askedToResend = -resendCost, w.asking, 0, false
}

// awaitCredit returns nil once the credit covers cost. The caller holds mu,
// which is released while waiting.
func (p *Producer) awaitCredit(ctx context.Context, cost int) error {
	if p.err != nil || p.covers(cost) {
		return p.err
	}
	p.queued++
	defer func() { p.queued-- }()

	p.mu.Unlock()
	select {
	case p.turn <- struct{}{}:
		defer func() {
			p.needed, p.asking = 0, 0
			<-p.turn
		}()
	case <-ctx.Done():
	}
	p.mu.Lock()

	for asked := false; p.err == nil && ctx.Err() == nil && p.credit < cost; asked = true {
		if p.failFast && p.down {
			return ErrUnreachable
		}
		if !asked {
			p.needed, p.asking, p.refusal = cost, cost, nil
			p.owner.conn.markDirty(p)
		} else if p.refusal != nil {
			return p.refusal
		}
		p.mu.Unlock()
		select {
		case <-p.granted:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	if p.err != nil {
		return p.err
	}
	return ctx.Err()
}

func (p *Producer) refuse(refusal *codec.Refusal) {
	if refusal.Sent {
		p.refuseSent(&refusal.Error)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusal = &refusal.Error
	signal(p.granted)
}

// heartbeat gives back the credit of a producer that has sent nothing since the
// last one, so that busy producers can have it. A producer that has been refused
// the credit to resend asks again.
func (p *Producer) heartbeat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	idle := p.nextSeq == p.seqAtHeartbeat && len(p.open) == 0
	if idle && p.err == nil && p.covers(codec.IdleCredit+1) {
		p.returned += p.credit - codec.IdleCredit
		p.credit = codec.IdleCredit
		p.owner.conn.markDirty(p)
	}
	if p.askedToResend && p.refusal != nil {
		p.askedToResend = false
		p.owner.conn.markDirty(p)
	}
	p.seqAtHeartbeat = p.nextSeq
}
