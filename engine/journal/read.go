package journal

import (
	"fmt"
	"slices"

	"github.com/spillway-mq/spillway/engine/disk"
)

// scanStep is how much is read at a time in a search for groups.
const scanStep = 256 << 10

// place is an offset in a segment.
type place struct {
	*segment
	offset int64
}

// fits reports whether the file has room here for the group that h describes.
func (at place) fits(h groupHeader) bool {
	room := at.roomAfter(at.offset)
	return room > 0 && h.length <= uint64(room-groupHeaderSize)
}

// reader is what recovery and [Walk] share: it reads segments, and names their faults.
type reader struct {
	fs  disk.FS
	buf []byte
}

// readAt reads bytes that the file is known to have into buf.
func (r *reader) readAt(at place, n int64) ([]byte, error) {
	r.buf = slices.Grow(r.buf[:0], int(n))[:n]
	if read, err := at.file.ReadAt(r.buf, at.offset); read < len(r.buf) {
		return nil, fmt.Errorf("read %s at offset %d: %w", r.fs.Path(at.name()), at.offset, err)
	}
	return r.buf, nil
}

// readHeader verifies a segment's first block, learns its salt, and returns its
// mark if it has one.
func (r *reader) readHeader(s *segment) (m mark, marked bool, err error) {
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
	case found > version && intact:
		err = fmt.Errorf("%s has journal format version %d, but this Spillway reads only up to version %d: use a later release",
			r.fs.Path(s.name()), found, version)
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

// eachBlock calls visit, which borrows the block, for the rest of a segment.
func (r *reader) eachBlock(at place, visit func(at place, block []byte) error) error {
	for at.offset < at.size {
		chunk, err := r.readAt(at, min(scanStep, at.size-at.offset))
		if err != nil {
			return err
		}
		for block := range slices.Chunk(chunk, blockSize) {
			if err := visit(at, block); err != nil {
				return err
			}
			at.offset += blockSize
		}
	}
	return nil
}

// checkStart verifies that a checkpoint's position is one that the file has.
func (r *reader) checkStart(at place) error {
	if at.offset < blockSize || at.offset > at.size || at.offset%blockSize != 0 {
		return r.damage(place{at.segment, at.size}, fmt.Sprintf("the checkpoint refers to offset %d, which the file lacks", at.offset))
	}
	return nil
}

const unchained = "the group does not follow from the checkpoint or group before it"

func lostGroup(index uint64) string {
	return fmt.Sprintf("group %d was committed, but is missing or fails its checksum", index)
}

func (r *reader) missing(number uint64) *disk.DamageError {
	return r.damage(place{&segment{number: number}, 0}, "the file is missing")
}

func (r *reader) damage(at place, reason string) *disk.DamageError {
	return &disk.DamageError{Path: r.fs.Path(at.name()), Offset: at.offset, Reason: reason}
}
