package route

import (
	"fmt"
	"testing"
)

func TestHomesAreEvenAndStable(t *testing.T) {
	names, shuffled := []string{"a", "b", "c", "d"}, []string{"c", "a", "b"}
	three, other, four := New(names[:3]), New(shuffled), New(names)
	var shares [4]int
	for i := range 10_000 {
		key := fmt.Sprint("key-", i)
		home, later := three.Home(key), four.Home(key)
		if shuffled[other.Home(key)] != names[home] || later != home && later != 3 {
			t.Fatalf("%s has moved", key)
		}
		shares[later]++
	}
	for _, share := range shares {
		if share < 2300 || share > 2700 {
			t.Errorf("uneven: %v", shares)
		}
	}
	if shares != [4]int{2461, 2464, 2540, 2535} {
		t.Errorf("the hash has changed, which moves users' groups: %v", shares)
	}
	if a, b := Name([]string{"B:7420", " a:1"}), Name([]string{"a:1", "b"}); a != b {
		t.Errorf("%s is not %s", a, b)
	}
}

func TestTurnsComeInRuns(t *testing.T) {
	for _, weight := range []int{Run / 8, Run, 2 * Run} {
		r := New([]string{"a", "b"})
		first, length := r.Next(weight), max(Run/weight, 1)
		for i := 1; i < 4*length; i++ {
			if got := r.Next(weight); got != (first+i/length)%2 {
				t.Fatalf("message %d of weight %d went to %d", i, weight, got)
			}
		}
		if r.Skip(first); r.Next(1) == first {
			t.Error("a skipped master kept its turn")
		}
	}
}
