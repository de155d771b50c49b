package disk

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
)

func TestWriteAllSurvivesShortAndInterruptedWrites(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		bufs := make([][]byte, rng.IntN(20))
		for i := range bufs {
			bufs[i] = bytes.Repeat([]byte{byte(i + 1)}, rng.IntN(5))
		}
		want := slices.Concat(bufs...)
		got := make([]byte, len(want))
		err := writeAll(bufs, 0, func(bufs [][]byte, off int64) (int, error) {
			if rng.IntN(3) == 0 {
				return -1, syscall.EINTR
			}
			all := slices.Concat(bufs...)
			return copy(got[off:], all[:1+rng.IntN(len(all))]), nil
		})
		if err != nil || !bytes.Equal(got, want) {
			t.Fatalf("seed %d: wrote %v, want %v: %v", seed, got, want, err)
		}
	}
}
