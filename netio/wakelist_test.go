package netio

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestWakeListVisitsEachEntryOnceInOrder(t *testing.T) {
	var list WakeList[int]
	entries := []Wakeable[int]{{Value: 0}, {Value: 1}, {Value: 2}}
	for i, n := range []int{2, 0, 2, 1, 0} {
		if first := list.Add(&entries[n]); first != (i == 0) {
			t.Fatalf("add number %d reported %v", i, first)
		}
	}
	for _, want := range [][]int{{2, 0, 1}, {2}, nil} {
		if list.Empty() != (want == nil) {
			t.Fatalf("Empty is %v, with %v to come", list.Empty(), want)
		}
		var got []int
		list.Drain(func(n int) {
			if got = append(got, n); len(got) == 2 {
				list.Add(&entries[2]) // visited, so it waits for the next call
				list.Add(&entries[1]) // still listed
			}
		})
		if !slices.Equal(got, want) {
			t.Fatalf("visited %v, want %v", got, want)
		}
	}
}

// The drainer runs only when Add tells someone that the list was empty, so a
// lost wake leaves work undone.
func TestWakeListLosesNoWake(t *testing.T) {
	const adders, rounds = 4, 50_000
	var list WakeList[*atomic.Int64]
	var pending [3]atomic.Int64
	entries := []Wakeable[*atomic.Int64]{{Value: &pending[0]}, {Value: &pending[1]}, {Value: &pending[2]}}
	woken := make(chan struct{}, adders*rounds)
	var running sync.WaitGroup
	defer running.Wait()
	for range adders {
		running.Go(func() {
			for i := range rounds {
				entry := &entries[i%len(entries)]
				if entry.Value.Add(1); list.Add(entry) {
					woken <- struct{}{}
				}
			}
		})
	}
	timeout := time.After(20 * time.Second)
	for done := int64(0); done < adders*rounds; {
		select {
		case <-woken:
			list.Drain(func(work *atomic.Int64) { done += work.Swap(0) })
		case <-timeout:
			t.Fatalf("only %d of %d were seen", done, adders*rounds)
		}
	}
}

func TestWakeListDoesNotAllocate(t *testing.T) {
	var list WakeList[int]
	entry := new(Wakeable[int])
	if n := testing.AllocsPerRun(100, func() { list.Add(entry); list.Drain(func(int) {}) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}
