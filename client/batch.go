package client

import (
	"slices"
	"time"

	"github.com/spillway-mq/spillway/codec"
)

// batchSize is the most that a batch of several messages holds: with the
// headers that the broker adds, it just fills a pooled buffer.
const batchSize = 255 << 10

// batch is messages of one priority and delivery mode.
type batch struct {
	codec.Envelope
	buf      *codec.Buffer
	wait     *wait // if any call waits for it
	asyncEnd int   // the position after its last message that no call waits for
	// boundary marks the last of the batches that were sealed together. Only
	// there are the messages numbered so far the same as those sent so far.
	boundary bool
}

func (b *batch) end() uint64 { return b.First.Seq + uint64(b.Count) }
func (b *batch) cost() int   { return len(b.buf.B) + codec.BatchOverhead }

func (b *batch) takes(size int) bool {
	return len(b.buf.B)+size <= min(cap(b.buf.B), batchSize) && b.Count < codec.MaxBatchCount
}

// batches holds a producer's messages until the broker has confirmed them. The
// producer's lock guards it.
type batches struct {
	open     []batch // one for each priority and delivery mode in use; not yet numbered
	sealed   []batch // by sequence number
	written  int     // how many of sealed have gone out on this wire
	nextSeq  uint64
	lastSize [codec.MaxPriority + 1]int32

	lent  bool            // the writer is reading some buffers
	spent []*codec.Buffer // to recycle when it has finished
}

func (q *batches) openFor(m *Message) *batch {
	for i := range q.open {
		if b := &q.open[i]; b.Priority == m.Priority && b.Persistent != m.NonPersistent {
			return b
		}
	}
	return nil
}

// begin opens a batch for messages like m, the first of which takes size bytes.
func (q *batches) begin(stream codec.StreamID, m *Message, size int) *batch {
	// A batch that follows a full one is likely to fill too; one that follows
	// a small one should not pin a large buffer.
	likely := min(4*(int(q.lastSize[m.Priority.Level()])+size), batchSize)
	q.open = append(q.open, batch{
		Envelope: codec.Envelope{
			First:      codec.ID{Stream: stream},
			Timestamp:  time.Now().UnixMicro(),
			Priority:   m.Priority,
			Persistent: !m.NonPersistent,
		},
		buf: codec.GetBuffer(max(size, likely)),
	})
	return &q.open[len(q.open)-1]
}

// seal numbers the open batches, and queues them for the writer.
func (q *batches) seal() {
	for i := range q.open {
		b := &q.open[i]
		b.First.Seq, b.boundary = q.nextSeq, i == len(q.open)-1
		q.nextSeq = b.end()
		q.lastSize[b.Priority.Level()] = int32(min(len(b.buf.B), batchSize))
	}
	q.sealed = append(q.sealed, q.open...)
	q.open = slices.Delete(q.open, 0, len(q.open))
}

func (q *batches) unwrittenCost() (cost int) {
	for i := q.written; i < len(q.sealed); i++ {
		cost += q.sealed[i].cost()
	}
	return cost
}

// remove drops the first n sealed batches.
func (q *batches) remove(n int) {
	for i := range n {
		q.spent = append(q.spent, q.sealed[i].buf)
	}
	q.sealed, q.written = slices.Delete(q.sealed, 0, n), max(q.written-n, 0)
	if !q.lent {
		q.recycle()
	}
}

func (q *batches) recycle() {
	for _, buf := range q.spent {
		codec.PutBuffer(buf)
	}
	q.spent = slices.Delete(q.spent, 0, len(q.spent))
}

// takeBack tells the producer that the writer has finished with its buffers.
func (p *Producer) takeBack() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lent = false
	p.recycle()
}
