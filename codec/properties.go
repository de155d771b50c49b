package codec

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

// Properties is a message's named values, which selectors test. They stay
// encoded, so carrying them costs one copy, and only what is read is decoded.
// A copy of a Properties is independent of the original. The zero value is empty.
//
// A value is a bool, int8, int16, int32, int64, float32, float64, string,
// []byte, [Char] or nil, or a map[string]any or []any of values, and keeps its
// type; an int becomes an int64. Any other makes the send fail.
type Properties struct {
	encoded []byte // a msgpack map that never changes
	err     *error
}

// PropertiesOf returns the values of a map.
func PropertiesOf(values map[string]any) (p Properties) {
	if len(values) == 0 {
		return p
	}
	b := msgp.AppendMapHeader(nil, uint32(len(values)))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if b = p.appendEntry(b, name, values[name]); b == nil {
			return p
		}
	}
	return Properties{encoded: b}
}

// EncodedProperties borrows what [Properties.Encoded] has returned.
func EncodedProperties(encoded []byte) Properties { return Properties{encoded: encoded} }

// Encoded returns a msgpack map, or nothing. The caller must not change it.
func (p Properties) Encoded() []byte { return p.encoded }

// appendEntry returns nil, and keeps the error, if the entry is not allowed.
func (p *Properties) appendEntry(b []byte, name string, value any) []byte {
	b, err := appendLabel(b, name, MaxHeaderSize)
	if err == nil {
		b, err = appendValue(b, value, MaxHeaderSize, 0)
	}
	if err != nil {
		p.err = new(fmt.Errorf("%.80q: %w", name, err))
		return nil
	}
	return b
}

func (p Properties) check() error {
	switch {
	case p.err != nil:
		return *p.err
	case len(p.encoded) > 0 && p.Len() > MaxProperties:
		return tooManyProperties(p.Len())
	}
	return nil
}

// Set adds or replaces a value.
func (p *Properties) Set(name string, value any) {
	if b := p.appendEntry(p.without(name, 1), name, value); b != nil {
		p.encoded = b
	}
}

// Delete removes a value.
func (p *Properties) Delete(name string) {
	if p.encoded = p.without(name, 0); p.Len() == 0 {
		p.encoded = nil
	}
}

// without returns a new map that lacks name, and whose header counts extra more entries.
func (p Properties) without(name string, extra uint32) []byte {
	const longestHeader = 5
	b, n := make([]byte, longestHeader, longestHeader+len(p.encoded)+len(name)+24), extra
	for e := range p.entries() {
		if string(e.name) != name {
			b, n = append(b, e.whole...), n+1
		}
	}
	header := msgp.AppendMapHeader(make([]byte, 0, longestHeader), n)
	b = b[longestHeader-len(header):]
	copy(b, header)
	return b
}

type property struct{ name, value, whole []byte }

func (p Properties) entries() iter.Seq[property] {
	return func(yield func(property) bool) {
		n, b, _ := msgp.ReadMapHeaderBytes(p.encoded)
		for range n {
			name, value, _ := readString(b, false)
			rest, err := skipValue(value, false, 0)
			if err != nil || !yield(property{name, value, b[:len(b)-len(rest)]}) {
				return
			}
			b = rest
		}
	}
}

// Raw returns msgpack that starts with name's value, or nothing. Of a repeated
// name, the last counts. The caller must not change it.
func (p Properties) Raw(name string) (value []byte) {
	for e := range p.entries() {
		if string(e.name) == name {
			value = e.value
		}
	}
	return value
}

// Len returns the number of values.
func (p Properties) Len() int {
	n, _, _ := msgp.ReadMapHeaderBytes(p.encoded)
	return int(n)
}

// All yields each name and value.
func (p Properties) All() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for e := range p.entries() {
			if value, _, _ := readProperty(e.value, true); !yield(string(e.name), value) {
				return
			}
		}
	}
}

// Map returns the values as a new map.
func (p Properties) Map() map[string]any { return maps.Collect(p.All()) }

// Get returns a value, and whether there is one.
func (p Properties) Get(name string) (any, bool) {
	value, _, err := readProperty(p.Raw(name), true)
	return value, err == nil
}

// Text returns a string, and whether there is one of that name.
func (p Properties) Text(name string) (string, bool) { return typed(p, name, msgp.ReadStringBytes) }

// Bool returns a boolean, and whether there is one of that name.
func (p Properties) Bool(name string) (value, ok bool) { return typed(p, name, msgp.ReadBoolBytes) }

// Int returns an integer of any width, and whether there is one of that name.
func (p Properties) Int(name string) (int64, bool) { return typed(p, name, msgp.ReadInt64Bytes) }

// Float returns a float of either width, and whether there is one of that name.
func (p Properties) Float(name string) (float64, bool) { return typed(p, name, msgp.ReadFloat64Bytes) }

func typed[T any](p Properties, name string, read func([]byte) (T, []byte, error)) (T, bool) {
	value, _, err := read(p.Raw(name))
	return value, err == nil
}

// Equal reports whether two sets have the same values, of the same types.
func (p Properties) Equal(other Properties) bool { return reflect.DeepEqual(p.Map(), other.Map()) }

func (p Properties) String() string { return fmt.Sprint(p.Map()) }
