package loadgen

import (
	"testing"

	"pgregory.net/rapid"
)

func TestLedgerAgreesWithCountingEachMessage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const producers, consumers, span = 2, 3, 3 * pageSize
		l := newLedger(producers, maxGaps)
		var highest, modelHighest [consumers][producers]int64
		var seen [producers][span + 1500]bool
		var want tally
		for range rapid.IntRange(0, 40).Draw(t, "cohorts") {
			c, p := rapid.IntRange(0, consumers-1).Draw(t, "consumer"), rapid.IntRange(0, producers-1).Draw(t, "producer")
			from, count := rapid.Int64Range(0, span).Draw(t, "from"), rapid.Int64Range(1, 1500).Draw(t, "count")
			l.enter([]cohort{{first: firstID(p) + messageID(from), count: count}}, highest[c][:], 0)
			for n := from; n < from+count; n++ {
				want.received++
				if seen[p][n] {
					want.duplicated++
				} else if n < modelHighest[c][p] {
					want.reordered++
				}
				seen[p][n], modelHighest[c][p] = true, max(modelHighest[c][p], n+1)
			}
		}
		if got := l.read(); got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		for p := range producers {
			var missing int64
			for n, came := range seen[p] {
				if n%31 == 0 && l.missing(p, int64(n)) != missing {
					t.Fatalf("producer %d misses %d below %d, want %d", p, l.missing(p, int64(n)), n, missing)
				}
				if !came {
					missing++
				}
			}
		}
	})
}

func TestLedgerMemoryIsBoundedUnderEndlessLoss(t *testing.T) {
	const limit, sent = 10, 1_000_000
	l, highest := newLedger(1, limit), make([]int64, 1)
	for id := messageID(0); id < sent; id += 2 {
		l.enter([]cohort{{first: id, count: 1}}, highest, 0)
	}
	if held, lost := len(l.arrivals[0].partial), l.missing(0, sent); held > 3*limit || lost != sent/2 {
		t.Errorf("holds %d gaps and counts %d lost", held, lost)
	}
}
