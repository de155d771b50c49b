package cluster

import (
	"cmp"
	"slices"
	"sort"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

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
