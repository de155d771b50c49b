package ringbuf

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const modelSlots = 4

// model is the specification in the package comment, as a comparable value. A
// call is one reserve or claim step, then a publish or read step for each slot.
// No step has a choice of result, so the model allows exactly these failures: a
// push stops at a slot with unread units, and a claim at an unpublished slot.
type model struct {
	capacity, head, tail int
	slots                [modelSlots]modelSlot
}

type modelSlot struct {
	value, length, claimed, unread int
	lastCount                      int // of the latest claim
	published                      bool
}

// step applies itself to a model, and reports whether the model allows it.
type step func(*model) bool

func reserveStep(values []int, length, got int) step {
	return func(m *model) bool {
		n := 0
		for ; n < len(values) && m.slots[m.tail%m.capacity].unread == 0; n++ {
			m.slots[m.tail%m.capacity] = modelSlot{value: values[n], length: length, unread: length}
			m.tail++
		}
		return n == got
	}
}

func publishStep(value int) step {
	return func(m *model) bool {
		s := m.find(value)
		if s != nil {
			s.published = true
		}
		return s != nil
	}
}

// claimStep compares only values if got has no counts, which Pop does not report.
func claimStep(maxSlots, limit int, got []Run[int]) step {
	return func(m *model) bool {
		var want []Run[int]
		for len(want) < maxSlots && limit > 0 && m.head < m.tail && m.slots[m.head%m.capacity].published {
			s := &m.slots[m.head%m.capacity]
			run := Run[int]{s.value, s.claimed, min(limit, s.length-s.claimed)}
			want = append(want, run)
			s.lastCount = run.Count
			if s.claimed += run.Count; s.claimed == s.length {
				m.head++
			}
		}
		return slices.EqualFunc(got, want, func(g, w Run[int]) bool {
			return g == w || g == Run[int]{Value: w.Value}
		})
	}
}

func readStep(run Run[int]) step {
	return func(m *model) bool {
		s := m.find(run.Value)
		if s == nil {
			return false
		}
		count, end := run.Count, run.Offset+run.Count
		if count == 0 { // a pop, which is always a slot's last claim
			count, end = s.lastCount, s.length
		}
		if s.claimed < end {
			return false
		}
		s.unread -= count
		return true
	}
}

// find relies on tests pushing each value once.
func (m *model) find(value int) *modelSlot {
	for i := range m.slots {
		if s := &m.slots[i]; s.value == value && s.unread > 0 {
			return s
		}
	}
	return nil
}

// queue is a Ring, or a broken one.
type queue interface {
	Push(int) bool
	PushRun(int, int) bool
	PushMany([]int) int
	Pop() (int, bool)
	PopMany([]int) int
	Claim(int) (Run[int], bool)
	Drain([]Run[int]) []Run[int]
}

type method string

const (
	push     method = "Push"
	pushRun  method = "PushRun"
	pushMany method = "PushMany"
	pop      method = "Pop"
	popMany  method = "PopMany"
	claim    method = "Claim"
	drain    method = "Drain"

	maxCallSize = modelSlots + 1
)

var allMethods = []method{push, pushRun, pushMany, pop, popMany, claim, drain}

// call is one use of a queue. It keeps its buffers inline, so that concurrent
// tests spend their time inside the ring.
type call struct {
	method method
	size   int // of the run, the slice or the claim

	values [maxCallSize]int
	runs   [maxCallSize]Run[int]
	slots  int // how many were pushed or taken from
}

// newCall returns a call whose values are unique to id.
func newCall(m method, size, id int) call {
	c := call{method: m, size: size}
	for i := range c.values {
		c.values[i] = 1 + id*maxCallSize + i
	}
	return c
}

func (c *call) String() string {
	return fmt.Sprintf("%s(%d) = %d slots, values %v, runs %v", c.method, c.size, c.slots, c.values[:c.slots], c.runs[:c.slots])
}

func (c *call) do(q queue) {
	var ok bool
	switch c.method {
	case push:
		ok = q.Push(c.values[0])
	case pushRun:
		ok = q.PushRun(c.values[0], max(c.size, 1))
	case pushMany:
		c.slots = q.PushMany(c.values[:c.size])
	case pop:
		c.values[0], ok = q.Pop()
	case popMany:
		c.slots = q.PopMany(c.values[:c.size])
	case claim:
		c.runs[0], ok = q.Claim(c.size)
	case drain:
		c.slots = len(q.Drain(c.runs[:0]))
	}
	if ok {
		c.slots = 1
	}
}

// steps returns what a finished call must have done to the model.
func (c *call) steps() []step {
	switch c.method {
	case push:
		return c.pushSteps(1, 1)
	case pushRun:
		return c.pushSteps(1, max(c.size, 1))
	case pushMany:
		return c.pushSteps(c.size, 1)
	case pop:
		return c.takeSteps(1, MaxRun)
	case popMany:
		return c.takeSteps(c.size, MaxRun)
	case claim:
		return c.takeSteps(1, c.size)
	default:
		return c.takeSteps(modelSlots, MaxRun)
	}
}

func (c *call) pushSteps(offered, length int) []step {
	steps := []step{reserveStep(c.values[:offered], length, c.slots)}
	for _, v := range c.values[:c.slots] {
		steps = append(steps, publishStep(v))
	}
	return steps
}

func (c *call) takeSteps(maxSlots, limit int) []step {
	runs := c.runs[:c.slots]
	if c.method == pop || c.method == popMany {
		for i := range runs {
			runs[i].Value = c.values[i]
		}
	}
	steps := []step{claimStep(maxSlots, limit, runs)}
	for _, run := range runs {
		steps = append(steps, readStep(run))
	}
	return steps
}

func TestSequentialCallsMatchTheModel(t *testing.T) {
	scenario := rapid.Custom(func(t *rapid.T) []call {
		calls := make([]call, 100)
		for id := range calls {
			m := rapid.SampledFrom(allMethods).Draw(t, "method")
			calls[id] = newCall(m, rapid.IntRange(0, maxCallSize).Draw(t, "size"), id)
		}
		return calls
	})
	for seed := range 300 {
		m := model{capacity: 1 << (seed % 3)}
		r := nearWrap[int](m.capacity, seed%10)
		for i, c := range scenario.Example(seed) {
			before := m
			c.do(r)
			for _, s := range c.steps() {
				if !s(&m) {
					t.Fatalf("seed %d, call %d: %v is not allowed in %+v", seed, i, &c, before)
				}
			}
			if r.Len() != m.tail-m.head {
				t.Fatalf("seed %d, call %d: Len = %d, want %d", seed, i, r.Len(), m.tail-m.head)
			}
		}
	}
}
