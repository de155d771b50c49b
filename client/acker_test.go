package client

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheDefaultPrefetchShrinksForSlowWorkAndNotForAQuietQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a acker
		a.init(nil)
		var handled uint64
		step := func(idle, work time.Duration, want uint64) {
			t.Helper()
			time.Sleep(idle)
			a.arrive(handled)
			time.Sleep(work)
			handled++
			a.progress.Store(2 * handled)
			if got := a.adjustPrefetch(); got != want {
				t.Fatalf("after %v idle and %v of work the prefetch is %d, want %d", idle, work, got, want)
			}
		}
		step(0, 0, firstPrefetch)
		step(0, time.Millisecond, 2*firstPrefetch)
		step(time.Minute, time.Millisecond, 2*firstPrefetch)
		step(time.Minute, time.Second, firstPrefetch)
		step(0, time.Second, firstPrefetch/2)
	})
}
