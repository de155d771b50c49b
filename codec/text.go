package codec

import (
	"errors"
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
