package engine

import (
	"iter"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/spillway-mq/spillway/codec"
)

// batch is messages of one producer, exactly as it encoded them. It never
// changes, and is recycled when its last reference is released.
type batch struct {
	codec.Envelope
	codec.Summary
	origin string // the topic that it was sent to, if a wildcard has it; see also [sharedDeadLetters]
	data   []byte
	buf    *codec.Buffer
	budget *budget
	refs   atomic.Int64
	isCopy bool // see [Engine.HoldBuffer]

	// offsets[i] is where message i*stride starts. A fixed number of them
	// costs no memory per message, and keeps a partial claim cheap.
	offsets [32]uint32
	stride  int

	publish publishOp // here, so that journalling it allocates nothing
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// batchBookkeeping is a batch and its places in a lane and the journal's queue.
const batchBookkeeping = int64(unsafe.Sizeof(batch{})) + 128

// newBatch validates data, which buf holds, in one scan. It takes over buf,
// and returns the batch with one reference.
func newBatch(budget *budget, e *codec.Envelope, data []byte, buf *codec.Buffer, maxBodySize int) (*batch, error) {
	b := holdBuffer(budget, data, buf)
	b.Envelope, b.stride = *e, (e.Count+len(b.offsets)-1)/len(b.offsets)

	rest := data
	var err error
	for i := 0; i*b.stride < e.Count && err == nil; i++ {
		b.offsets[i] = uint32(len(data) - len(rest))
		rest, err = b.Scan(rest, min(b.stride, e.Count-i*b.stride), maxBodySize)
	}
	if err == nil && len(rest) > 0 {
		err = codec.Errorf(codec.CodeInvalidMessage, "%d bytes follow the last of a batch's %d messages", len(rest), e.Count)
	}
	if err != nil {
		b.release(1)
		return nil, err
	}
	return b, nil
}

func holdBuffer(budget *budget, data []byte, buf *codec.Buffer) *batch {
	b := batches.Get().(*batch)
	b.data, b.buf, b.budget, b.Summary, b.origin = data, buf, budget, codec.Summary{}, ""
	b.refs.Store(1)
	budget.use(b.memory())
	return b
}

// joinParts returns a batch that is only a buffer, for a [Hold].
func joinParts(budget *budget, parts [][]byte, size int) *batch {
	buf := codec.GetBuffer(size)
	for _, part := range parts {
		buf.B = append(buf.B, part...)
	}
	return holdBuffer(budget, buf.B, buf)
}

// plain reports whether b's messages can go to any consumer, at any time.
func (b *batch) plain() bool { return b.FirstExpiry == 0 && b.Delayed == 0 && !b.Groups }

// notBefore returns the earliest delivery time if every message has one, and otherwise 0.
func (b *batch) notBefore() int64 {
	if b.Delayed < b.Count {
		return 0
	}
	return max(b.FirstDue, 0)
}

// views yields each message, which is borrowed, with its index.
func (b *batch) views() iter.Seq2[int, *codec.View] {
	return func(yield func(int, *codec.View) bool) {
		var v codec.View
		for i, rest := 0, b.data; i < b.Count; i++ {
			if rest = v.Read(rest); !yield(i, &v) {
				return
			}
		}
	}
}

// copyBatch is newBatch for stored bytes that the caller keeps.
func copyBatch(budget *budget, e *codec.Envelope, data []byte) (*batch, error) {
	buf := codec.GetBuffer(len(data))
	buf.B = append(buf.B, data...)
	return newBatch(budget, e, buf.B, buf, codec.MaxBodySize)
}

// memory is what the batch takes from the memory budget.
func (b *batch) memory() int64 { return int64(cap(b.buf.B)) + batchBookkeeping }

// cost is the credit that the batch took, which covers its size on disk.
func (b *batch) cost() int64 { return int64(len(b.data)) + codec.BatchOverhead }

func (b *batch) retain(n int) { b.refs.Add(int64(n)) }

func (b *batch) release(n int) {
	if b.refs.Add(-int64(n)) > 0 {
		return
	}
	if b.isCopy {
		b.isCopy = false
		b.budget.copies.Add(-b.memory())
	}
	b.budget.free(b.memory())
	codec.PutBuffer(b.buf)
	b.data, b.buf, b.budget, b.publish = nil, nil, nil, publishOp{}
	batches.Put(b)
}

// slice returns the envelope and bytes of count messages, from index on.
func (b *batch) slice(index, count int) (codec.Envelope, []byte) {
	e := b.Envelope
	e.First.Seq += uint64(index)
	e.Count = count
	return e, b.data[b.offset(index):b.offset(index+count)]
}

func (b *batch) offset(index int) int {
	if index == b.Count {
		return len(b.data)
	}
	rest := codec.Skip(b.data[b.offsets[index/b.stride]:], index%b.stride)
	return len(b.data) - len(rest)
}
