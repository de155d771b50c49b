package journal

import (
	"errors"
	"slices"
)

// errRetired means that a group is no longer in the journal.
var errRetired = errors.New("journal: the group has been retired")

// ReadGroup returns the records of the committed group that follows a position,
// in a buffer of their own, and the position after it. It must not run beside a
// [Journal.Retire] that passes that position.
func (j *Journal[T]) ReadGroup(after Position) (records [][]byte, next Position, err error) {
	after = after.orStart()
	var segments []segment
	j.pool.mu.Lock()
	if i := slices.IndexFunc(j.pool.live, func(s *segment) bool { return s.number == after.Segment }); i >= 0 {
		for _, s := range j.pool.live[i:] {
			segments = append(segments, segment{number: s.number, salt: s.salt})
		}
	}
	j.pool.mu.Unlock()
	if len(segments) == 0 {
		return nil, next, errRetired
	}
	r, offset := reader{fs: j.pool.fs}, after.Offset
	for i := range segments {
		if records, next, err = r.readNext(place{&segments[i], offset}, after); err != nil || next.Index > 0 {
			return records, next, err
		}
		offset = blockSize
	}
	return nil, next, r.damage(place{&segments[0], after.Offset}, lostGroup(after.Index+1))
}

// readNext returns a zero position if the group is not at this place.
func (r *reader) readNext(at place, after Position) (records [][]byte, next Position, err error) {
	if at.file, err = r.fs.Open(at.name()); err != nil {
		return nil, next, err
	}
	defer at.close()
	if at.size, err = at.file.Size(); err != nil {
		return nil, next, err
	}
	for at.roomAfter(at.offset) > 0 {
		b, err := r.readAt(at, blockSize)
		if err != nil {
			return nil, next, err
		}
		h, ok := decodeGroupHeader(b, at.salt, at.offset)
		if !ok || !at.fits(h) {
			break
		}
		size, chain := groupSize(int64(h.length)), chainValue(b)
		if h.index == after.Index { // it was written again after a failure
			at.offset += size
			continue
		}
		if b, err = r.readAt(at, size); err != nil {
			return nil, next, err
		}
		rest := b[groupHeaderSize:][:h.length]
		if h.index != after.Index+1 || !recordsIntact(rest, h.digest) {
			break
		}
		for len(rest) > 0 {
			var record []byte
			record, rest, _ = cutRecord(rest)
			records = append(records, record)
		}
		return records, Position{at.number, at.offset + size, h.index, chain}, nil
	}
	return nil, next, nil
}

// Since returns about how many bytes the group that ends at p takes, given the
// position before it.
func (p Position) Since(before Position) int64 {
	if before = before.orStart(); p.Segment == before.Segment {
		return p.Offset - before.Offset
	}
	return p.Offset - blockSize
}
