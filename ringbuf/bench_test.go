package ringbuf_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/spillway-mq/spillway/ringbuf"
)

const benchSlots = 1024

// contender moves as many values as it can and returns how many. Its callers
// yield and retry when that is none.
type contender interface {
	PushMany([]int) int
	PopMany([]int) int
}

// channel blocks for the first value, as a program built on channels would.
type channel chan int

func (c channel) PushMany(vs []int) int {
	for _, v := range vs {
		c <- v
	}
	return len(vs)
}

func (c channel) PopMany(dst []int) int {
	dst[0] = <-c
	for i := 1; i < len(dst); i++ {
		select {
		case dst[i] = <-c:
		default:
			return i
		}
	}
	return len(dst)
}

// mutexQueue is a circular buffer that takes its lock once for a whole batch.
type mutexQueue struct {
	mu         sync.Mutex
	head, tail uint
	values     [benchSlots]int
}

func (q *mutexQueue) PushMany(vs []int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	vs = vs[:min(len(vs), benchSlots-int(q.tail-q.head))]
	n := copy(q.values[q.tail%benchSlots:], vs)
	copy(q.values[:], vs[n:])
	q.tail += uint(len(vs))
	return len(vs)
}

func (q *mutexQueue) PopMany(dst []int) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	dst = dst[:min(len(dst), int(q.tail-q.head))]
	n := copy(dst, q.values[q.head%benchSlots:])
	copy(dst[n:], q.values[:])
	q.head += uint(len(dst))
	return len(dst)
}

// BenchmarkTransfer reports the time per value moved from producers to consumers.
func BenchmarkTransfer(b *testing.B) {
	contenders := []struct {
		name string
		make func() contender
	}{
		{"ring", func() contender { return ringbuf.New[int](benchSlots) }},
		{"channel", func() contender { return make(channel, benchSlots) }},
		{"mutex", func() contender { return new(mutexQueue) }},
	}
	for _, batch := range []int{1, 64} {
		for _, shape := range [][2]int{{1, 1}, {4, 1}, {4, 4}} {
			for _, c := range contenders {
				b.Run(fmt.Sprintf("batch=%d/%dx%d/%s", batch, shape[0], shape[1], c.name), func(b *testing.B) {
					q := c.make()
					var wg sync.WaitGroup
					share(&wg, shape[0], b.N, batch, q.PushMany)
					share(&wg, shape[1], b.N, batch, q.PopMany)
					wg.Wait()
				})
			}
		}
	}
}

// share starts goroutines that together move total values, a batch at a time.
func share(wg *sync.WaitGroup, goroutines, total, batch int, move func([]int) int) {
	for id := range goroutines {
		wg.Go(func() {
			// The spare capacity keeps goroutines' buffers off each other's cache lines.
			buf := make([]int, batch, batch+16)
			for left := (total + id) / goroutines; left > 0; {
				n := move(buf[:min(batch, left)])
				if n == 0 {
					runtime.Gosched()
				}
				left -= n
			}
		})
	}
}

// BenchmarkRun reports the uncontended time to push a run of 64 units and claim all of it.
func BenchmarkRun(b *testing.B) {
	const length = 64
	for _, limit := range []int{length, 16, 1} {
		b.Run(fmt.Sprintf("limit=%d", limit), func(b *testing.B) {
			r := ringbuf.New[[6]int](64)
			for b.Loop() {
				r.PushRun([6]int{}, length)
				for range length / limit {
					r.Claim(limit)
				}
			}
		})
	}
}
