package netio

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/spillway-mq/spillway/engine"
)

func TestOutputIsAQueueOfBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	var out output
	var want []byte
	for range 3000 {
		p := make([]byte, rng.IntN(1<<rng.IntN(17)))
		_, _ = source.Read(p)
		switch rng.IntN(3) {
		case 0:
			want = append(want, p...)
			out.write(p)
			clear(p) // it was copied
		case 1:
			want = append(want, p...)
			out.writeHeld(p, engine.Hold{})
		default:
			n := rng.IntN(len(want) + 1)
			want = want[n:]
			out.discard(n)
		}
		got := make([]byte, len(want)+1)
		got = got[:out.copyTo(got)]
		if first := bytes.Join(out.peek(make([][]byte, 0, 3)), nil); out.size != len(want) || !bytes.Equal(got, want) || !bytes.HasPrefix(want, first) {
			t.Fatalf("it holds %d bytes and counts %d, want other bytes or %d", len(got), out.size, len(want))
		}
	}
	if out.discard(out.size); len(out.segments) != 0 || out.buffered != 0 {
		t.Fatalf("when empty it has %d segments and %d bytes of buffers", len(out.segments), out.buffered)
	}
}
