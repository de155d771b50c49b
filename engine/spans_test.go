package engine

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestExtentsMatchAMap(t *testing.T) {
	const universe = 60
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var list extents[int]
		model := map[uint64]int{}
		for range 100 {
			first := rng.Uint64N(universe)
			s := span{first, first + 1 + rng.Uint64N(12)}
			list.remove(s, func(piece span, value int) {
				for n := piece.first; n < piece.end; n++ {
					if got, ok := model[n]; !ok || got != value {
						t.Fatalf("seed %d: removed %d as %d, but the model has %d, %v", seed, n, value, got, ok)
					}
					delete(model, n)
				}
			})
			if value := rng.IntN(3); value > 0 {
				merge(&list, extent[int]{s, value})
				for n := s.first; n < s.end; n++ {
					model[n] = value
				}
			}

			got := map[uint64]int{}
			for i, e := range list {
				if e.first >= e.end || i > 0 && (list[i-1].end > e.first || list[i-1].end == e.first && list[i-1].value == e.value) {
					t.Fatalf("seed %d: not sorted and joined: %v", seed, list)
				}
				for n := e.first; n < e.end; n++ {
					got[n] = list.find(n).value
				}
			}
			if !maps.Equal(got, model) {
				t.Fatalf("seed %d: got %v, want %v", seed, got, model)
			}
		}
	}
}

func TestSeqSetMatchesAMap(t *testing.T) {
	const universe = 700
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		anySpan := func() span {
			first := rng.Uint64N(universe)
			return span{first, min(first+rng.Uint64N(2<<rng.IntN(9)), universe)}
		}
		var set seqSet
		var model [universe + 1]bool
		for range 40 {
			var other seqSet
			var changed, want int64
			within, adding := anySpan(), rng.IntN(2) == 0
			for range rng.IntN(20) {
				s := anySpan()
				other.add(s)
				for n := max(s.first, within.first); n < min(s.end, within.end); n++ {
					if model[n] != adding {
						model[n] = adding
						want++
					}
				}
			}
			if adding {
				changed = set.addAll(&other, within)
			} else {
				changed = set.removeAll(&other, within)
			}
			var got [universe + 1]bool
			var count, end uint64
			for run := range set.runs(everything) {
				if run.first > 0 && model[run.first-1] || model[run.end] || count == 0 && set.first() != run.first {
					t.Fatalf("seed %d: %v is not a whole run", seed, run)
				}
				for n := run.first; n < run.end; n++ {
					got[n] = true
				}
				count, end = count+run.len(), run.end
			}
			if got != model || changed != want || set.count(everything) != int64(count) || set.end() != end {
				t.Fatalf("seed %d: changed %d of %d, leaving %v", seed, changed, want, set)
			}
		}
	}
}

func TestALongRunTakesThreeEntries(t *testing.T) {
	var set seqSet
	for n := uint64(5); n < 10_000; n++ {
		set.add(span{n, n + 1})
	}
	if len(set.words) != 3 {
		t.Fatalf("it takes %d", len(set.words))
	}
}
