package spill

import (
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/spillway-mq/spillway/engine/disk"
)

// Salvage is [Store.Read] for a durable chunk that may be damaged. If only the
// chunk's length is wrong, it returns the payload beside the error.
func (s *Store) Salvage(ref Ref) ([]byte, error) {
	if err := s.Verify(ref); err != nil {
		return nil, err
	}
	buf := make([]byte, ref.Size)
	payload, err := s.Read(ref, true, buf)
	if _, damaged := errors.AsType[*disk.DamageError](err); damaged && sound(ref, buf) {
		payload = buf[chunkHeaderSize:]
	}
	return payload, err
}

// sound reports whether b, read from ref, passes its checksum.
func sound(ref Ref, b []byte) bool {
	return len(b) > chunkHeaderSize && binary.BigEndian.Uint32(b[4:]) == checksum(ref, b[chunkHeaderSize:])
}

// VerifyHeader returns a [disk.DamageError] if a durable file does not start as
// one should. No chunk depends on that.
func (s *Store) VerifyHeader(file uint64) error {
	b, err := s.readStart(file, int64(len(fileHeader)))
	if err == nil && string(b) != fileHeader {
		return &disk.DamageError{Path: s.fs.Path(fileName(file, true)), Reason: "the file's header is wrong"}
	}
	return err
}

// readStart reads n bytes of a durable file, or as many as it has.
func (s *Store) readStart(file uint64, n int64) ([]byte, error) {
	handle, err := s.fs.Open(fileName(file, true))
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	size, err := handle.Size()
	if err != nil {
		return nil, err
	}
	b := make([]byte, min(n, size))
	_, err = io.ReadFull(io.NewSectionReader(handle, 0, size), b)
	return b, err
}

// Search finds the chunks of every durable file without knowing where they are,
// and the stretches that hold none. After a damaged chunk it tries each offset
// where plausible accepts what would be the payload. found borrows the payload.
func (s *Store) Search(plausible func([]byte) bool, found func(Ref, []byte), damaged func(*disk.DamageError)) error {
	names, err := s.fs.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		number, ok := parseName(name, durablePrefix)
		if !ok {
			continue
		}
		b, err := s.readStart(number, math.MaxInt64)
		if err != nil {
			return err
		}
		// take claims a stretch if it is a chunk, whatever its length says.
		take := func(start, end int) bool {
			ref := Ref{File: number, Offset: int64(start), Size: int64(end - start)}
			ok := end-start > chunkHeaderSize && plausible(b[start+chunkHeaderSize:end]) && sound(ref, b[start:end])
			if ok {
				found(ref, b[start+chunkHeaderSize:end])
			}
			return ok
		}
		unclaimed := len(fileHeader)
		skipTo := func(end int) {
			if unclaimed < end && !take(unclaimed, end) {
				damaged(&disk.DamageError{Path: s.fs.Path(name), Offset: int64(unclaimed), Reason: "no whole chunk starts here"})
			}
		}
		for at := unclaimed; at+chunkHeaderSize < len(b); at++ {
			if end := at + chunkHeaderSize + int(binary.BigEndian.Uint32(b[at:])); end <= len(b) && take(at, end) {
				skipTo(at)
				unclaimed, at = end, end-1
			}
		}
		skipTo(len(b))
	}
	return nil
}
