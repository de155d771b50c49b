package codec

import (
	"fmt"

	"github.com/tinylib/msgp/msgp"
)

// Reader reads a fixed sequence of msgpack values. After a failure it returns
// zero values, so that a caller checks [Reader.Err] once at the end.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a reader that borrows b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Uint reads an integer that is not negative.
func (r *Reader) Uint() uint64 { return next(r, msgp.ReadUint64Bytes) }

// Int reads an integer.
func (r *Reader) Int() int64 { return next(r, msgp.ReadInt64Bytes) }

// Bool reads a boolean.
func (r *Reader) Bool() bool { return next(r, msgp.ReadBoolBytes) }

// Bytes reads a bin value, which aliases the input.
func (r *Reader) Bytes() []byte { return next(r, msgp.ReadBytesZC) }

// Array reads the header of an array that must have n elements.
func (r *Reader) Array(n int) {
	if got := r.Len(); r.err == nil && got != n {
		r.err = fmt.Errorf("expected an array of %d, not %d", n, got)
	}
}

// Len reads the header of an array. The length is never more than the bytes
// that remain, so it is safe to allocate by.
func (r *Reader) Len() int {
	n := int(next(r, msgp.ReadArrayHeaderBytes))
	if n > len(r.rest) {
		r.err = msgp.ErrShortBytes
		return 0
	}
	return n
}

func next[T any](r *Reader, read func([]byte) (T, []byte, error)) (value T) {
	if r.err != nil {
		return value
	}
	v, rest, err := read(r.rest)
	if r.err = err; err != nil {
		return value
	}
	r.rest = rest
	return v
}
