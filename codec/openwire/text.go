package openwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf16"
	"unicode/utf8"
)

// Java's modified UTF-8 differs from the standard in that NUL takes two bytes,
// and each surrogate three. So it can hold an unpaired surrogate, as a Java
// string can, and UTF-8 cannot.

const (
	replacement = "\uFFFD"
	javaNUL     = "\xc0\x80"
)

var errBadText = errors.New("its text is neither UTF-8 nor Java's form of it")

// standIns lets U+FFFD stand in for unpaired surrogates without loss. It lists
// what each U+FFFD of a message stands for, which may be itself, in order.
type standIns struct {
	units  []byte // two bytes each
	needed int    // how much of units it takes to cover the surrogates
}

func (s *standIns) add(unit rune) {
	if s.units = binary.BigEndian.AppendUint16(s.units, uint16(unit)); unit != utf8.RuneError {
		s.needed = len(s.units)
	}
}

// isNative reports whether Java's s can be stored as it is.
func isNative(s []byte) bool { return utf8.Valid(s) && !bytes.Contains(s, []byte(replacement)) }

// surrogateAt returns the surrogate that starts s, or 0.
func surrogateAt(s []byte) rune {
	if len(s) < 3 || s[0] != 0xed || s[1]&0xe0 != 0xa0 || s[2]&0xc0 != 0x80 {
		return 0
	}
	return 0xd000 | rune(s[1]&0x3f)<<6 | rune(s[2]&0x3f)
}

// appendUnit appends one UTF-16 unit in Java's form.
func appendUnit(b []byte, unit rune) []byte {
	if utf16.IsSurrogate(unit) {
		return append(b, 0xed, 0x80|byte(unit>>6)&0x3f, 0x80|byte(unit)&0x3f)
	}
	if unit == 0 {
		return append(b, javaNUL...)
	}
	return utf8.AppendRune(b, unit)
}

// appendFromJava appends s, which is in either form, as UTF-8. Without lost, an
// unpaired surrogate keeps its three bytes.
func appendFromJava(b, s []byte, lost *standIns) ([]byte, error) {
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if r == utf8.RuneError && size == 1 {
			switch unit := surrogateAt(s); {
			case bytes.HasPrefix(s, []byte(javaNUL)):
				r, size = 0, 2
			case unit == 0:
				return b, errBadText
			default:
				if r, size = utf16.DecodeRune(unit, surrogateAt(s[3:])), 6; r == utf8.RuneError {
					r, size = unit, 3
				}
			}
		}
		switch {
		case r != utf8.RuneError && !utf16.IsSurrogate(r):
			b = utf8.AppendRune(b, r)
		case lost == nil:
			b = append(b, s[:size]...)
		default:
			lost.add(r)
			b = append(b, replacement...)
		}
		s = s[size:]
	}
	return b, nil
}

// isSameInJava reports whether s is UTF-8 without NUL or a four-byte character.
func isSameInJava(s []byte) bool {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	rest := s
	for ; len(rest) >= 8; rest = rest[8:] {
		x := binary.LittleEndian.Uint64(rest)
		if zero, lead := (x-ones)&^x, x&(x<<1)&(x<<2)&(x<<3); (zero|lead)&tops != 0 {
			return false
		}
	}
	for _, c := range rest {
		if c == 0 || c >= 0xf0 {
			return false
		}
	}
	return utf8.Valid(s)
}

// textForm is how a client reads some string.
type textForm bool

const (
	modified textForm = false
	standard textForm = true
)

// text appends s without a length. Bytes that are not text become U+FFFD.
func (w *writer) text(s []byte, form textForm) {
	if len(w.standIns) == 0 && isSameInJava(s) {
		w.b = append(w.b, s...)
		return
	}
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if unit := surrogateAt(s); unit != 0 {
			r, size = unit, 3
		} else if size == len(replacement) {
			r = w.restore(r)
		}
		switch s = s[size:]; {
		case form == standard && !utf16.IsSurrogate(r):
			w.b = utf8.AppendRune(w.b, r)
		case utf16.RuneLen(r) == 2:
			high, low := utf16.EncodeRune(r)
			w.b = appendUnit(appendUnit(w.b, high), low)
		default:
			w.b = appendUnit(w.b, r)
		}
	}
}

// restore returns what r stands for. A forged list can give only surrogates.
func (w *writer) restore(r rune) rune {
	if r != utf8.RuneError || len(w.standIns) < 2 {
		return r
	}
	unit := rune(binary.BigEndian.Uint16(w.standIns))
	if w.standIns = w.standIns[2:]; utf16.IsSurrogate(unit) {
		return unit
	}
	return r
}
