package ringbuf_test

import (
	"fmt"

	"github.com/spillway-mq/spillway/ringbuf"
)

func Example() {
	ring := ringbuf.New[string](2)
	fmt.Println("pushed", ring.PushMany([]string{"a", "b", "c"}))
	for v, ok := ring.Pop(); ok; v, ok = ring.Pop() {
		fmt.Println(v)
	}
	// Output:
	// pushed 2
	// a
	// b
}

// A batch takes one slot, and each consumer claims as much as it has room for.
func ExampleRing_Claim() {
	ring := ringbuf.New[[]string](32)
	batch := []string{"a", "b", "c", "d", "e"}
	ring.PushRun(batch, len(batch))

	for _, room := range []int{1, 2, 100} {
		if run, ok := ring.Claim(room); ok {
			fmt.Println(run.Value[run.Offset:][:run.Count])
		}
	}
	// Output:
	// [a]
	// [b c]
	// [d e]
}
