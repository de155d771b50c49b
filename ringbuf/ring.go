package ringbuf

import (
	"fmt"
	"math/bits"
	"sync/atomic"
)

// MaxRun is the largest number of units that one slot can stand for.
const MaxRun = 1 << 16

const (
	maxCapacity = 1 << 30

	// Cursors and slot states are words with a position in the high bits and a
	// number of units, 0 to MaxRun, in the low bits. Positions are kept shifted,
	// so they wrap by plain overflow, and are compared only for equality.
	unitBits = 17
	oneSlot  = 1 << unitBits
	unitMask = oneSlot - 1

	// A cache line on Apple's arm64, and the pair of lines that x86 prefetches.
	cacheLine = 128
)

func position(word uint64) uint64 { return word &^ unitMask }
func units(word uint64) int       { return int(word & unitMask) }

// Ring is a bounded queue that is safe for concurrent use. Make one with [New].
type Ring[T any] struct {
	tail  atomic.Uint64 // the next position to reserve
	_     [cacheLine - 8]byte
	head  atomic.Uint64 // the next position to claim from, and its units already claimed
	_     [cacheLine - 8]byte
	slots []slot[T]
	_     [cacheLine - 24]byte
}

type slot[T any] struct {
	// state is the position that the slot serves on this lap, and the length of
	// its run, which is zero until the run is published.
	state atomic.Uint64
	// unread counts units whose claimers have yet to read value. The producer
	// sets it while it owns the slot, with a plain write because an atomic store
	// costs as much as a compare-and-swap. Consumers access it atomically.
	unread int32
	value  T
}

// Run is a consumer's share of a slot: Count units of Value, starting at Offset.
type Run[T any] struct {
	Value         T
	Offset, Count int
}

// New returns an empty ring of capacity slots, rounded up to a power of two.
// It panics unless capacity is between 1 and 1<<30.
func New[T any](capacity int) *Ring[T] {
	if capacity < 1 || capacity > maxCapacity {
		panic(fmt.Sprintf("ringbuf: capacity %d is not between 1 and %d", capacity, maxCapacity))
	}
	r := &Ring[T]{slots: make([]slot[T], 1<<bits.Len(uint(capacity-1)))}
	r.startAt(0)
	return r
}

// startAt makes pos the first position of a ring that is not yet in use.
func (r *Ring[T]) startAt(pos uint64) {
	r.head.Store(pos)
	r.tail.Store(pos)
	for range r.slots {
		r.slot(pos).state.Store(pos)
		pos += oneSlot
	}
}

// Cap returns the number of slots.
func (r *Ring[T]) Cap() int { return len(r.slots) }

// Len returns the number of slots that are reserved and not yet fully claimed.
// Under concurrency it may count too many, up to Cap, but zero is exact: every
// push that returned before the call has been claimed.
func (r *Ring[T]) Len() int {
	head := position(r.head.Load()) // before the tail, so that it cannot be ahead of it
	return int(min((r.tail.Load()-head)>>unitBits, uint64(len(r.slots))))
}

// Push adds v as a run of one unit. It reports false if the ring is full.
func (r *Ring[T]) Push(v T) bool { return r.PushRun(v, 1) }

// PushRun adds v as a run of n units in one slot. It reports false if the ring
// is full, and panics unless n is between 1 and [MaxRun].
func (r *Ring[T]) PushRun(v T, n int) bool {
	if n < 1 || n > MaxRun {
		panic(fmt.Sprintf("ringbuf: run length %d is not between 1 and %d", n, MaxRun))
	}
	pos, reserved := r.reserve(1)
	if reserved == 0 {
		return false
	}
	r.publish(pos, v, n)
	return true
}

// PushMany adds as many leading values of vs as fit, each a run of one unit, and
// returns how many. No other producer's value comes between them.
func (r *Ring[T]) PushMany(vs []T) int {
	pos, reserved := r.reserve(len(vs))
	for i := range reserved {
		r.publish(pos, vs[i], 1)
		pos += oneSlot
	}
	return reserved
}

