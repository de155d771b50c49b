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

func appendProperties(b []byte, properties map[string]any) ([]byte, error) {
	if len(properties) == 0 {
		return msgp.AppendNil(b), nil
	}
	if len(properties) > MaxProperties {
		return nil, tooManyProperties(len(properties))
	}
	b = msgp.AppendMapHeader(b, uint32(len(properties)))
	for name, value := range properties {
		var err error
		if b, err = appendString(b, name); err == nil {
			b, err = appendProperty(b, value)
		}
		if err != nil {
			return nil, fmt.Errorf("%.80q: %w", name, err)
		}
	}
	return b, nil
}

func tooManyProperties(n int) error {
	return Errorf(CodeTooLarge, "%d properties are over the limit of %d", n, MaxProperties)
}

func appendProperty(b []byte, value any) ([]byte, error) {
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
		return appendString(b, v)
	case []byte:
		if len(b)+len(v) > MaxHeaderSize {
			return nil, headersTooLarge()
		}
		return msgp.AppendBytes(b, v), nil
	}
	return nil, fmt.Errorf("it is a %v; use a bool, a signed integer, a float, a string or []byte", reflect.TypeOf(value))
}

// readProperties reads a map into m, or only checks it if m is nil.
func readProperties(b []byte, m *Message) ([]byte, error) {
	n, b, err := msgp.ReadMapHeaderBytes(b)
	switch {
	case err != nil:
		return nil, err
	case n > MaxProperties:
		return nil, tooManyProperties(int(n))
	case int(n) > len(b)/2:
		return nil, msgp.ErrShortBytes
	case m != nil && n > 0:
		m.Properties = make(map[string]any, n)
	}
	for range n {
		var name []byte
		if name, b, err = readString(b); err != nil {
			return nil, err
		}
		var value any
		if value, b, err = readProperty(b, m != nil); err != nil {
			return nil, fmt.Errorf("%.80q: %w", name, err)
		}
		if m != nil {
			m.Properties[string(name)] = value
		}
	}
	return b, nil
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
	case msgp.StrType:
		text, rest, err := readString(b)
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
		return nil, nil, fmt.Errorf("a property cannot be of type %v", kind)
	}
}

func boxed[T any](read func([]byte) (T, []byte, error), b []byte, keep bool) (value any, rest []byte, err error) {
	v, rest, err := read(b)
	if keep {
		value = v
	}
	return value, rest, err
}
