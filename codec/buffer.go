package codec

import (
	"math/bits"

	"github.com/valyala/bytebufferpool"
)

// Buffer is a pooled byte slice, B.
type Buffer = bytebufferpool.ByteBuffer

const (
	smallestClass = 6  // 64 B
	largestClass  = 20 // 1 MiB; anything larger is left to the garbage collector
)

// One pool per power of two: a single pool would calibrate itself to the
// commonest size and never reuse the others.
var pools [largestClass + 1]bytebufferpool.Pool

func sizeClass(size int) int { return max(bits.Len(uint(max(size, 1)-1)), smallestClass) }

// GetBuffer returns an empty buffer that holds size bytes without growing.
func GetBuffer(size int) *Buffer {
	class := sizeClass(size)
	if class > largestClass {
		return &Buffer{B: make([]byte, 0, size)}
	}
	buf := pools[class].Get()
	if cap(buf.B) != 1<<class {
		buf.B = make([]byte, 0, 1<<class)
	}
	return buf
}

// PutBuffer recycles buf. Nothing may use its bytes afterwards.
func PutBuffer(buf *Buffer) {
	if class := sizeClass(cap(buf.B)); class <= largestClass {
		buf.B = buf.B[:cap(buf.B)] // the pool calibrates by length
		pools[class].Put(buf)
	}
}
