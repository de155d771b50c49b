package cluster

import (
	"cmp"
	"slices"
	"sort"
	"sync"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/spillway-mq/spillway/engine/journal"
)

const (
	// markGap is how far a read may have to go through the journal to its entry.
	markGap = 256 << 10
	// entryMemory is what a cached entry takes beside its data.
	entryMemory = 192
)

// storage is the journal as Raft reads it. The newest entries are in memory too.
type storage struct {
	journal   *journal.Journal[written]
	cacheSize int64

	mu        sync.Mutex
	ballot    ballot
	committed uint64    // as far as the journal says
	terms     []termRun // the first is that of the entry before the log
	last      uint64
	marks     []mark
	end       mark   // after the last group; its index means nothing
	opening   uint64 // the lowest index in the group that is being passed, or 0
	saved     mark   // of the last checkpoint
	retired   journal.Position
	adrift    bool // the last entry that was replayed does not follow on from the log
	cache     []*pb.Entry
	cached    int64

	// reading is held over a read of the journal, and over retiring.
	reading sync.Mutex
	recent  []*pb.Entry // what the last read had left over
}

// written is a record on its way to the disk: an entry, or else a ballot.
type written struct {
	entry  *pb.Entry
	ballot ballot
}

// termRun says that entries from an index on have a term.
type termRun struct{ from, term uint64 }

// mark says that the entries from an index on follow a place in the journal.
type mark struct {
	index    uint64
	position journal.Position
	bytes    int64 // that the journal has taken up to there, in this session
}

func newStorage(s *state, from journal.Position, cacheSize int64) *storage {
	s.raise(ballot{Term: s.AppliedTerm})
	return &storage{
		cacheSize: cacheSize, ballot: s.ballot, committed: s.Applied, last: s.Applied,
		terms: []termRun{{s.Applied, s.AppliedTerm}}, end: mark{position: from}, saved: mark{position: from},
	}
}

// replay takes in a record of the cluster's, and reports whether it was one.
func (s *storage) replay(record []byte) bool {
	if v, ok := readBallot(record); ok {
		s.ballot.raise(v)
		return true
	}
	e, committed := readEntry(record)
	switch {
	case e == nil:
		return false
	case e.GetIndex() > s.last+1:
		// A recovery may start at a group whose first entries a later one overwrites.
		s.adrift = true
		return true
	case e.GetIndex() > s.terms[0].from:
		s.add(e)
		s.committed = max(s.committed, committed)
	default: // the checkpoint has it, or its replacement, and what followed it then is void
		s.cut(s.terms[0].from + 1)
	}
	s.adrift = false
	return true
}

// store takes in records that have reached the disk.
func (s *storage) store(records []written) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range records {
		if w.entry == nil {
			s.ballot.raise(w.ballot)
			continue
		}
		s.add(w.entry)
		s.cache, s.cached = append(s.cache, w.entry), s.cached+memoryOf(w.entry)
	}
	for s.cached > s.cacheSize {
		s.cached -= memoryOf(s.cache[0])
		s.cache[0], s.cache = nil, s.cache[1:]
	}
}

func memoryOf(e *pb.Entry) int64 { return int64(cap(e.GetData())) + entryMemory }

func (s *storage) add(e *pb.Entry) {
	index := e.GetIndex()
	if s.cut(index); s.terms[len(s.terms)-1].term != e.GetTerm() {
		s.terms = append(s.terms, termRun{index, e.GetTerm()})
	}
	s.last, s.opening = index, min(cmp.Or(s.opening, index), index)
}

// cut forgets the entries from an index on.
func (s *storage) cut(from uint64) {
	if from > s.last {
		return
	}
	if s.last = from - 1; s.opening >= from {
		s.opening = 0
	}
	s.terms = slices.DeleteFunc(s.terms, func(r termRun) bool { return r.from >= from })
	s.marks = slices.DeleteFunc(s.marks, func(m mark) bool { return m.index >= from })
	for n := len(s.cache); n > 0 && s.cache[n-1].GetIndex() >= from; n-- {
		s.cached, s.cache = s.cached-memoryOf(s.cache[n-1]), s.cache[:n-1]
	}
}

// passed follows each group.
func (s *storage) passed(end journal.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.marks); s.opening > 0 && (n == 0 || s.end.bytes-s.marks[n-1].bytes >= markGap) {
		s.marks = append(s.marks, mark{s.opening, s.end.position, s.end.bytes})
	}
	s.end, s.opening = mark{position: end, bytes: s.end.bytes + end.Since(s.end.position)}, 0
}

// markOf returns where to start reading for the entries from an index on. ok is
// false if they start before the journal does.
func (s *storage) markOf(index uint64) (m mark, ok bool) {
	i := sort.Search(len(s.marks), func(i int) bool { return s.marks[i].index > index })
	switch {
	case index > s.last || len(s.marks) == 0 && s.opening > 0:
		return s.end, true
	case i == 0:
		return m, false
	}
	return s.marks[i-1], true
}

// checkpoint returns where a recovery must start, that has applied up to an index.
func (s *storage) checkpoint(applied uint64) (mark, ballot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, ok := s.markOf(applied + 1)
	if !ok { // the entry is in the group that is being passed
		m = s.end
	}
	return m, s.ballot
}

// bytesFrom returns about how much of the journal the entries from an index on
// take, and whether it has them all.
func (s *storage) bytesFrom(index uint64) (int64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, ok := s.markOf(index)
	return s.end.bytes - m.bytes, ok
}

func (s *storage) noteSaved(m mark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saved = m
}

// unsaved returns how much of the journal a recovery would read.
func (s *storage) unsaved() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.end.bytes - s.saved.bytes
}

// retire gives up the journal before the last checkpoint, but for the entries
// from wanted on.
func (s *storage) retire(wanted uint64) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	to := s.saved
	if m, ok := s.markOf(wanted); ok && m.bytes < to.bytes {
		to = m
	}
	if i := sort.Search(len(s.marks), func(i int) bool { return s.marks[i].bytes > to.bytes }); i > 0 {
		s.marks = s.marks[i-1:]
		to = s.marks[0]
	}
	if to.position != s.retired {
		s.retired = to.position
		s.journal.Retire(to.position)
	}
}
