package journal

import (
	"hash/crc32"
	"sync"
)

const (
	// copyLimit is the largest body that is copied rather than given an I/O
	// vector of its own.
	copyLimit = 1 << 10
	// keptBytes is the most staging space that a batch keeps once it has little
	// use for it.
	keptBytes = 1 << 20
)

// scratch holds buffers through which heads are checksummed. Whatever is passed
// to crc32 escapes, and callers build their heads on the stack.
var scratch = sync.Pool{New: func() any { return new([512]byte) }}

func recordChecksum(head, body []byte) uint32 {
	var sum uint32
	buf := scratch.Get().(*[512]byte)
	for len(head) > 0 {
		n := copy(buf[:], head)
		sum = crc32.Update(sum, castagnoli, buf[:n])
		head = head[n:]
	}
	scratch.Put(buf)
	return crc32.Update(sum, castagnoli, body)
}

// record is a framed record: some staged bytes, then a borrowed body.
type record struct {
	start, end int
	body       []byte
}

func (r record) length() int64 { return int64(r.end - r.start + len(r.body)) }

// batch is records in the order of their appending.
type batch[T any] struct {
	staged  []byte // frames, heads and small bodies
	records []record
	values  []T
	length  int64
	atLeast [Awaited + 1]int // the records of each urgency or more
}

// reset empties the batch and lets go of what it borrowed.
func (b *batch[T]) reset() {
	if cap(b.staged) > keptBytes && len(b.staged) < cap(b.staged)/8 {
		*b = batch[T]{}
		return
	}
	clear(b.records)
	clear(b.values)
	*b = batch[T]{staged: b.staged[:0], records: b.records[:0], values: b.values[:0]}
}

// need is a number of records of some urgency or more.
type need struct {
	records int
	urgency Urgency
}

// queue carries records from any goroutine to the committer.
type queue[T any] struct {
	mu      sync.Mutex
	pending batch[T]
	closed  bool
	wanted  need // by the committer; zero if it is not waiting

	wake    chan struct{} // holds at most one token, for the current wait
	closing chan struct{}
}

func (q *queue[T]) init() {
	q.wake = make(chan struct{}, 1)
	q.closing = make(chan struct{})
}

func (q *queue[T]) add(head, body []byte, sum uint32, value T, urgency Urgency) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return ErrClosed
	}
	b := &q.pending
	r := record{start: len(b.staged)}
	b.staged = le.AppendUint32(b.staged, uint32(len(head)+len(body)))
	b.staged = le.AppendUint32(b.staged, sum)
	b.staged = append(b.staged, head...)
	if len(body) <= copyLimit {
		b.staged = append(b.staged, body...)
	} else {
		r.body = body
	}
	r.end = len(b.staged)
	b.records = append(b.records, r)
	b.values = append(b.values, value)
	b.length += r.length()
	for u := range urgency + 1 {
		b.atLeast[u]++
	}
	q.notify()
	return nil
}

func (q *queue[T]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	close(q.closing)
	q.notify()
}

// has reports whether a wait for n is over. The caller holds mu.
func (q *queue[T]) has(n need) bool {
	return q.pending.atLeast[n.urgency] >= n.records || q.pending.length >= gatherLimit || q.closed
}

// notify ends the committer's wait if it is over. The caller holds mu.
func (q *queue[T]) notify() {
	if q.wanted.records > 0 && q.has(q.wanted) {
		q.wanted.records = 0
		q.wake <- struct{}{}
	}
}

// want starts a wait for n, unless that is here. The committer must
// then receive from wake, or call cancel.
func (q *queue[T]) want(n need) (waiting bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.has(n) {
		return false
	}
	q.wanted = n
	return true
}

// cancel ends a wait, and reports whether it was over anyway.
func (q *queue[T]) cancel() (over bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if over = q.wanted.records == 0; over {
		<-q.wake
	}
	q.wanted.records = 0
	return over
}

func (q *queue[T]) awaited() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pending.atLeast[Awaited]
}

// take swaps the records for the empty batch b, and reports whether there were any.
func (q *queue[T]) take(b *batch[T]) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	*b, q.pending = q.pending, *b
	return len(b.records) > 0
}

func (q *queue[T]) woken() <-chan struct{} { return q.wake }
