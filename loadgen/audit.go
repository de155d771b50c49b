package loadgen

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"
)

// maxGaps bounds the memory of a run's ledgers. A sound target leaves gaps only
// for what competing consumers have prefetched, which is far fewer.
const maxGaps = 1 << 20

// ledger audits those who should together get each message once: all the
// consumers of a queue, or one subscriber of a topic.
type ledger struct {
	distinct atomic.Int64 // messages that came at least once

	mu       sync.Mutex
	arrivals []sequenceSet // by producer
	gaps     int
	gapLimit int
	tally
}

type tally struct {
	received, duplicated, reordered int64
	lastReceipt                     time.Duration
}

func newLedger(producers, gapLimit int) *ledger {
	return &ledger{arrivals: make([]sequenceSet, producers), gapLimit: gapLimit}
}

// enter audits what one consumer received, and returns the number of messages.
// A message is out of order if it is new, yet that consumer has seen a later one
// of the same producer; highest is the consumer's record of that.
func (l *ledger) enter(cohorts []cohort, highest []int64, now time.Duration) (count int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var distinct int64
	for _, c := range cohorts {
		producer, from := c.first.producer(), c.first.sequence()
		set, to := &l.arrivals[producer], from+c.count
		l.gaps -= len(set.gaps)
		if overtaken := min(to, highest[producer]); from < overtaken {
			late := set.add(from, overtaken)
			l.reordered += late
			distinct += late
			from = overtaken
		}
		if from < to {
			distinct += set.add(from, to)
			highest[producer] = to
		}
		if l.gaps+len(set.gaps) > l.gapLimit {
			set.writeOff()
		}
		l.gaps += len(set.gaps)
		count += c.count
	}
	l.received += count
	l.duplicated += count - distinct
	l.lastReceipt = max(l.lastReceipt, now)
	l.distinct.Add(distinct)
	return count
}

func (l *ledger) read() tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tally
}

// missing returns how many of a producer's first n messages have not come.
func (l *ledger) missing(producer int, n int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrivals[producer].missing(n)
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
