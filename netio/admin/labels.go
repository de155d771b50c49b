package admin

import (
	"cmp"

	"github.com/spillway-mq/spillway/codec"
	"github.com/spillway-mq/spillway/engine"
)

// maxLabelled is how many destinations have series of their own. Up to half go to
// the deepest, and the rest to the busiest.
const maxLabelled = 100

// counters is [engine.Counts] in the order of counterMetrics.
type counters [8]int64

func countersOf(c engine.Counts) counters {
	return counters{c.Published, c.Acked, c.Duplicates, c.Failed, c.Redelivered, c.Expired, c.DeadLettered, c.Refused}
}

// series is one value of the destination label.
type series struct {
	row
	counters counters // its own and those of earlier namesakes, so that they never fall
}

// labels shares the broker's figures out among a bounded number of series.
type labels struct {
	named      map[codec.Destination]series
	other      series
	attributed counters // all that has been counted under a name
	newest     uint64   // the number of the last destination that a scrape has seen
}

func (l *labels) update(s snapshot) {
	chosen := l.choose(s.rows)
	named := make(map[codec.Destination]series, len(chosen))
	var rest figures
	total := s.departed
	for i := range s.rows {
		r := &s.rows[i]
		total.Add(r.Counts)
		if !chosen[r] {
			rest.add(&r.figures)
			continue
		}
		was, had := l.named[r.Name]
		var before counters
		if was.number == r.number {
			before = countersOf(was.Counts)
		}
		for k, n := range countersOf(r.Counts) {
			was.counters[k] += n - before[k]
			if had || r.number > l.newest { // or else the remainder has counted its past
				l.attributed[k] += n - before[k]
			}
		}
		named[r.Name] = series{*r, was.counters}
	}
	for k, n := range countersOf(total) {
		l.other.counters[k] = max(l.other.counters[k], n-l.attributed[k])
	}
	if l.named, l.other.figures = named, rest; len(s.rows) > 0 {
		l.newest = max(l.newest, s.rows[len(s.rows)-1].number)
	}
}

func (l *labels) choose(rows []row) map[*row]bool {
	chosen := map[*row]bool{}
	fill := func(upTo int, wanted func(*row) bool, weight func(*row) float64) {
		if len(chosen) == upTo {
			return
		}
		first, _ := firstRows(rows, upTo-len(chosen), func(r *row) bool { return !r.Name.Kind.IsTemporary() && wanted(r) && !chosen[r] },
			func(a, b *row) int { return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.number, b.number)) })
		for _, r := range first {
			chosen[r] = true
		}
	}
	// One that has a label keeps it against any that is not twice as deep or busy.
	favoured := func(weight func(*row) float64) func(*row) float64 {
		return func(r *row) float64 {
			if _, has := l.named[r.Name]; has {
				return 2*weight(r) + 1e-9
			}
			return weight(r)
		}
	}
	fill(maxLabelled/2, func(r *row) bool { return r.Backlog > 0 }, favoured(sortKeys["backlog"]))
	fill(maxLabelled, func(*row) bool { return true }, favoured(func(r *row) float64 { return r.InRate + r.OutRate }))
	return chosen
}
