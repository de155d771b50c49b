package journal

import (
	"fmt"
	"slices"
)

// recovery follows the chain through the segments. Those that it has read are
// the pool's live ones up to the last whole group, and its spares after that.
type recovery struct {
	reader
	pool     *pool
	replay   func([]byte) error
	passed   func(Position)
	segments []*segment // from the starting position on, in order

	end      Position // after the last whole group
	last     []byte   // that group, if it was read
	expected place    // where the next should be
	marked   uint64   // the highest index that a mark calls committed
	torn     []place  // group headers beyond end
}

// recoverSegments fills the pool from the directory, and returns the position
// after the last group, which is in the last live segment.
func recoverSegments(p *pool, from Position, replay func([]byte) error, passed func(Position)) (Position, error) {
	// A killed process may have left names unsynced: those of spares, and that
	// of the checkpoint which lets older segments go.
	if err := p.fs.Sync(); err != nil {
		return Position{}, err
	}
	fresh := from == Position{}
	from = from.orStart()
	r := &recovery{reader: reader{fs: p.fs}, pool: p, replay: replay, passed: passed, end: from}
	if err := r.list(); err != nil {
		return Position{}, err
	}
	if fresh && len(r.segments) == 0 {
		return from, begin(p)
	}
	if err := r.run(); err != nil {
		for _, s := range r.segments {
			s.close()
		}
		return Position{}, err
	}
	return r.end, nil
}

// begin makes the first segment of a new journal.
func begin(p *pool) error {
	for len(p.spares) == 0 {
		if _, err := p.step(); err != nil {
			return err
		}
	}
	p.take(0)
	return nil
}

// list finds the segments, and retires those before the starting position.
func (r *recovery) list() error {
	names, err := r.pool.fs.List()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		number, ok := parseSegmentName(name)
		if !ok {
			continue
		}
		s := &segment{number: number}
		r.pool.nextNumber = number + 1
		if number >= r.end.Segment {
			r.segments = append(r.segments, s)
			continue
		}
		err := r.pool.open(s)
		s.close()
		if err != nil {
			return err
		}
		r.pool.retired = append(r.pool.retired, s)
	}
	return nil
}

func (r *recovery) find(number uint64) (*segment, error) {
	for _, s := range r.segments {
		if s.number == number {
			return s, nil
		}
	}
	return nil, r.missing(number)
}

func (r *recovery) run() error {
	first, err := r.find(r.end.Segment)
	if err != nil {
		return err
	}
	r.expected = place{first, r.end.Offset}
	first.base = -r.end.Offset
	r.pool.live = []*segment{first}
	for _, s := range r.segments {
		if err := r.read(s); err != nil {
			return err
		}
	}
	if r.marked > r.end.Index {
		return r.lost(r.expected)
	}
	for _, s := range r.segments[len(r.pool.live):] {
		r.pool.addSpare(s)
	}
	return r.settle()
}

// read takes in all that one segment holds.
func (r *recovery) read(s *segment) error {
	if err := r.pool.open(s); err != nil {
		return err
	}
	m, marked, err := r.readHeader(s)
	if err != nil {
		return err
	}
	at := place{s, blockSize}
	if s.number == r.end.Segment {
		at.offset = r.end.Offset
		if err := r.checkStart(at); err != nil {
			return err
		}
	}
	for {
		whole, err := r.readGroup(at)
		if err != nil {
			return err
		}
		if !whole {
			break
		}
		at.offset = r.end.Offset
	}
	if err := r.scan(at); err != nil || !marked {
		return err
	}
	next, err := r.find(m.segment)
	if err == nil && next != s && m.index == r.end.Index+1 {
		r.expected = place{next, blockSize}
	}
	r.marked = max(r.marked, m.index)
	return err
}

// readGroup advances over the group at a place, if it is whole and belongs there.
func (r *recovery) readGroup(at place) (whole bool, err error) {
	if at.roomAfter(at.offset) == 0 {
		return false, nil
	}
	b, err := r.readAt(at, blockSize)
	if err != nil {
		return false, err
	}
	h, ok := decodeGroupHeader(b, at.salt, at.offset)
	if !ok || !at.fits(h) {
		return false, nil
	}
	chain := chainValue(b)
	repeat := at.offset == blockSize && h.index == r.end.Index && chain == r.end.Chain
	if !repeat && h.index != r.end.Index+1 {
		return false, nil
	}
	size := groupSize(int64(h.length))
	if size > blockSize {
		if b, err = r.readAt(at, size); err != nil {
			return false, err
		}
	}
	records := b[groupHeaderSize:][:h.length]
	if !recordsIntact(records, h.digest) {
		return false, nil
	}
	if !repeat {
		if h.previous != r.end.Chain {
			return false, r.damage(at, unchained)
		}
		if err := r.replayAll(at, records); err != nil {
			return false, err
		}
	}
	r.advance(at, Position{at.number, at.offset + size, h.index, chain})
	r.passed(r.end)
	return true, nil
}

func (r *recovery) replayAll(at place, records []byte) error {
	for r.replay != nil && len(records) > 0 {
		var record []byte
		record, records, _ = cutRecord(records)
		if err := r.replay(record); err != nil {
			return fmt.Errorf("replay %s at offset %d: %w", r.pool.fs.Path(at.name()), at.offset, err)
		}
	}
	return nil
}

// advance makes the group in buf, read from at, the last one.
func (r *recovery) advance(at place, end Position) {
	p := r.pool
	for p.live[len(p.live)-1] != at.segment {
		p.live[len(p.live)-1].close()
		next := r.segments[len(p.live)]
		next.base = p.committedBytes.Load() - blockSize
		p.live = append(p.live, next)
	}
	p.committedBytes.Add(end.Offset - at.offset)
	r.end, r.expected, r.torn = end, place{at.segment, end.Offset}, nil
	r.last, r.buf = r.buf, r.last
}

// scan looks through the rest of a segment, where the chain has stopped, for a
// sign that it should not have.
func (r *recovery) scan(stop place) error {
	return r.eachBlock(stop, func(at place, block []byte) error {
		h, ok := decodeGroupHeader(block, at.salt, at.offset)
		switch {
		case !ok:
		case h.synced <= r.end.Index:
			r.torn = append(r.torn, at)
		case at == stop: // this group is sound, so the fault lies before it
			return r.lost(r.expected)
		default:
			return r.lost(stop)
		}
		return nil
	})
}

// settle makes the disk agree with what was replayed, whatever a later power
// loss drops. It only overwrites.
func (r *recovery) settle() error {
	if r.last != nil {
		home := r.pool.live[len(r.pool.live)-1]
		if err := writeDurably(home.file, r.last, r.end.Offset-int64(len(r.last))); err != nil {
			return err
		}
	}
	// A later torn write could otherwise supply just the sectors that one lacks.
	for _, at := range r.torn {
		if err := writeDurably(at.file, zeros[:groupHeaderSize], at.offset); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) lost(at place) error { return r.damage(at, lostGroup(r.end.Index+1)) }
