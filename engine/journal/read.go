package journal

import (
	"fmt"
	"slices"
)

// readAt reads bytes that the file is known to have into buf.
func (r *recovery) readAt(at place, n int64) ([]byte, error) {
	r.buf = slices.Grow(r.buf[:0], int(n))[:n]
	if read, err := at.file.ReadAt(r.buf, at.offset); read < len(r.buf) {
		return nil, fmt.Errorf("read %s at offset %d: %w", r.pool.fs.Path(at.name()), at.offset, err)
	}
	return r.buf, nil
}

// readHeader verifies a segment's first block, learns its salt, and returns its
// mark if it has one.
func (r *recovery) readHeader(s *segment) (m mark, marked bool, err error) {
	start, end := place{s, 0}, place{s, s.size}
	if s.size < blockSize {
		return m, false, r.damage(end, "the file is truncated within its header")
	}
	b, err := r.readAt(start, blockSize)
	if err != nil {
		return m, false, err
	}
	h, intact := decodeSegmentHeader(b)
	switch found := le.Uint32(b[versionOffset:]); {
	case string(b[:len(magic)]) != magic:
		err = r.damage(start, "the file is not a journal segment")
	case found > version:
		err = fmt.Errorf("%s has journal format version %d, but this Spillway reads only up to version %d: use a later release",
			r.pool.fs.Path(s.name()), found, version)
	case !intact:
		err = r.damage(start, "the header fails its checksum")
	case h.number != s.number:
		err = r.damage(start, "the header is that of "+segmentName(h.number))
	case s.size < h.size:
		err = r.damage(end, fmt.Sprintf("the file is truncated from %d bytes", h.size))
	}
	s.salt = h.salt
	m, marked = decodeMark(b[markOffset:], s.salt)
	return m, marked, err
}
