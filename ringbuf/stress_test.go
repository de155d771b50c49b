package ringbuf

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// span stands for length consecutive units of one producer, numbered from first.
type span struct{ producer, first, length int }

const (
	stressProducers = 4
	stressConsumers = 4
	unitsEach       = 50_000
)

// stress is one load on a ring, and the record of which units have arrived.
type stress struct {
	t        *testing.T
	ring     *Ring[span]
	deadline time.Time
	arrived  [stressProducers][unitsEach]atomic.Bool
	missing  atomic.Int64
}

func TestEveryUnitArrivesOnceAndInOrder(t *testing.T) {
	for _, capacity := range []int{1, 2, 64} {
		for _, runs := range []bool{false, true} {
			t.Run(fmt.Sprintf("capacity=%d/runs=%t", capacity, runs), func(t *testing.T) {
				s := &stress{t: t, ring: nearWrap[span](capacity, 5000), deadline: time.Now().Add(time.Minute)}
				s.missing.Store(stressProducers * unitsEach)
				var wg sync.WaitGroup
				for id := range stressProducers {
					wg.Go(func() { s.produce(id, runs) })
				}
				for id := range stressConsumers {
					wg.Go(func() { s.consume(id, runs) })
				}
				wg.Wait()
				if s.missing.Load() != 0 || s.ring.Len() != 0 {
					t.Fatalf("%d units missing, %d slots in use", s.missing.Load(), s.ring.Len())
				}
			})
		}
	}
}

// yield lets the other side run, and reports whether to try again.
func (s *stress) yield() bool {
	runtime.Gosched()
	return !s.t.Failed() && time.Now().Before(s.deadline)
}

func (s *stress) produce(id int, runs bool) {
	rng := rand.New(rand.NewPCG(1, uint64(id)))
	var batch [8]span
	for next := 0; next < unitsEach; {
		size, pushed := min(1+rng.IntN(len(batch)), unitsEach-next), 0
		if rng.IntN(2) == 0 {
			for i := range size {
				batch[i] = span{id, next + i, 1}
			}
			pushed = s.ring.PushMany(batch[:size])
		} else {
			if !runs {
				size = 1
			}
			if s.ring.PushRun(span{id, next, size}, size) {
				pushed = size
			}
		}
		if next += pushed; pushed == 0 && !s.yield() {
			return
		}
	}
}

func (s *stress) consume(id int, runs bool) {
	rng := rand.New(rand.NewPCG(2, uint64(id)))
	var lowest [stressProducers]int // that this consumer may still see
	var taken []Run[span]
	for s.missing.Load() > 0 {
		if taken = s.take(rng, runs, taken[:0]); len(taken) == 0 && !s.yield() {
			return
		}
		for _, run := range taken {
			v, first := run.Value, run.Value.first+run.Offset
			if first < lowest[v.producer] || run.Offset+run.Count > v.length {
				s.t.Errorf("got %+v when unit %d or later was due", run, lowest[v.producer])
				return
			}
			lowest[v.producer] = first + run.Count
			for i := range run.Count {
				if s.arrived[v.producer][first+i].Swap(true) {
					s.t.Errorf("unit %d of producer %d arrived twice", first+i, v.producer)
				}
			}
			s.missing.Add(-int64(run.Count))
		}
	}
}

// take pops only when there are no runs, since a pop does not say which units it took.
func (s *stress) take(rng *rand.Rand, runs bool, dst []Run[span]) []Run[span] {
	var batch [4]span
	size := 1 + rng.IntN(len(batch))
	switch choice := rng.IntN(8); {
	case choice == 0:
		return s.ring.Drain(dst)
	case choice < 4 && !runs:
		for _, v := range batch[:s.ring.PopMany(batch[:size])] {
			dst = append(dst, Run[span]{Value: v, Count: 1})
		}
	default:
		if run, ok := s.ring.Claim(size); ok {
			dst = append(dst, run)
		}
	}
	return dst
}

// A goroutine pops only after its own push, so in between the ring holds a value.
func TestLenNeverMissesAFinishedPush(t *testing.T) {
	r := nearWrap[int](8, 1000)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 50_000 {
				if !r.Push(1) {
					runtime.Gosched()
					continue
				}
				if n := r.Len(); n < 1 || n > r.Cap() {
					t.Errorf("Len = %d with a value in a ring of %d", n, r.Cap())
				}
				for _, ok := r.Pop(); !ok && !t.Failed(); _, ok = r.Pop() {
					runtime.Gosched()
				}
			}
		})
	}
	wg.Wait()
}
