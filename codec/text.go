package codec

import (
	"cmp"
	"errors"
	"math"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
)

// Every str in a message is checked, both ways. Most languages' msgpack
// libraries fail on one that is not UTF-8, so it would stop their consumers at
// every redelivery.
var errNotUTF8 = errors.New("its text is not UTF-8")

// appendString appends s to b, unless that is sure to take b past limit.
func appendString(b []byte, s string, limit int) ([]byte, error) {
	if len(b)+len(s) > limit {
		return nil, overLimit(limit)
	}
	if err := checkText(s); err != nil {
		return nil, err
	}
	return msgp.AppendString(b, s), nil
}

func checkText(s string) error {
	if s != "" && !utf8.ValidString(s) {
		return errNotUTF8
	}
	return nil
}

// maxLabelSize bounds a text header, a property's name or a nested map's key, as
// Java counts it. Its clients have no way to receive a longer one.
const maxLabelSize = math.MaxUint16

func checkLabel(s string) error { return cmp.Or(checkText(s), checkLabelSize(s)) }

func checkLabelSize(s string) error {
	size := len(s)
	if size <= maxLabelSize/2 {
		return nil
	}
	for _, r := range s {
		if r == 0 {
			size++
		} else if r > 0xffff {
			size += 2
		}
	}
	if size > maxLabelSize {
		return Errorf(CodeTooLarge, "a header or a name of %d bytes is over the limit of %d", size, maxLabelSize)
	}
	return nil
}

func appendLabel(b []byte, s string, limit int) ([]byte, error) {
	if err := checkLabelSize(s); err != nil {
		return nil, err
	}
	return appendString(b, s, limit)
}

func readLabel(b []byte, check bool) (text, rest []byte, err error) {
	if text, rest, err = readString(b, check); check && err == nil {
		err = checkLabelSize(msgp.UnsafeString(text))
	}
	return text, rest, err
}

// readString returns a str, which aliases b.
func readString(b []byte, check bool) (text, rest []byte, err error) {
	const fixstr, lengthBits = 0xa0, 0x1f
	if len(b) > 0 && b[0]&^lengthBits == fixstr && int(b[0]&lengthBits) < len(b) {
		end := 1 + b[0]&lengthBits
		text, rest = b[1:end], b[end:]
	} else {
		text, rest, err = msgp.ReadStringZC(b)
	}
	if check && !utf8.Valid(text) {
		return nil, nil, errNotUTF8
	}
	return text, rest, err
}
