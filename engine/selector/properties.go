package selector

import (
	"encoding/binary"

	"github.com/tinylib/msgp/msgp"
)

// The msgpack formats that are read here without a call to msgp.
const (
	formatFixMap = 0x80 // with the count in its low four bits
	formatFixStr = 0xa0 // with the length in its low five bits
	formatInt8   = 0xd0
	formatInt16  = 0xd1
	formatInt32  = 0xd2
	formatInt64  = 0xd3
)

func isFixStr(format byte) bool { return format&^0x1f == formatFixStr }

// fixedSizes holds the size of a whole value by its first byte, or 0 if msgp
// must be asked.
var fixedSizes = func() (sizes [256]uint8) {
	var sample [64]byte
	for format := range sizes {
		sample[0] = byte(format)
		switch msgp.NextType(sample[:]) {
		case msgp.NilType, msgp.BoolType, msgp.IntType, msgp.UintType, msgp.Float32Type, msgp.Float64Type:
		default:
			if !isFixStr(sample[0]) {
				continue
			}
		}
		if rest, err := msgp.Skip(sample[:]); err == nil {
			sizes[format] = uint8(len(sample) - len(rest))
		}
	}
	return sizes
}()

// nameTable numbers the property names that a selector uses.
type nameTable struct {
	list  []string
	slots map[string]int
	// lengths has a bit for each name's length modulo 64, which rules out most
	// other names at once.
	lengths uint64
}

func (t *nameTable) add(name string) int {
	slot, ok := t.slots[name]
	if !ok {
		if t.slots == nil {
			t.slots = map[string]int{}
		}
		slot = len(t.list)
		t.slots[name] = slot
		t.list = append(t.list, name)
		t.lengths |= 1 << (len(name) % 64)
	}
	return slot
}

// locate sets the slot of each name in the map b to the offset of its value,
// which is never 0, and reports whether b is well formed. It cannot stop once
// it has every name, since a name may come again.
func (t *nameTable) locate(b []byte, slots []uint32) bool {
	if len(b) == 0 || msgp.IsNil(b) {
		return true
	}
	count, at := uint32(b[0]-formatFixMap), 1
	if count > 0x0f {
		n, rest, err := msgp.ReadMapHeaderBytes(b)
		if err != nil {
			return false
		}
		count, at = n, len(b)-len(rest)
	}
	for ; count > 0; count-- {
		if at >= len(b) {
			return false
		}
		start, end := at+1, at+1+int(b[at]-formatFixStr)
		if !isFixStr(b[at]) {
			start, end = variableSpan(b, at)
		}
		if end >= len(b) {
			return false
		}
		if name := b[start:end]; t.lengths>>(len(name)&63)&1 != 0 {
			if len(t.list) <= fewSlots {
				for slot, wanted := range t.list {
					if wanted == string(name) {
						slots[slot] = uint32(end)
						break
					}
				}
			} else if slot, ok := t.slots[string(name)]; ok {
				slots[slot] = uint32(end)
			}
		}
		if at = end + int(fixedSizes[b[end]]); at == end {
			at = variableEnd(b, end)
		}
	}
	return at <= len(b)
}

// variableEnd returns the end of the str, bin, map or list at b[at], or one past
// the end of b if there is none.
func variableEnd(b []byte, at int) int {
	if kind := msgp.NextType(b[at:]); kind == msgp.MapType || kind == msgp.ArrayType {
		if rest, err := msgp.Skip(b[at:]); err == nil {
			return len(b) - len(rest)
		}
	}
	_, end := variableSpan(b, at)
	return end
}

// variableSpan returns the bounds of the contents of the str or bin at b[at],
// or bounds past the end of b if there is none.
func variableSpan(b []byte, at int) (start, end int) {
	var contents, rest []byte
	var err error
	if msgp.NextType(b[at:]) == msgp.BinType {
		contents, rest, err = msgp.ReadBytesZC(b[at:])
	} else {
		contents, rest, err = msgp.ReadStringZC(b[at:])
	}
	if err != nil {
		return len(b) + 1, len(b) + 1
	}
	end = len(b) - len(rest)
	return end - len(contents), end
}

// property decodes the value in a slot. locate has seen that all of it is there.
func (e *evaluation) property(slot int) value {
	at := e.slots[slot]
	if at == 0 {
		return value{}
	}
	b := e.message.Properties[at:]
	switch format := b[0]; {
	case isFixStr(format):
		return stringValue(msgp.UnsafeString(b[1 : 1+format-formatFixStr]))
	case format == formatInt64:
		return longValue(int64(binary.BigEndian.Uint64(b[1:])))
	case format == formatInt32:
		return intValue(int32(binary.BigEndian.Uint32(b[1:])))
	case format == formatInt16:
		return intValue(int32(int16(binary.BigEndian.Uint16(b[1:]))))
	case format == formatInt8:
		return intValue(int32(int8(b[1])))
	}
	return decodeOther(b)
}

func decodeOther(b []byte) value {
	switch msgp.NextType(b) {
	case msgp.NilType:
		return value{}
	case msgp.BoolType:
		if v, _, err := msgp.ReadBoolBytes(b); err == nil {
			return boolValue(v)
		}
	case msgp.IntType, msgp.UintType:
		if v, _, err := msgp.ReadInt64Bytes(b); err == nil {
			return longValue(v)
		}
	case msgp.Float32Type:
		if v, _, err := msgp.ReadFloat32Bytes(b); err == nil {
			return floatValue(v)
		}
	case msgp.Float64Type:
		if v, _, err := msgp.ReadFloat64Bytes(b); err == nil {
			return doubleValue(v)
		}
	case msgp.StrType:
		if v, _, err := msgp.ReadStringZC(b); err == nil {
			return stringValue(msgp.UnsafeString(v))
		}
	}
	return value{kind: kindOpaque}
}
