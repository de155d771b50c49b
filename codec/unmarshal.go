package codec

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

var errTrailingBytes = errors.New("bytes follow its last field")

type shapeLimits struct {
	depth   int
	entries uint32 // of one array or map
}

// unmarshal is the only way to the msgpack library's decoder. That allocates by
// the lengths it reads and recurses without limit, so it sees only what has
// been walked. It also panics on some input, such as a map whose key is a map.
func unmarshal(b []byte, v any, limits shapeLimits) (err error) {
	extensions, err := checkShape(b, limits)
	if err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	in := &walkedReader{extensions: extensions}
	in.Reset(b)
	dec := msgpack.GetDecoder()
	dec.Reset(in)
	err = dec.Decode(v)
	msgpack.PutDecoder(dec)
	return err
}

// checkShape makes sure that b is one whole value within the limits. It returns
// the offset of each extension's payload.
func checkShape(b []byte, limits shapeLimits) (extensions []int, err error) {
	w := walker{limits: limits, size: len(b)}
	rest, err := w.skip(b, limits.depth)
	if err == nil && len(rest) > 0 {
		err = errTrailingBytes
	}
	return w.extensions, err
}

type walker struct {
	limits     shapeLimits
	size       int
	extensions []int
}

func (w *walker) skip(b []byte, depth int) (rest []byte, err error) {
	var length uint32
	valuesPerEntry := int64(1)
	switch kind := msgp.NextType(b); {
	case kind == msgp.MapType:
		length, b, err = msgp.ReadMapHeaderBytes(b)
		valuesPerEntry = 2
	case kind == msgp.ArrayType:
		length, b, err = msgp.ReadArrayHeaderBytes(b)
	case len(b) > 0 && msgpcode.IsExt(b[0]):
		return w.skipExtension(b)
	default:
		return msgp.Skip(b)
	}
	if depth == 0 {
		return nil, fmt.Errorf("values nest more than %d deep", w.limits.depth)
	}
	if length > w.limits.entries {
		return nil, fmt.Errorf("an array or map has %d entries; the limit is %d", length, w.limits.entries)
	}
	for n := int64(length) * valuesPerEntry; n > 0 && err == nil; n-- {
		b, err = w.skip(b, depth-1)
	}
	return b, err
}

func (w *walker) skipExtension(b []byte) ([]byte, error) {
	header := 2 // the format and the type
	if b[0] <= msgpcode.Ext32 {
		header += 1 << (b[0] - msgpcode.Ext8) // and a length
	}
	rest, err := msgp.Skip(b)
	if err == nil && len(b)-len(rest) == header {
		err = errors.New("an extension is empty")
	}
	w.extensions = append(w.extensions, w.size-len(b)+header)
	return rest, err
}

// walkedReader keeps the library out of extensions, which the walk takes as
// opaque. Given one where it expects a map, the library parses its payload.
// That begins with ReadByte, whereas a time, say, is read whole with Read.
type walkedReader struct {
	bytes.Reader
	extensions []int
}

func (r *walkedReader) ReadByte() (byte, error) {
	if _, found := slices.BinarySearch(r.extensions, int(r.Size())-r.Len()); found {
		return 0, errors.New("an extension stands where a map should")
	}
	return r.Reader.ReadByte()
}
