package codec

import (
	"errors"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// MaxValueDepth bounds the maps and lists inside one another in one value.
const MaxValueDepth = 64

// ErrValueDepth is the error for a value that is past [MaxValueDepth].
var ErrValueDepth error = Errorf(CodeTooLarge, "maps and lists nest more than %d deep", MaxValueDepth)

// Char is a JMS char: one character up to U+FFFF.
type Char rune

// A char is a str in msgpack's widest format, which no library picks for so
// little. So a reader that knows nothing of chars sees a string.
const charHeader = "\xdb\x00\x00\x00"

var errNotChar = errors.New("a Char is a character up to U+FFFF")

func (c Char) String() string { return string(rune(c)) }

func (c Char) valid() bool { return c <= 0xffff && utf8.ValidRune(rune(c)) }

// Append appends a valid c as msgpack.
func (c Char) Append(b []byte) []byte {
	return utf8.AppendRune(append(append(b, charHeader...), byte(utf8.RuneLen(rune(c)))), rune(c))
}

// CutChar returns the char that starts b, if one does, and what follows it.
func CutChar(b []byte) (c Char, rest []byte, ok bool) {
	const start = len(charHeader) + 1
	if len(b) <= start || string(b[:len(charHeader)]) != charHeader {
		return 0, b, false
	}
	r, size := utf8.DecodeRune(b[start:])
	if size != int(b[start-1]) || size != utf8.RuneLen(r) || !Char(r).valid() {
		return 0, b, false
	}
	return Char(r), b[start+size:], true
}

func appendNestedMap(b []byte, values map[string]any, limit, depth int) (_ []byte, err error) {
	if err := checkNesting(b, limit, depth); err != nil {
		return nil, err
	}
	b = msgp.AppendMapHeader(b, uint32(len(values)))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if b, err = appendLabel(b, name, limit); err == nil {
			b, err = appendValue(b, values[name], limit, depth+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return b, nil
}

func appendNestedList(b []byte, values []any, limit, depth int) (_ []byte, err error) {
	if err := checkNesting(b, limit, depth); err != nil {
		return nil, err
	}
	b = msgp.AppendArrayHeader(b, uint32(len(values)))
	for _, value := range values {
		if b, err = appendValue(b, value, limit, depth+1); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// checkNesting stops a value that holds itself, or one part very many times.
func checkNesting(b []byte, limit, depth int) error {
	switch {
	case depth == MaxValueDepth:
		return ErrValueDepth
	case len(b) > limit:
		return overLimit(limit)
	}
	return nil
}

// skipNested returns what follows the map or list that starts b.
func skipNested(b []byte, check bool, depth int) (_ []byte, err error) {
	if depth == MaxValueDepth {
		return nil, ErrValueDepth
	}
	isMap, n, b, err := readNestedHeader(b)
	for ; n > 0 && err == nil; n-- {
		if isMap {
			_, b, err = readLabel(b, check)
		}
		if err == nil {
			b, err = skipValue(b, check, depth+1)
		}
	}
	return b, err
}

// readNested returns the map or list that starts b, which [skipNested] has passed.
func readNested(b []byte) (value any, rest []byte, err error) {
	isMap, n, b, err := readNestedHeader(b)
	if !isMap {
		list := make([]any, n)
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], b, err = readProperty(b, true)
		}
		return list, b, err
	}
	named := map[string]any{}
	for ; n > 0 && err == nil; n-- {
		var name []byte
		if name, b, err = readString(b, false); err == nil {
			named[string(name)], b, err = readProperty(b, true)
		}
	}
	return named, b, err
}

func readNestedHeader(b []byte) (isMap bool, n uint32, rest []byte, err error) {
	if isMap = msgp.NextType(b) == msgp.MapType; isMap {
		n, rest, err = msgp.ReadMapHeaderBytes(b)
	} else {
		n, rest, err = msgp.ReadArrayHeaderBytes(b)
	}
	return isMap, n, rest, err
}
