package engine

import (
	"math"
	"slices"

	"github.com/spillway-mq/spillway/codec"
)

const maxLanes = 2 * (codec.MaxPriority + 1)

// scan is somebody's way through a cursor's pending messages, and what the
// loader reads ahead for. The destination's lock guards it.
type scan struct {
	cursor *cursor
	// class is nil for the ring's scan, which wants all that is pending. Any
	// other wants what is both pending and in unseen.
	class   *class
	unseen  seqSet
	shared  bool // whether it is the class's own, and so gets what is offered
	loading bool // whether it is in the loader's line
	at      struct {
		batchFirst, seq uint64 // where it last stopped, to go on without skipping
		offset          int
	}
}

func (c *cursor) newScan(k *class, shared bool) *scan {
	sc := &scan{cursor: c, class: k, shared: shared}
	if shared {
		sc.unseen = c.pending.clone()
	}
	c.scans = append(c.scans, sc)
	return sc
}

func (sc *scan) end() {
	sc.unseen = seqSet{}
	sc.cursor.scans = slices.DeleteFunc(sc.cursor.scans, func(other *scan) bool { return other == sc })
}

// first returns the first message that sc wants.
func (sc *scan) first() (uint64, bool) {
	pending := &sc.cursor.pending
	if sc.class == nil {
		return pending.next(0)
	}
	for !sc.unseen.empty() {
		seq := sc.unseen.first()
		switch next, ok := pending.next(seq); {
		case !ok:
			sc.unseen.reset()
		case next == seq:
			return seq, true
		default:
			sc.unseen.remove(span{seq, next}) // others have taken them
		}
	}
	return 0, false
}

// next returns a message, from seq on, that sc may want.
func (sc *scan) next(seq uint64) (_ uint64, ok bool) {
	if sc.class != nil {
		if seq, ok = sc.unseen.next(seq); !ok {
			return 0, false
		}
	}
	return sc.cursor.pending.next(seq)
}

// seek returns the bytes of head from message seq on.
func (sc *scan) seek(head *extent[resident], seq uint64) []byte {
	b := head.value.batch
	if at := sc.at; at.offset > 0 && at.batchFirst == head.first && at.seq <= seq && seq-at.seq < uint64(b.stride) {
		return codec.Skip(b.data[at.offset:], int(seq-at.seq))
	}
	return b.data[b.offset(int(seq-head.first)):]
}

// choose picks the scan to deliver from, and the batch of its first message:
// of the highest priority that wants anything, the oldest. It returns nil if
// that has to wait for the disk. scans are in the order of their lanes.
func choose(scans []*scan) (best *scan, head *extent[resident]) {
	priority, oldestOnDisk := 0, int64(math.MaxInt64)
	for _, sc := range scans {
		l := sc.cursor.lane
		if l.priority < priority {
			break
		}
		seq, ok := sc.first()
		if !ok {
			continue
		}
		if priority = l.priority; seq >= sc.cursor.deliverable() {
			continue
		}
		if b := l.inMemory(seq); b == nil {
			oldestOnDisk = min(oldestOnDisk, l.stored.find(seq).value.oldest)
		} else if best == nil || b.value.Timestamp < head.value.Timestamp {
			best, head = sc, b
		}
	}
	if best != nil && head.value.Timestamp > oldestOnDisk {
		return nil, nil
	}
	return best, head
}

// prepare gets the disk going on what scans want next, and reports whether
// they want anything.
func prepare(scans []*scan) (wanting bool) {
	priority := 0
	for _, sc := range scans {
		c := sc.cursor
		seq, ok := sc.first()
		c.advanceMark(seq)
		if ok && c.lane.priority >= priority {
			wanting, priority = true, c.lane.priority
			sc.readAhead()
		}
	}
	return wanting
}
