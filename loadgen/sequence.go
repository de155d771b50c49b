package loadgen

import (
	"maps"
	"math/bits"
	"slices"
	"sort"
)

const pageSize = 1024

// page has a bit for each of pageSize consecutive numbers.
type page struct {
	words [pageSize / 64]uint64
	count int64
}

// set sets the bits from from up to to, and returns how many were clear.
func (p *page) set(from, to int64) (added int64) {
	for from < to {
		n := min(to-from, 64-from%64)
		word, mask := &p.words[from/64], ^uint64(0)>>(64-n)<<(from%64)
		added += int64(bits.OnesCount64(mask &^ *word))
		*word |= mask
		from += n
	}
	p.count += added
	return added
}

// arrivalSet is the sequence numbers of a stream that have come. It keeps only
// the pages that are partly filled, so it stays small and quick however finely
// partitions and competing consumers interleave the stream.
type arrivalSet struct {
	touched    sequenceSet // of pages; those not in partial are full
	partial    map[int64]*page
	writtenOff int64 // numbers missing from pages that were forgotten
}

// add puts a span in the set, and returns how many of its numbers are new.
func (s *arrivalSet) add(from, to int64) (added int64) {
	for from < to {
		index := from / pageSize
		base := index * pageSize
		p := s.partial[index]
		if p == nil && s.touched.add(index, index+1) > 0 {
			if s.partial == nil {
				s.partial = map[int64]*page{}
			}
			p = &page{}
			s.partial[index] = p
		}
		if p != nil {
			if added += p.set(from-base, min(to-base, pageSize)); p.count == pageSize {
				delete(s.partial, index)
			}
		}
		from = base + pageSize
	}
	return added
}

// gaps is how many places have numbers missing, the page being filled aside.
func (s *arrivalSet) gaps() int { return len(s.touched.gaps) + max(len(s.partial)-1, 0) }

// writeOff counts the older half of the gaps as lost for good.
func (s *arrivalSet) writeOff() {
	s.touched.writeOff()
	for _, index := range slices.Sorted(maps.Keys(s.partial))[:len(s.partial)/2] {
		s.writtenOff += pageSize - s.partial[index].count
		delete(s.partial, index)
	}
}

func (s *arrivalSet) missing(below int64) int64 {
	whole := below / pageSize
	absent := s.touched.missing(whole)
	missing := s.writtenOff + absent*pageSize + (s.touched.missing(whole+1)-absent)*(below%pageSize)
	for index, p := range s.partial {
		probe := *p
		missing += probe.set(0, min(below-index*pageSize, pageSize))
	}
	return missing
}

// span is the numbers from from up to but not including to.
type span struct{ from, to int64 }

// sequenceSet is the numbers below end, less some gaps.
type sequenceSet struct {
	end        int64
	gaps       []span // sorted, and never empty or touching
	writtenOff int64  // numbers in gaps that were forgotten
}

// add puts a span in the set, and returns how many of its numbers are new.
func (s *sequenceSet) add(from, to int64) (added int64) {
	if from > s.end {
		s.gaps = append(s.gaps, span{s.end, from})
	} else if from < s.end {
		added = s.fill(from, to)
	}
	if to > s.end {
		added += to - max(from, s.end)
		s.end = to
	}
	return added
}

func (s *sequenceSet) fill(from, to int64) (filled int64) {
	first := sort.Search(len(s.gaps), func(i int) bool { return s.gaps[i].to > from })
	last := first
	remains := make([]span, 0, 2)
	for ; last < len(s.gaps) && s.gaps[last].from < to; last++ {
		gap := s.gaps[last]
		filled += min(gap.to, to) - max(gap.from, from)
		if gap.from < from {
			remains = append(remains, span{gap.from, from})
		}
		if gap.to > to {
			remains = append(remains, span{to, gap.to})
		}
	}
	if first == 0 && len(remains) == 0 {
		s.gaps = s.gaps[last:] // the usual case, which must not move the rest
	} else {
		s.gaps = slices.Replace(s.gaps, first, last, remains...)
	}
	return filled
}

// writeOff counts the older half of the gaps as lost for good. Should one of
// those messages come after all, it counts as a duplicate too.
func (s *sequenceSet) writeOff() {
	older := (len(s.gaps) + 1) / 2
	for _, gap := range s.gaps[:older] {
		s.writtenOff += gap.to - gap.from
	}
	s.gaps = slices.Clone(s.gaps[older:])
}

func (s *sequenceSet) missing(below int64) int64 {
	missing := s.writtenOff + max(below-s.end, 0)
	for _, gap := range s.gaps {
		missing += max(min(gap.to, below)-gap.from, 0)
	}
	return missing
}
