package client

import (
	"io"
	"net"

	"github.com/spillway-mq/spillway/codec"
)

// post queues a control frame.
func (w *wire) post(frame codec.Control) { w.postFrame(codec.AppendControl(nil, frame)) }

func (w *wire) postFrame(frame []byte) {
	w.conn.mu.Lock()
	w.outbox = append(w.outbox, frame...)
	w.conn.mu.Unlock()
	signal(w.wake)
}

// markDirty makes the writer call l.gather, before it sends any control frame
// that is posted later, if l is attached. It returns false once l has closed.
func (c *Connection) markDirty(l link) bool {
	e := l.base()
	c.mu.Lock()
	w, state := e.wire, e.state
	mark := state == attached && !e.dirty
	if mark {
		e.dirty, w.dirty = true, append(w.dirty, l)
	}
	c.mu.Unlock()
	if mark {
		signal(w.wake)
	}
	return state != detached
}

// signal leaves a token in a channel of capacity one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// writeLoop sends, in one write, all that gathered during the last one.
func (w *wire) writeLoop() {
	var (
		out    writeBatch
		dirty  []link
		outbox []byte
	)
	for {
		select {
		case <-w.wake:
		case <-w.ended:
			return
		}
		w.conn.mu.Lock()
		dirty, w.dirty = w.dirty, dirty[:0]
		outbox, w.outbox = w.outbox, outbox[:0]
		for _, l := range dirty {
			l.base().dirty = false
		}
		w.conn.mu.Unlock()

		for _, l := range dirty {
			l.gather(&out)
		}
		clear(dirty)
		out.small = append(out.small, outbox...)
		// After a failed write the reader goes on to the end of its input,
		// which may hold confirms and the broker's reason.
		if out.flush(w.transport) != nil {
			return
		}
	}
}

// copyBelow is the size under which copying beats another iovec.
const copyBelow = 2 << 10

// writeBatch collects one write: small frames by copy, large batches by reference.
type writeBatch struct {
	small   []byte
	cut     int // how much of small is already in parts
	parts   net.Buffers
	unsent  net.Buffers // a field, since WriteTo would move a local to the heap
	lenders []*Producer // whose buffers are in parts
}

// add appends b, and reports whether it borrows b until the flush.
func (w *writeBatch) add(b []byte) (borrowed bool) {
	if len(b) < copyBelow {
		w.small = append(w.small, b...)
		return false
	}
	w.parts = append(w.parts, w.small[w.cut:], b)
	w.cut = len(w.small)
	return true
}

func (w *writeBatch) flush(to io.Writer) error {
	if w.cut < len(w.small) {
		w.parts = append(w.parts, w.small[w.cut:])
	}
	w.unsent = w.parts
	_, err := w.unsent.WriteTo(to)
	if secure, ok := to.(*secureSocket); ok && err == nil {
		err = secure.Flush()
	}
	for _, p := range w.lenders {
		p.takeBack()
	}
	clear(w.lenders)
	clear(w.parts)
	*w = writeBatch{small: w.small[:0], parts: w.parts[:0], lenders: w.lenders[:0]}
	return err
}
