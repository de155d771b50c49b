package netio

import (
	"slices"
	"testing"
)

func TestPauseListServesEachInTurn(t *testing.T) {
	var list PauseList[int]
	entries := []Wakeable[int]{{Value: 0}, {Value: 1}, {Value: 2}}
	for _, n := range []int{0, 1, 0, 2} {
		list.Add(&entries[n])
	}
	for _, round := range []struct {
		room int
		want []int
	}{{0, nil}, {2, []int{0, 1}}, {9, []int{2, 0}}, {9, []int{0}}} {
		var got []int
		list.Resume(func() bool { return len(got) == round.room }, func(n int) {
			if got = append(got, n); n == 0 { // it always has more
				list.Add(&entries[0])
			}
		})
		if !slices.Equal(got, round.want) {
			t.Fatalf("with room for %d, served %v, want %v", round.room, got, round.want)
		}
	}
}
