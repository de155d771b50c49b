package engine

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/spillway-mq/spillway/engine/journal"
)

// Record is what the journal commits at once or not at all.
//
// On disk it is the length and the CRC-32C of its operations, as big-endian
// uint32s, then the operations, then the messages that they publish. The extra
// checksum lets a repair say what a record with damaged messages held.
type Record struct {
	op   op
	done func(error) // may be nil
}

func (r Record) urgency() journal.Urgency {
	if r.done != nil {
		return journal.Awaited
	}
	switch o := r.op.(type) {
	case *settleOp:
		if o.cursor.lane.dest.policy().MaxLength == 0 { // or a sender may need the room
			return journal.Leisurely
		}
		return journal.Prompt
	case *markOp, *failedOp:
		return journal.Prompt
	default:
		return journal.Awaited
	}
}

const recordHeaderSize = 8

var opWriters = sync.Pool{New: func() any { return new(opWriter) }}

// append hands r to the journal. It does not block.
func (s *store) append(r Record) {
	w := opWriters.Get().(*opWriter)
	w.b = append(w.b[:0], make([]byte, recordHeaderSize)...)
	r.op.encode(w)
	binary.BigEndian.PutUint32(w.b, uint32(len(w.b)-recordHeaderSize))
	binary.BigEndian.PutUint32(w.b[4:], crc32.Checksum(w.b[recordHeaderSize:], castagnoli))
	var body []byte
	if len(w.bodies) == 1 {
		body = w.bodies[0]
	} else {
		body = slices.Concat(w.bodies...)
	}
	s.uncommitted.Add(1)
	if err := s.journal.Append(w.b, body, r); err != nil {
		s.commit([]Record{r}, err)
	}
	clear(w.bodies)
	w.bodies = w.bodies[:0]
	opWriters.Put(w)
}

// commit applies records that are on disk, and tells whoever waits for them.
// After an error, which comes only when closing, nobody gets a confirm.
func (s *store) commit(records []Record, err error) {
	for _, r := range records {
		if err == nil {
			r.op.apply()
		}
		if r.done != nil {
			r.done(err)
		}
	}
	if err == nil {
		s.uncommitted.Add(-int64(len(records)))
	}
}

// splitRecord verifies a record's operations, but not its bodies.
func splitRecord(data []byte) (encodedOps, bodies []byte, err error) {
	if len(data) >= recordHeaderSize {
		size, sum, rest := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:]), data[recordHeaderSize:]
		if int64(size) <= int64(len(rest)) && crc32.Checksum(rest[:size], castagnoli) == sum {
			return rest[:size], rest[size:], nil
		}
	}
	return nil, nil, errors.New("its operations fail their checksum")
}
