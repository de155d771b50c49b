package ringbuf

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
)

// timedCall is a finished call, with its start and end on a shared logical clock.
type timedCall struct {
	call
	start, end int64
}

// linearizable reports whether every step can be given an instant within its
// call such that the model allows them all.
func linearizable(capacity int, history []timedCall) bool {
	var ops []porcupine.Operation
	for i := range history {
		c := &history[i]
		for _, s := range c.steps() {
			ops = append(ops, porcupine.Operation{Input: s, Call: c.start, Return: c.end})
		}
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return model{capacity: capacity} },
		Step: func(state, input, _ any) (bool, any) {
			m := state.(model)
			ok := input.(step)(&m)
			return ok, m
		},
	}, ops)
}

// record makes seeded random calls on q from several goroutines at once.
func record(q queue, methods []method, seed int) []timedCall {
	const goroutines, callsEach = 3, 60
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	history := make([]timedCall, goroutines*callsEach)
	for id := range history {
		history[id].call = newCall(methods[rng.IntN(len(methods))], 1+rng.IntN(maxCallSize), id)
	}

	var clock, started atomic.Int64
	var wg sync.WaitGroup
	for calls := range slices.Chunk(history, callsEach) {
		wg.Go(func() {
			// Spin, without yielding, for a second core to join: alone, a goroutine
			// would finish before the next one woke.
			started.Add(1)
			for spins := 0; started.Load() < 2 && spins < 1<<17; {
				spins++
			}
			for i := range calls {
				c := &calls[i]
				c.start = clock.Add(1)
				c.do(q)
				c.end = clock.Add(1)
			}
		})
	}
	wg.Wait()
	return history
}

// findViolation returns the first recorded history that is not linearizable.
func findViolation(methods []method, rounds int, wrap func(*Ring[int]) queue) (seed int, history []timedCall) {
	for seed := range rounds {
		capacity := 1 << (seed % 3)
		history := record(wrap(nearWrap[int](capacity, seed%16)), methods, seed)
		if !linearizable(capacity, history) {
			return seed, history
		}
	}
	return 0, nil
}

func TestLinearizable(t *testing.T) {
	for name, methods := range map[string][]method{
		"plain": {push, pop},
		"bulk":  {pushMany, popMany},
		"runs":  {pushRun, claim, claim},
		"drain": {pushRun, pushMany, claim, drain},
		"all":   allMethods,
	} {
		t.Run(name, func(t *testing.T) {
			seed, history := findViolation(methods, 300, func(r *Ring[int]) queue { return r })
			for _, c := range history {
				t.Logf("%d-%d %v", c.start, c.end, &c.call)
			}
			if history != nil {
				t.Fatalf("seed %d is not linearizable", seed)
			}
		})
	}
}

// Each broken ring is right for one goroutine and wrong only under concurrency.

// piecemealDrain lets other consumers in between its slots.
type piecemealDrain struct{ *Ring[int] }

func (q piecemealDrain) Drain(dst []Run[int]) []Run[int] {
	for range q.Cap() {
		run, ok := q.Claim(MaxRun)
		if !ok {
			break
		}
		dst = append(dst, run)
		runtime.Gosched()
	}
	return dst
}

// piecemealPush lets other producers in between its values.
type piecemealPush struct{ *Ring[int] }

func (q piecemealPush) PushMany(vs []int) int {
	for i, v := range vs {
		if !q.Push(v) {
			return i
		}
		runtime.Gosched()
	}
	return len(vs)
}

// impatientClaim reports a lost race as an empty ring.
type impatientClaim struct{ *Ring[int] }

func (q impatientClaim) Claim(limit int) (Run[int], bool) {
	head := q.head.Load()
	runtime.Gosched()
	if q.head.Load() != head {
		return Run[int]{}, false
	}
	return q.Ring.Claim(limit)
}

func TestBrokenRingsAreNotLinearizable(t *testing.T) {
	for name, wrap := range map[string]func(*Ring[int]) queue{
		"piecemeal drain": func(r *Ring[int]) queue { return piecemealDrain{r} },
		"piecemeal push":  func(r *Ring[int]) queue { return piecemealPush{r} },
		"impatient claim": func(r *Ring[int]) queue { return impatientClaim{r} },
	} {
		if _, history := findViolation(allMethods, 5000, wrap); history == nil {
			t.Errorf("%s passed the check", name)
		}
	}
}

func TestModelExcusesFailuresOnlyDuringACall(t *testing.T) {
	at := func(start, end int64, m method, value, slots int) timedCall {
		return timedCall{call{method: m, values: [maxCallSize]int{value}, slots: slots}, start, end}
	}
	// The slow call starts before 3 and the failing call runs from 6 to 7.
	for name, history := range map[string]func(slowEnd int64) []timedCall{
		"empty behind a slow push": func(slowEnd int64) []timedCall {
			return []timedCall{at(2, slowEnd, push, 1, 1), at(3, 4, push, 2, 1), at(6, 7, pop, 0, 0)}
		},
		"full behind a slow pop": func(slowEnd int64) []timedCall {
			return []timedCall{
				at(-2, -1, push, 1, 1), at(0, 1, push, 2, 1),
				at(2, slowEnd, pop, 1, 1), at(3, 4, pop, 2, 1), at(6, 7, push, 3, 0),
			}
		},
	} {
		if !linearizable(2, history(8)) {
			t.Errorf("%s: refused while the slow call is in progress", name)
		}
		if linearizable(2, history(5)) {
			t.Errorf("%s: allowed after the slow call has returned", name)
		}
	}
}
