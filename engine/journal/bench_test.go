package journal

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

// benchJournal opens a journal on the real disk, whose values are called when
// they are applied, and retires its segments as they fill.
func benchJournal(b *testing.B) *Journal[func()] {
	changed, stop := make(chan struct{}, 1), make(chan struct{})
	j, err := Open(realDir(b), Position{}, Options[func()]{Apply: callAll, Changed: func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}})
	must(b, err)
	var checkpoints sync.WaitGroup
	checkpoints.Go(func() {
		for {
			select {
			case <-changed:
				j.Snapshot(j.Retire)
			case <-stop:
				return
			}
		}
	})
	b.Cleanup(func() {
		close(stop)
		checkpoints.Wait()
		must(b, j.Close())
	})
	return j
}

func BenchmarkPipelined(b *testing.B) {
	for _, c := range []struct{ size, window int }{{100, 4096}, {256 << 10, 32}} {
		b.Run(fmt.Sprint(c.size, "B"), func(b *testing.B) {
			j := benchJournal(b)
			body, window := payload(0, c.size), make(chan struct{}, c.window)
			confirm := func() { <-window }
			b.SetBytes(int64(c.size))
			for b.Loop() {
				window <- struct{}{}
				if err := j.Append(body[:16], body[16:], confirm); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N)/float64(max(1, j.Stats().Syncs)), "records/sync")
		})
	}
}

func BenchmarkWaitingSenders(b *testing.B) {
	for _, count := range []int{1, 16} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			j, body := benchJournal(b), payload(0, 100)
			waits := make([]time.Duration, b.N)
			b.ResetTimer()
			var senders sync.WaitGroup
			for sender := range count {
				senders.Go(func() {
					confirmed := make(chan struct{}, 1)
					confirm := func() { confirmed <- struct{}{} }
					for i := sender; i < b.N; i += count {
						start := time.Now()
						if err := j.Append(nil, body, confirm); err != nil {
							b.Error(err)
							return
						}
						<-confirmed
						waits[i] = time.Since(start)
					}
				})
			}
			senders.Wait()
			b.StopTimer()
			slices.Sort(waits)
			b.ReportMetric(float64(waits[b.N/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(waits[b.N*99/100].Microseconds()), "p99-µs")
			b.ReportMetric(float64(b.N)/float64(j.Stats().Syncs), "records/sync")
		})
	}
}
