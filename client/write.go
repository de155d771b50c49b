package client

import (
	"io"
	"net"

	"github.com/spillway-mq/spillway/codec"
)

// post queues a control frame.
func (c *Connection) post(frame codec.Control) { c.postFrame(codec.AppendControl(nil, frame)) }

func (c *Connection) postFrame(frame []byte) {
	c.mu.Lock()
	if c.err == nil {
		c.outbox = append(c.outbox, frame...)
	}
	c.mu.Unlock()
	signal(c.wake)
}

// markDirty makes the writer call l.gather, before it sends any control frame
// that is posted later. It does so only if l is attached, which it reports.
func (c *Connection) markDirty(l link) bool {
	e := l.base()
	c.mu.Lock()
	isAttached := e.state == attached
	if isAttached && !e.dirty && c.err == nil {
		e.dirty = true
		c.dirty = append(c.dirty, l)
	}
	c.mu.Unlock()
	signal(c.wake)
	return isAttached
}

// signal leaves a token in a channel of capacity one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// writeLoop sends, in one write, all that gathered during the last one.
func (c *Connection) writeLoop() {
	var (
		w      writeBatch
		dirty  []link
		outbox []byte
	)
	for {
		select {
		case <-c.wake:
		case <-c.done:
			return
		}
		c.mu.Lock()
		dirty, c.dirty = c.dirty, dirty[:0]
		outbox, c.outbox = c.outbox, outbox[:0]
		for _, l := range dirty {
			l.base().dirty = false
		}
		c.mu.Unlock()

		for _, l := range dirty {
			l.gather(&w)
		}
		clear(dirty)
		w.small = append(w.small, outbox...)
		// After a failed write the reader goes on to the end of its input,
		// which may hold confirms and the broker's reason.
		if w.flush(c.transport) != nil {
			return
		}
	}
}

// copyBelow is the size under which copying beats another iovec.
const copyBelow = 2 << 10

// writeBatch collects one write: small frames by copy, large batches by reference.
type writeBatch struct {
	small    []byte
	cut      int // how much of small is already in parts
	parts    net.Buffers
	unsent   net.Buffers // a field, since WriteTo would move a local to the heap
	borrowed []*codec.Buffer
}

// add appends the bytes of buf, and takes over buf.
func (w *writeBatch) add(buf *codec.Buffer) {
	if len(buf.B) < copyBelow {
		w.small = append(w.small, buf.B...)
		codec.PutBuffer(buf)
		return
	}
	w.parts = append(w.parts, w.small[w.cut:], buf.B)
	w.cut = len(w.small)
	w.borrowed = append(w.borrowed, buf)
}

func (w *writeBatch) flush(to io.Writer) error {
	if w.cut < len(w.small) {
		w.parts = append(w.parts, w.small[w.cut:])
	}
	w.unsent = w.parts
	_, err := w.unsent.WriteTo(to)
	for _, buf := range w.borrowed {
		codec.PutBuffer(buf)
	}
	clear(w.borrowed)
	clear(w.parts)
	*w = writeBatch{small: w.small[:0], parts: w.parts[:0], borrowed: w.borrowed[:0]}
	return err
}
