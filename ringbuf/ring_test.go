package ringbuf

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"
	"weak"
)

// nearWrap returns a ring whose positions wrap after the given number of pushes.
func nearWrap[T any](capacity, pushes int) *Ring[T] {
	r := New[T](capacity)
	r.startAt(-uint64(pushes) * oneSlot)
	return r
}

func wantClaim(t *testing.T, r *Ring[int], limit int, want Run[int]) {
	t.Helper()
	if got, ok := r.Claim(limit); got != want || ok != (want.Count > 0) {
		t.Fatalf("Claim(%d) = %+v, %t; want %+v", limit, got, ok, want)
	}
}

func wantDrain(t *testing.T, r *Ring[int], want ...Run[int]) {
	t.Helper()
	if got := r.Drain(nil); !slices.Equal(got, want) {
		t.Fatalf("Drain = %+v, want %+v", got, want)
	}
}

func TestCapacityRoundsUp(t *testing.T) {
	for asked, want := range map[int]int{1: 1, 2: 2, 3: 4, 32: 32, 33: 64} {
		r := New[int](asked)
		if pushed := r.PushMany(make([]int, 100)); r.Cap() != want || pushed != want || r.Len() != want {
			t.Errorf("New(%d): Cap %d, pushed %d, Len %d; want %d", asked, r.Cap(), pushed, r.Len(), want)
		}
	}
}

func TestBadSizesPanic(t *testing.T) {
	r := New[int](1)
	for want, call := range map[string]func(){
		"capacity 0":          func() { New[int](0) },
		"capacity -1":         func() { New[int](-1) },
		"capacity 1073741825": func() { New[int](maxCapacity + 1) },
		"run length 0":        func() { r.PushRun(1, 0) },
		"run length 65537":    func() { r.PushRun(1, MaxRun+1) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("recovered %q", got)
				}
			}()
			call()
		})
	}
	if r.Len() != 0 {
		t.Error("a refused run took a slot")
	}
}

func TestLongestRunAcrossTheWrap(t *testing.T) {
	r := nearWrap[int](2, 1)
	r.PushRun(1, MaxRun)
	r.PushRun(2, MaxRun)
	wantClaim(t, r, MaxRun-1, Run[int]{1, 0, MaxRun - 1})
	if r.Len() != 2 || r.Push(3) {
		t.Fatalf("a slot with one unit left counts as free: Len %d", r.Len())
	}
	wantClaim(t, r, math.MaxInt, Run[int]{1, MaxRun - 1, 1})
	wantClaim(t, r, math.MaxInt, Run[int]{2, 0, MaxRun})
	if head := r.head.Load(); head != oneSlot {
		t.Fatalf("head is %#x, want one slot past the wrap", head)
	}
}

func TestDrainAppends(t *testing.T) {
	r := New[int](2)
	r.PushRun(2, 3)
	want := []Run[int]{{1, 0, 1}, {2, 0, 3}}
	if got := r.Drain([]Run[int]{want[0]}); !slices.Equal(got, want) {
		t.Fatalf("Drain = %+v, want %+v", got, want)
	}
}

func TestSuspendedProducerHidesOnlyLaterSlots(t *testing.T) {
	r := New[int](4)
	r.Push(1)
	pos, _ := r.reserve(1)
	r.Push(3)
	wantDrain(t, r, Run[int]{1, 0, 1})
	wantClaim(t, r, 1, Run[int]{})
	if r.Len() != 2 {
		t.Fatalf("Len = %d, want the 2 hidden slots", r.Len())
	}
	r.publish(pos, 2, 1)
	wantDrain(t, r, Run[int]{2, 0, 1}, Run[int]{3, 0, 1})
}

func TestSuspendedConsumerKeepsOnlyItsSlot(t *testing.T) {
	r := New[int](2)
	r.PushRun(1, 5)
	at, _ := r.claim(1, 2)
	r.Push(2)
	wantDrain(t, r, Run[int]{1, 2, 3}, Run[int]{2, 0, 1})
	if r.Push(3) {
		t.Fatal("pushed over a value that has yet to be read")
	}
	var got Run[int]
	got.Offset, got.Count = r.read(at, 2, &got.Value)
	if want := (Run[int]{1, 0, 2}); got != want {
		t.Fatalf("the suspended consumer read %+v, want %+v", got, want)
	}
	if pushed := r.PushMany([]int{3, 4}); pushed != 2 {
		t.Fatalf("pushed %d values into 2 free slots", pushed)
	}
}

func TestFreedSlotDropsItsValue(t *testing.T) {
	type payload = *[64]byte
	for name, take := range map[string]func(*Ring[payload]){
		"Pop":     func(r *Ring[payload]) { r.Pop() },
		"PopMany": func(r *Ring[payload]) { r.PopMany(make([]payload, 1)) },
		"Claim":   func(r *Ring[payload]) { r.Claim(1); r.Claim(1) },
		"Drain":   func(r *Ring[payload]) { r.Drain(nil) },
	} {
		r := New[payload](2)
		v := new([64]byte)
		ref := weak.Make(v)
		r.PushRun(v, 2)
		take(r)
		runtime.GC()
		if ref.Value() != nil {
			t.Errorf("the value is still reachable after %s", name)
		}
		runtime.KeepAlive(r)
	}
}

func TestNoAllocations(t *testing.T) {
	r := New[string](8)
	values, runs := make([]string, 3), make([]Run[string], 0, r.Cap())
	allocs := testing.AllocsPerRun(100, func() {
		r.Push("a")
		r.PushMany(values)
		r.PushRun("b", 9)
		r.Pop()
		r.PopMany(values)
		r.Claim(2)
		runs = r.Drain(runs[:0])
	})
	if allocs != 0 || len(runs) != 1 {
		t.Fatalf("%v allocations a round, %d runs drained; want 0 and 1", allocs, len(runs))
	}
}

func TestCursorsHaveTheirOwnCacheLines(t *testing.T) {
	var r Ring[int]
	tail, head, slots := unsafe.Offsetof(r.tail), unsafe.Offsetof(r.head), unsafe.Offsetof(r.slots)
	if head-tail < cacheLine || slots-head < cacheLine {
		t.Fatalf("tail at %d, head at %d, slots at %d", tail, head, slots)
	}
}
