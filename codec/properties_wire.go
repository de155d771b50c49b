package codec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"reflect"

	"github.com/tinylib/msgp/msgp"
)

// Integer properties use msgpack's fixed-width formats whatever their value,
// which is how they keep their JMS type.
const (
	formatInt8  = 0xd0
	formatInt16 = 0xd1
	formatInt32 = 0xd2
	formatInt64 = 0xd3
)

func tooManyProperties(n int) error {
	return Errorf(CodeTooLarge, "%d properties are over the limit of %d", n, MaxProperties)
}

// appendValue appends the value of a property, or one of a map or stream body.
func appendValue(b []byte, value any, limit, depth int) ([]byte, error) {
	switch v := value.(type) {
	case nil:
		return msgp.AppendNil(b), nil
	case bool:
		return msgp.AppendBool(b, v), nil
	case int8:
		return append(b, formatInt8, byte(v)), nil
	case int16:
		return binary.BigEndian.AppendUint16(append(b, formatInt16), uint16(v)), nil
	case int32:
		return binary.BigEndian.AppendUint32(append(b, formatInt32), uint32(v)), nil
	case int64:
		return binary.BigEndian.AppendUint64(append(b, formatInt64), uint64(v)), nil
	case int:
		return binary.BigEndian.AppendUint64(append(b, formatInt64), uint64(v)), nil
	case float32:
		return msgp.AppendFloat32(b, v), nil
	case float64:
		return msgp.AppendFloat64(b, v), nil
	case string:
		return appendString(b, v, limit)
	case []byte:
		if len(b)+len(v) > limit {
			return nil, overLimit(limit)
		}
		return msgp.AppendBytes(b, v), nil
	case Char:
		if !v.valid() {
			return nil, errNotChar
		}
		return v.Append(b), nil
	case map[string]any:
		return appendNestedMap(b, v, limit, depth)
	case []any:
		return appendNestedList(b, v, limit, depth)
	}
	return nil, fmt.Errorf("it is a %v; use a bool, a signed integer, a float, a string, []byte, a Char, map[string]any or []any", reflect.TypeOf(value))
}

// cutProperties returns the map that starts b, and what follows it.
func cutProperties(all []byte, check bool) (encoded, rest []byte, err error) {
	n, b, err := msgp.ReadMapHeaderBytes(all)
	switch {
	case err != nil:
		return nil, nil, err
	case n > MaxProperties:
		return nil, nil, tooManyProperties(int(n))
	case n == 0:
		return nil, b, nil
	}
	for range n {
		var name []byte
		if name, b, err = readLabel(b, check); err != nil {
			return nil, nil, err
		}
		if b, err = skipValue(b, check, 0); err != nil {
			return nil, nil, fmt.Errorf("%.80q: %w", name, err)
		}
	}
	size := len(all) - len(b)
	return all[:size:size], b, nil
}

// fixedSizes has the size of a value that is valid whatever its bytes, by its first.
var fixedSizes = [256]uint8{0xc0: 1, 0xc2: 1, 0xc3: 1, 0xca: 5, 0xcb: 9, formatInt8: 2, formatInt16: 3, formatInt32: 5, formatInt64: 9}

func skipValue(b []byte, check bool, depth int) (rest []byte, err error) {
	if len(b) > 0 && fixedSizes[b[0]] > 0 && int(fixedSizes[b[0]]) <= len(b) {
		return b[fixedSizes[b[0]]:], nil
	}
	switch msgp.NextType(b) {
	case msgp.StrType:
		_, rest, err = readString(b, check)
	case msgp.MapType, msgp.ArrayType:
		rest, err = skipNested(b, check, depth)
	default:
		_, rest, err = readProperty(b, false)
	}
	return rest, err
}

// readProperty returns the value only if keep is set, since boxing allocates.
func readProperty(b []byte, keep bool) (value any, rest []byte, err error) {
	if len(b) == 0 {
		return nil, nil, msgp.ErrShortBytes
	}
	switch kind := msgp.NextType(b); kind {
	case msgp.NilType:
		return nil, b[1:], nil
	case msgp.BoolType:
		return boxed(msgp.ReadBoolBytes, b, keep)
	case msgp.Float32Type:
		return boxed(msgp.ReadFloat32Bytes, b, keep)
	case msgp.Float64Type:
		return boxed(msgp.ReadFloat64Bytes, b, keep)
	case msgp.IntType, msgp.UintType:
		switch b[0] {
		case formatInt8:
			return boxed(msgp.ReadInt8Bytes, b, keep)
		case formatInt16:
			return boxed(msgp.ReadInt16Bytes, b, keep)
		case formatInt32:
			return boxed(msgp.ReadInt32Bytes, b, keep)
		}
		return boxed(msgp.ReadInt64Bytes, b, keep)
	case msgp.MapType, msgp.ArrayType:
		return readNested(b)
	case msgp.StrType:
		if char, rest, ok := CutChar(b); ok {
			return char, rest, nil
		}
		text, rest, err := readString(b, false)
		if keep {
			value = string(text)
		}
		return value, rest, err
	case msgp.BinType:
		data, rest, err := msgp.ReadBytesZC(b)
		if keep {
			value = bytes.Clone(data)
		}
		return value, rest, err
	default:
		return nil, nil, fmt.Errorf("a value cannot be of type %v", kind)
	}
}

func boxed[T any](read func([]byte) (T, []byte, error), b []byte, keep bool) (value any, rest []byte, err error) {
	v, rest, err := read(b)
	if keep {
		value = v
	}
	return value, rest, err
}
