package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"github.com/spillway-mq/spillway/codec"
)

// The tags of the values in properties, and in map and stream bodies.
const (
	tagNull = iota
	tagBool
	tagByte
	tagChar
	tagShort
	tagInt
	tagLong
	tagDouble
	tagFloat
	tagString
	tagBytes
	tagMap
	tagList
	tagLongString
)

// A number has the same bytes in msgpack as in Java, after a different first one.
var numbers = [...]struct{ format, size byte }{
	tagByte: {0xd0, 1}, tagShort: {0xd1, 2}, tagInt: {0xd2, 4}, tagLong: {0xd3, 8}, tagDouble: {0xcb, 8}, tagFloat: {0xca, 4},
}

// numberTags is the reverse of numbers.
var numberTags = func() (tags [256]byte) {
	for tag, number := range numbers {
		if number.size > 0 {
			tags[number.format] = byte(tag)
		}
	}
	return tags
}()

// appendMap appends Java's marshalled map, which may be nothing, as msgpack.
func (c *Converter) appendMap(b, marshalled []byte) ([]byte, error) {
	if len(marshalled) == 0 {
		return msgp.AppendMapHeader(b, 0), nil
	}
	r := reader{rest: marshalled}
	if b = c.appendEntries(b, &r, 0); len(r.rest) > 0 {
		r.fail(errTrailingBytes)
	}
	return b, r.err
}

// appendStream appends the content of a stream message as msgpack.
func (c *Converter) appendStream(b, content []byte) ([]byte, error) {
	const array32 = 0xdd // the count is known only at the end
	r, start, count := reader{rest: content}, len(b), uint32(0)
	for b = append(b, array32, 0, 0, 0, 0); len(r.rest) > 0; count++ {
		b = c.appendValue(b, &r, 0)
	}
	binary.BigEndian.PutUint32(b[start+1:], count)
	return b, r.err
}

func (c *Converter) appendEntries(b []byte, r *reader, depth int) []byte {
	n := r.fits(int(max(r.int32(), 0))) // a null map has a negative count
	for b = msgp.AppendMapHeader(b, uint32(n)); n > 0 && r.err == nil; n-- {
		b = c.appendValue(c.appendString(b, r, int(r.uint16())), r, depth)
	}
	return b
}

func (c *Converter) appendString(b []byte, r *reader, size int) []byte {
	s := r.take(size)
	if !isNative(s) {
		var err error
		if c.text, err = appendFromJava(c.text[:0], s, &c.lost); err != nil {
			r.fail(err)
		}
		s = c.text
	}
	return msgp.AppendStringFromBytes(b, s)
}

func (c *Converter) appendValue(b []byte, r *reader, depth int) []byte {
	tag := r.byte()
	if (tag == tagMap || tag == tagList) && depth == codec.MaxValueDepth {
		r.fail(codec.ErrValueDepth)
		return b
	}
	switch tag {
	case tagNull:
		return msgp.AppendNil(b)
	case tagBool:
		return msgp.AppendBool(b, r.bool())
	case tagByte, tagShort, tagInt, tagLong, tagDouble, tagFloat:
		return append(append(b, numbers[tag].format), r.fixed(int(numbers[tag].size))...)
	case tagChar:
		char := rune(r.uint16())
		if char == utf8.RuneError || utf16.IsSurrogate(char) {
			c.lost.add(char)
			char = utf8.RuneError
		}
		return codec.Char(char).Append(b)
	case tagString:
		return c.appendString(b, r, int(r.uint16()))
	case tagLongString:
		return c.appendString(b, r, int(r.int32()))
	case tagBytes:
		return msgp.AppendBytes(b, r.take(int(r.int32())))
	case tagMap:
		return c.appendEntries(b, r, depth+1)
	case tagList:
		n := r.fits(int(r.int32()))
		for b = msgp.AppendArrayHeader(b, uint32(n)); n > 0 && r.err == nil; n-- {
			b = c.appendValue(b, r, depth+1)
		}
	default:
		r.fail(fmt.Errorf("a value has the unknown type %d", tag))
	}
	return b
}

