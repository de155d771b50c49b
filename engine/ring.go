package engine

import (
	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/ringbuf"
)

const ringSlots = 64

// run is what a ring slot holds: consecutive messages of one batch, with one
// reference to the batch for each. Pushes happen under the destination's lock;
// consumers claim without it.
type run struct {
	batch      *batch
	cursor     *cursor
	seq        uint64 // of the first message, in the lane
	index      int32  // of the first message, in the batch
	deliveries int32
}

// fill moves pending messages to the ring, and reports whether the ring
// stopped it. It starts picking if it meets a batch that the ring cannot take.
func (s *subscription) fill() (full bool) {
	if s.ring.Len() == 0 {
		s.ringPriority = codec.MaxPriority
	}
	var room [maxLanes]*scan
	scans := room[:0]
	for _, c := range s.cursors {
		scans = append(scans, &c.whole)
	}
	for !full {
		sc, head := choose(scans)
		if sc == nil {
			break
		}
		if !head.value.plain() {
			s.startPicking()
			return false
		}
		full = !s.push(sc.cursor, head)
	}
	s.behind = prepare(scans)
	return full
}

func (s *subscription) push(c *cursor, head *extent[resident]) bool {
	first := c.pending.first()
	deliveries, end := c.deliveriesOf(first)
	messages := span{first, c.pending.runEnd(first, min(end, head.end, c.deliverable()))}
	n, b := int(messages.len()), head.value.batch
	b.retain(n)
	if !s.ring.PushRun(run{b, c, first, int32(first - head.first), deliveries}, n) {
		b.release(n)
		return false
	}
	s.ringPriority = min(s.ringPriority, c.lane.priority)
	c.offered = max(c.offered, messages.end)
	c.pending.remove(messages)
	return true
}

// rewind makes everything in the ring pending again: so that something else
// can go first, or so that its memory can be freed.
func (s *subscription) rewind() {
	if s.ring == nil || s.picking {
		return
	}
	var runs [ringSlots]ringbuf.Run[run]
	for _, r := range s.ring.Drain(runs[:0]) {
		first := r.Value.seq + uint64(r.Offset)
		r.Value.cursor.pending.add(span{first, first + uint64(r.Count)})
		r.Value.batch.release(r.Count)
		s.behind = true
	}
	s.ringPriority = codec.MaxPriority
}
