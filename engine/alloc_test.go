//go:build !race

package engine

import "testing"

// The race detector makes sync.Pool drop what it is given.
func TestAMessageAllocatesNothing(t *testing.T) {
	for _, count := range []int{1, 1000} {
		step := cycle(start(t, Config{}), shape{count: count, size: 100})
		if allocs := testing.AllocsPerRun(200, step); allocs != 0 {
			t.Errorf("a batch of %d costs %v allocations", count, allocs)
		}
	}
}