// place is where a value stands, on which it depends how Java reads it.
type place uint8

const (
	inProperties place = iota
	inMap
	inStream
)

var errNotForJava = errors.New("it has no form that Java reads")

// entries writes the msgpack map that starts b, and returns what follows it.
func (w *writer) entries(b []byte, in place, depth int) ([]byte, error) {
	n, b, err := msgp.ReadMapHeaderBytes(b)
	for w.int32(int32(n)); n > 0 && err == nil; n-- {
		var name []byte
		if name, b, err = msgp.ReadStringZC(b); err != nil {
			return nil, err
		}
		if !utf8.Valid(name) || !w.shortText(name, w.peer.keys) {
			return nil, errNotForJava
		}
		b, err = w.value(b, in, depth)
	}
	return b, err
}

// list writes the values of the msgpack array that starts b, and returns what follows it.
func (w *writer) list(b []byte, in place, depth int) ([]byte, error) {
	n, b, err := msgp.ReadArrayHeaderBytes(b)
	if in != inStream {
		w.int32(int32(n))
	}
	for ; n > 0 && err == nil; n-- {
		b, err = w.value(b, in, depth)
	}
	return b, err
}

func (w *writer) value(b []byte, in place, depth int) (rest []byte, err error) {
	if len(b) == 0 {
		return nil, msgp.ErrShortBytes
	}
	if tag := numberTags[b[0]]; tag != 0 && int(numbers[tag].size) < len(b) {
		end := 1 + numbers[tag].size
		w.b = append(append(w.b, tag), b[1:end]...)
		return b[end:], nil
	}
	if char, rest, ok := codec.CutChar(b); ok {
		w.b = binary.BigEndian.AppendUint16(append(w.b, tagChar), uint16(w.restore(rune(char))))
		return rest, nil
	}
	mayNest := in != inStream && depth < codec.MaxValueDepth
	switch kind := msgp.NextType(b); {
	case kind == msgp.NilType:
		w.byte(tagNull)
		return b[1:], nil
	case kind == msgp.BoolType:
		v, rest, err := msgp.ReadBoolBytes(b)
		w.byte(tagBool)
		w.bool(v)
		return rest, err
	case kind == msgp.IntType || kind == msgp.UintType:
		v, rest, err := msgp.ReadInt64Bytes(b)
		w.byte(tagLong)
		w.int64(v)
		return rest, err
	case kind == msgp.StrType:
		s, rest, err := msgp.ReadStringZC(b)
		if err != nil || !utf8.Valid(s) {
			return nil, errNotForJava
		}
		w.stringValue(s, in, depth)
		return rest, nil
	case kind == msgp.BinType:
		data, rest, err := msgp.ReadBytesZC(b)
		w.byte(tagBytes)
		w.int32(int32(len(data)))
		w.b = append(w.b, data...)
		return rest, err
	case kind == msgp.MapType && mayNest:
		w.byte(tagMap)
		return w.entries(b, in, depth+1)
	case kind == msgp.ArrayType && mayNest:
		w.byte(tagList)
		return w.list(b, in, depth+1)
	}
	return nil, errNotForJava
}

func (w *writer) stringValue(s []byte, in place, depth int) {
	form := w.peer.values
	if in == inStream || depth > 0 {
		form = modified
	}
	// Releases differ on how they read a nested short string, but not a long one.
	if depth > 0 || len(s) > math.MaxUint16/2 {
		w.byte(tagLongString)
		w.longText(s, form)
	} else {
		w.byte(tagString)
		w.shortText(s, form)
	}
}

// properties writes a field of a valid msgpack map, or null for nothing.
func (w *writer) properties(encoded []byte) {
	start := len(w.b)
	if w.bool(len(encoded) > 0) {
		at := w.reserveLength()
		if _, err := w.entries(encoded, inProperties, 0); err != nil {
			w.b = append(w.b[:start], 0) // the frame stays whole
			return
		}
		w.setLength(at, 0)
	}
}
