package journal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
)

// docs/storage.md draws these structures.
const (
	magic   = "SPILLJNL"
	version = 1

	blockSize       = 4096
	versionOffset   = 8
	headerSize      = 40
	markOffset      = 512
	markSize        = 28
	groupHeaderSize = 68
	frameSize       = 8 // a record's length and crc

	chainStart, chainEnd = 16, 64 // the part of a group's header that is chained
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	zeros      [64 << 10]byte
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// seal appends the checksum of b.
func seal(b []byte) []byte { return le.AppendUint32(b, checksum(b)) }

// sealed reports whether b ends in the checksum of the rest.
func sealed(b []byte) bool { return checksum(b[:len(b)-4]) == le.Uint32(b[len(b)-4:]) }

func appendUint64s(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = le.AppendUint64(b, v)
	}
	return b
}

// newSalt is never zero, which blank blocks would match.
func newSalt() uint64 { return rand.Uint64() | 1 }

func roundUp(n int64) int64 { return (n + blockSize - 1) / blockSize * blockSize }

// groupSize is the space taken by a group whose framed records have this length.
func groupSize(length int64) int64 { return roundUp(groupHeaderSize + length) }

func segmentName(number uint64) string { return fmt.Sprintf("journal-%016x", number) }

func parseSegmentName(name string) (number uint64, ok bool) {
	number, err := strconv.ParseUint(strings.TrimPrefix(name, "journal-"), 16, 64)
	return number, err == nil && name == segmentName(number)
}

type segmentHeader struct {
	number, salt uint64
	size         int64
}

func (h segmentHeader) encode() []byte {
	b := le.AppendUint32([]byte(magic), version)
	return seal(appendUint64s(b, h.number, h.salt, uint64(h.size)))
}

func decodeSegmentHeader(b []byte) (segmentHeader, bool) {
	h := segmentHeader{number: le.Uint64(b[12:]), salt: le.Uint64(b[20:]), size: int64(le.Uint64(b[28:]))}
	return h, sealed(b[:headerSize])
}

type mark struct{ segment, index uint64 }

func (m mark) encode(salt uint64) []byte { return seal(appendUint64s(nil, salt, m.segment, m.index)) }

func decodeMark(b []byte, salt uint64) (mark, bool) {
	return mark{segment: le.Uint64(b[8:]), index: le.Uint64(b[16:])}, le.Uint64(b) == salt && sealed(b[:markSize])
}

// groupHeader is the same wherever the group is written.
type groupHeader struct {
	index, term, synced, length, run uint64
	previous, digest                 uint32
}

// encode overwrites b with the header for one place in one segment.
func (h *groupHeader) encode(b *[groupHeaderSize]byte, salt uint64, offset int64) {
	fields := appendUint64s(b[:0], salt, uint64(offset), h.index, h.term, h.synced, h.length, h.run)
	seal(le.AppendUint32(le.AppendUint32(fields, h.previous), h.digest))
}

// decodeGroupHeader reports whether b starts with a header written for this place.
func decodeGroupHeader(b []byte, salt uint64, offset int64) (groupHeader, bool) {
	if len(b) < groupHeaderSize || le.Uint64(b) != salt || le.Uint64(b[8:]) != uint64(offset) || !sealed(b[:groupHeaderSize]) {
		return groupHeader{}, false
	}
	return groupFields(b), true
}

// groupFields reads a header without verifying it.
func groupFields(b []byte) groupHeader {
	return groupHeader{
		index: le.Uint64(b[16:]), term: le.Uint64(b[24:]), synced: le.Uint64(b[32:]),
		length: le.Uint64(b[40:]), run: le.Uint64(b[48:]),
		previous: le.Uint32(b[56:]), digest: le.Uint32(b[60:]),
	}
}

// chainValue is that of the group whose encoded header starts b.
func chainValue(b []byte) uint32 { return checksum(b[chainStart:chainEnd]) }

// cutRecord splits the first framed record from b, without verifying it.
func cutRecord(b []byte) (record, rest []byte, ok bool) {
	if len(b) < frameSize || int64(le.Uint32(b)) > int64(len(b)-frameSize) {
		return nil, nil, false
	}
	end := frameSize + int(le.Uint32(b))
	return b[frameSize:end:end], b[end:], true
}

// recordsIntact reports whether b is the framed records that have this digest.
func recordsIntact(b []byte, digest uint32) bool {
	var sum uint32
	for len(b) > 0 {
		record, rest, ok := cutRecord(b)
		if !ok || checksum(record) != le.Uint32(b[4:]) {
			return false
		}
		sum = crc32.Update(sum, castagnoli, b[:frameSize])
		b = rest
	}
	return sum == digest
}
