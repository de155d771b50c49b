package cluster

import (
	"cmp"
	"slices"
	"sort"
	"sync"

	"go.etcd.io/raft/v3"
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

func (s *storage) first() uint64 {
	first := s.last + 1
	if len(s.marks) > 0 {
		first = s.marks[0].index
	}
	if len(s.cache) > 0 {
		first = min(first, s.cache[0].GetIndex())
	}
	return min(first, cmp.Or(s.opening, first))
}

func (s *storage) termOf(index uint64) uint64 {
	return s.terms[sort.Search(len(s.terms), func(i int) bool { return s.terms[i].from > index })-1].term
}

// FirstIndex is part of [raft.Storage].
func (s *storage) FirstIndex() (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.first(), nil
}

// LastIndex is part of [raft.Storage].
func (s *storage) LastIndex() (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, nil
}

// Term is part of [raft.Storage].
func (s *storage) Term(index uint64) (uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case index < s.terms[0].from:
		return 0, raft.ErrCompacted
	case index > s.last:
		return 0, raft.ErrUnavailable
	}
	return s.termOf(index), nil
}

// Entries is part of [raft.Storage].
func (s *storage) Entries(from, to, maxSize uint64) ([]*pb.Entry, error) {
	s.mu.Lock()
	if len(s.cache) > 0 && from >= s.cache[0].GetIndex() && from <= s.last {
		defer s.mu.Unlock()
		return firstEntries(s.cache[from-s.cache[0].GetIndex():], to, maxSize), nil
	}
	s.mu.Unlock()
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.recent = s.current(s.recent, from); len(s.recent) == 0 {
		if err := s.read(from); err != nil {
			return nil, err
		}
	}
	entries := firstEntries(s.recent, to, maxSize)
	if len(entries) == len(s.recent) {
		s.recent = nil
	}
	return entries, nil
}

// firstEntries returns a new list of at least one.
func firstEntries(entries []*pb.Entry, to, maxSize uint64) []*pb.Entry {
	n, size := 1, uint64(len(entries[0].GetData()))
	for ; n < len(entries) && entries[n].GetIndex() < to; n++ {
		if size += uint64(len(entries[n].GetData()) + entryHeaderSize); size > maxSize {
			break
		}
	}
	return slices.Clone(entries[:n])
}

// current returns those of entries that make up the log from an index on.
func (s *storage) current(entries []*pb.Entry, from uint64) (run []*pb.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range entries {
		if index := from + uint64(len(run)); e.GetIndex() == index && index <= s.last && e.GetTerm() == s.termOf(index) {
			run = append(run, e)
		}
	}
	return run
}

// read fills recent, from an index on, as far as the next mark.
func (s *storage) read(from uint64) error {
	s.mu.Lock()
	m, ok := s.markOf(from)
	end := s.end.position
	s.mu.Unlock()
	if !ok {
		return raft.ErrCompacted
	}
	for at, size := m.position, int64(0); len(s.recent) == 0 || size < markGap && at.Index < end.Index; {
		records, next, err := s.journal.ReadGroup(at)
		if err != nil {
			return err
		}
		var entries []*pb.Entry
		for _, record := range records {
			if e, _ := readEntry(record); e != nil {
				entries = append(entries, e)
			}
		}
		s.recent = append(s.recent, s.current(entries, from+uint64(len(s.recent)))...)
		at, size = next, size+next.Since(at)
	}
	return nil
}
