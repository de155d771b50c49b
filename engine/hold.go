package engine

import "github.com/spillway-mq/spillway/codec"

// Hold keeps a delivery's bytes in memory.
type Hold struct {
	batch *batch
	refs  int
}

// Release must be called once. On the zero Hold it does nothing.
func (h Hold) Release() {
	if h.batch != nil {
		h.batch.release(h.refs)
	}
}

// Another returns a second hold on the same bytes, while h still has them.
func (h Hold) Another() Hold {
	h.batch.retain(1)
	return Hold{h.batch, 1}
}

// HoldBuffer takes over buf, and counts it as a delivery until it is released.
func (e *Engine) HoldBuffer(buf *codec.Buffer) Hold {
	b := holdBuffer(&e.budget, buf.B, buf)
	b.isCopy = true
	e.budget.copies.Add(b.memory())
	return Hold{b, 1}
}

// Overdrawn reports that there is no memory for [Engine.HoldBuffer]. An eighth
// is always there for that, since only deliveries may be able to free the rest.
func (e *Engine) Overdrawn() bool {
	b := &e.budget
	return b.copies.Load() > b.eighth && b.room() < -b.eighth
}
