package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"

	pb "go.etcd.io/raft/v3/raftpb"
)

// docs/storage.md draws these records. An engine's own starts with a length
// that is never this large.
const (
	entryPrefix  = "\xff\xff\xff\x01"
	ballotPrefix = "\xff\xff\xff\x02"

	entryHeaderSize = len(entryPrefix) + 1 + 3*8
	ballotSize      = len(ballotPrefix) + 2*8
)

var be = binary.BigEndian

// appendEntryHeader says too that the log is committed up to an index, which is
// at most the entry's own.
func appendEntryHeader(b []byte, e *pb.Entry, committed uint64) []byte {
	b = append(append(b, entryPrefix...), byte(e.GetType()))
	return be.AppendUint64(be.AppendUint64(be.AppendUint64(b, e.GetTerm()), e.GetIndex()), committed)
}

// readEntry returns nil for another kind of record. The entry aliases it.
func readEntry(record []byte) (e *pb.Entry, committed uint64) {
	if len(record) < entryHeaderSize || !bytes.HasPrefix(record, []byte(entryPrefix)) {
		return nil, 0
	}
	b := record[len(entryPrefix):]
	e = &pb.Entry{Type: pb.EntryType(b[0]).Enum(), Term: new(be.Uint64(b[1:])), Index: new(be.Uint64(b[9:]))}
	if len(record) > entryHeaderSize {
		e.Data = record[entryHeaderSize:]
	}
	return e, be.Uint64(b[17:])
}

func appendBallot(b []byte, v ballot) []byte {
	return be.AppendUint64(be.AppendUint64(append(b, ballotPrefix...), v.Term), v.Vote)
}

func readBallot(record []byte) (v ballot, ok bool) {
	b, ok := bytes.CutPrefix(record, []byte(ballotPrefix))
	if !ok || len(record) != ballotSize {
		return v, false
	}
	return ballot{be.Uint64(b), be.Uint64(b[8:])}, true
}

// eachPart calls visit for the parts of b, each of which follows its length.
func eachPart(b []byte, visit func([]byte) error) error {
	for len(b) > 0 {
		if len(b) < 4 || int64(be.Uint32(b)) > int64(len(b)-4) {
			return errors.New("a length runs past the end")
		}
		end := 4 + int(be.Uint32(b))
		if err := visit(b[4:end:end]); err != nil {
			return err
		}
		b = b[end:]
	}
	return nil
}
