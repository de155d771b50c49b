package loadgen

import (
	"sync"
	"sync/atomic"
	"time"
)

// maxGaps bounds the memory of a run's ledgers. A sound target leaves gaps only
// where one consumer or partition is ahead of another, and one for a whole page.
const maxGaps = 1 << 18

// ledger audits those who should together get each message once: all the
// consumers of a queue, or one subscriber of a topic.
type ledger struct {
	distinct atomic.Int64 // messages that came at least once

	mu       sync.Mutex
	arrivals []arrivalSet // by stream
	gaps     int
	gapLimit int
	tally
}

type tally struct {
	received, duplicated, reordered int64
	lastReceipt                     time.Duration
}

func newLedger(streams, gapLimit int) *ledger {
	return &ledger{arrivals: make([]arrivalSet, streams), gapLimit: gapLimit}
}

// enter audits what one consumer received, and returns the number of messages.
// A message is out of order if it is new, yet that consumer has seen a later one
// of the same stream; highest is the consumer's record of that.
func (l *ledger) enter(cohorts []cohort, highest []int64, now time.Duration) (count int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var distinct int64
	for _, c := range cohorts {
		stream, from := c.first.stream(), c.first.sequence()
		set, to := &l.arrivals[stream], from+c.count
		l.gaps -= set.gaps()
		if overtaken := min(to, highest[stream]); from < overtaken {
			late := set.add(from, overtaken)
			l.reordered += late
			distinct += late
			from = overtaken
		}
		if from < to {
			distinct += set.add(from, to)
			highest[stream] = to
		}
		if l.gaps+set.gaps() > l.gapLimit {
			set.writeOff()
		}
		l.gaps += set.gaps()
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

// missing returns how many of a stream's first n messages have not come.
func (l *ledger) missing(stream int, n int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrivals[stream].missing(n)
}