// Pop takes whatever remains of the oldest run and returns its value. It
// reports false if the ring is empty.
func (r *Ring[T]) Pop() (T, bool) {
	run, ok := r.Claim(MaxRun)
	return run.Value, ok
}

// PopMany is Pop for up to len(dst) consecutive slots, taken in one atomic
// step. It returns how many values it stored in dst.
func (r *Ring[T]) PopMany(dst []T) int {
	at, claimed := r.claim(len(dst), MaxRun)
	for i := range claimed {
		r.read(at, MaxRun, &dst[i])
		at = position(at) + oneSlot
	}
	return claimed
}

// Claim takes the next units of the oldest run: at most limit, and never from
// two slots. It reports false if the ring is empty or limit is not positive.
func (r *Ring[T]) Claim(limit int) (run Run[T], ok bool) {
	if limit < 1 {
		return run, false
	}
	at, claimed := r.claim(1, limit)
	if claimed == 0 {
		return run, false
	}
	run.Offset, run.Count = r.read(at, limit, &run.Value)
	return run, true
}

// Drain takes every unclaimed unit, up to the first slot that is not yet
// published, and appends the runs to dst. It takes them in one atomic step, so
// no other consumer gets a unit that lies between two of them. It allocates
// only if dst has to grow, which room for Cap runs rules out.
func (r *Ring[T]) Drain(dst []Run[T]) []Run[T] {
	at, claimed := r.claim(len(r.slots), MaxRun)
	for range claimed {
		var run Run[T]
		run.Offset, run.Count = r.read(at, MaxRun, &run.Value)
		dst = append(dst, run)
		at = position(at) + oneSlot
	}
	return dst
}

func (r *Ring[T]) slot(word uint64) *slot[T] {
	return &r.slots[(word>>unitBits)&uint64(len(r.slots)-1)]
}

// reserve moves the tail past up to maxSlots free slots, and returns the first
// position and how many. The caller owns them and must publish each.
func (r *Ring[T]) reserve(maxSlots int) (first uint64, reserved int) {
	for {
		tail := r.tail.Load()
		next, n := tail, 0
		for n < maxSlots && r.slot(next).state.Load() == next {
			next += oneSlot
			n++
		}
		if n == 0 {
			// Under a stale tail, a slot that was just filled also looks full.
			if r.tail.Load() == tail {
				return 0, 0
			}
		} else if r.tail.CompareAndSwap(tail, next) {
			return tail, n
		}
	}
}

// publish fills a reserved slot and hands it to consumers.
func (r *Ring[T]) publish(pos uint64, v T, n int) {
	s := r.slot(pos)
	s.value = v
	s.unread = int32(n)
	s.state.Store(pos | uint64(n))
}

// claim moves the head through up to maxSlots published slots, and stops inside
// one that has more than limit units left. It returns the old head and how many
// slots it took from. The caller must read each, with the same limit.
func (r *Ring[T]) claim(maxSlots, limit int) (first uint64, claimed int) {
	for {
		head := r.head.Load()
		next, n := head, 0
		for n < maxSlots {
			state := r.slot(next).state.Load()
			if position(state) != position(next) || units(state) == 0 {
				break
			}
			n++
			if units(state)-units(next) > limit {
				next += uint64(limit)
				break
			}
			next = position(next) + oneSlot
		}
		if n == 0 {
			// Under a stale head, a slot that was just freed also looks empty.
			if r.head.Load() == head {
				return 0, 0
			}
		} else if r.head.CompareAndSwap(head, next) {
			return head, n
		}
	}
}

// read copies out the value of the units claimed at a cursor, and frees the slot
// if they were its last unread ones. Until then the claim keeps the slot as it is.
func (r *Ring[T]) read(at uint64, limit int, dst *T) (offset, count int) {
	s := r.slot(at)
	offset = units(at)
	count = min(limit, units(s.state.Load())-offset)
	*dst = s.value
	// The load spares the only reader, or the last, a read-modify-write.
	if mine := int32(count); atomic.LoadInt32(&s.unread) == mine || atomic.AddInt32(&s.unread, -mine) == 0 {
		var zero T
		s.value = zero
		s.state.Store(position(at) + uint64(len(r.slots))*oneSlot)
	}
	return offset, count
}
