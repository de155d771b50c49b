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
			for _, gap := range list.gaps(universe) {
				for n := gap.first; n < gap.end; n++ {
					if _, ok := got[n]; ok {
						t.Fatalf("seed %d: %d is in a gap of %v", seed, n, list)
					}
					got[n] = 0
				}
			}
			for n := range uint64(universe) {
				if _, ok := got[n]; !ok {
					t.Fatalf("seed %d: %d is neither in %v nor in a gap", seed, n, list)
				}
			}
		}
	}
}

func TestMergeJoinsOverlaps(t *testing.T) {
	var set spanSet
	for _, s := range []span{{2, 4}, {6, 8}, {10, 12}, {20, 21}} {
		merge(&set, extent[struct{}]{span: s})
	}
	if got := merge(&set, extent[struct{}]{span: span{3, 10}}); got != (span{2, 12}) || len(set) != 2 {
		t.Fatalf("joined %v, leaving %v", got, set)
	}
}
