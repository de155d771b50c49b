package netio

import (
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// copyBelow is the size under which copying beats another iovec, and saves a
// few messages from pinning their whole batch.
const copyBelow = 2 << 10

// output is a connection's unsent bytes. It holds no buffer while empty.
type output struct {
	segments []segment
	size     int
	buffered int // the capacity of our own buffers
	held     int // the part of size that is in batches
}

// segment is bytes in a buffer of our own, or in a batch that is held.
type segment struct {
	data []byte
	buf  *codec.Buffer
	hold engine.Hold
}

func (o *output) write(p []byte) {
	n := len(o.segments)
	if n == 0 || o.segments[n-1].buf == nil || cap(o.segments[n-1].data)-len(o.segments[n-1].data) < len(p) {
		// Buffers grow along a run of copies. A header between two held
		// batches gets a small one, however much else is waiting.
		size := 512
		if n > 0 && o.segments[n-1].buf != nil {
			size = min(2*cap(o.segments[n-1].buf.B), 32<<10)
		}
		buf := codec.GetBuffer(max(len(p), size))
		o.segments = append(o.segments, segment{data: buf.B, buf: buf})
		o.buffered += cap(buf.B)
		n++
	}
	last := &o.segments[n-1]
	last.data = append(last.data, p...)
	o.size += len(p)
}

func (o *output) writeHeld(p []byte, hold engine.Hold) {
	if len(p) < copyBelow {
		o.write(p)
		hold.Release()
		return
	}
	o.segments = append(o.segments, segment{data: p, hold: hold})
	o.size += len(p)
	o.held += len(p)
}

// peek appends the first segments to parts, as far as its capacity goes.
func (o *output) peek(parts [][]byte) [][]byte {
	for _, s := range o.segments[:min(len(o.segments), cap(parts))] {
		parts = append(parts, s.data)
	}
	return parts
}

// copyTo copies the first bytes to p without discarding them.
func (o *output) copyTo(p []byte) (n int) {
	for i := 0; i < len(o.segments) && n < len(p); i++ {
		n += copy(p[n:], o.segments[i].data)
	}
	return n
}

func (o *output) discard(n int) {
	o.size -= n
	done := 0
	for ; done < len(o.segments); done++ {
		s := &o.segments[done]
		taken := min(n, len(s.data))
		s.data, n = s.data[taken:], n-taken
		if s.buf == nil {
			o.held -= taken
		}
		if len(s.data) > 0 {
			break
		}
		if s.buf != nil {
			o.buffered -= cap(s.buf.B)
			codec.PutBuffer(s.buf)
		}
		s.hold.Release()
	}
	kept := copy(o.segments, o.segments[done:])
	clear(o.segments[kept:])
	o.segments = o.segments[:kept]
}
