package selector

import (
	"math"
	"strconv"
	"strings"
)

// maxNumberSize keeps a long value from being scanned at every comparison.
const maxNumberSize = 1024

// coerced converts the strings among two values that are about to be compared.
func coerced(r relation, a, b value) (value, value) {
	switch {
	case !r.isEquality() || a.isNumber() || b.isNumber():
		return a.asNumber(), b.asNumber()
	case a.kind == kindBool || b.kind == kindBool:
		return a.asBool(), b.asBool()
	}
	return a, b
}

// asBool converts a string that spells a boolean, and leaves any other value.
func (v value) asBool() value {
	switch {
	case isWord(v.text, "TRUE"):
		return boolValue(true)
	case isWord(v.text, "FALSE"):
		return boolValue(false)
	}
	return v
}

// asNumber converts a string that spells a decimal number to a long or else a
// double, and leaves any other value. strconv allocates its errors, so it is
// given only what it will accept.
func (v value) asNumber() value {
	if v.kind != kindString || len(v.text) > maxNumberSize {
		return v
	}
	negative, rest := cutSign(v.text)
	whole, rest := cutDigits(rest)
	if whole != "" && rest == "" && fitsLong(whole, negative) {
		n, _ := strconv.ParseInt(v.text, 10, 64)
		return longValue(n)
	}
	var fraction string
	if after, ok := strings.CutPrefix(rest, "."); ok {
		fraction, rest = cutDigits(after)
	}
	exponent, ok := readExponent(rest)
	if !ok || len(whole)+len(fraction) == 0 || !fitsDouble(whole, fraction, exponent) {
		return v
	}
	f, _ := strconv.ParseFloat(v.text, 64)
	return doubleValue(f)
}

func cutSign(s string) (negative bool, rest string) {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

func cutDigits(s string) (digits, rest string) {
	n := 0
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return s[:n], s[n:]
}

// readExponent reads all of s, which may be empty.
func readExponent(s string) (exponent int, ok bool) {
	if s == "" {
		return 0, true
	}
	negative, rest := cutSign(s[1:])
	digits, rest := cutDigits(rest)
	for _, digit := range digits {
		exponent = min(10*exponent+int(digit-'0'), math.MaxInt32/16)
	}
	if negative {
		exponent = -exponent
	}
	return exponent, (s[0] == 'e' || s[0] == 'E') && digits != "" && rest == ""
}

func fitsLong(digits string, negative bool) bool {
	limit := "9223372036854775807"
	if negative {
		limit = "9223372036854775808"
	}
	digits = strings.TrimLeft(digits, "0")
	return len(digits) < len(limit) || len(digits) == len(limit) && digits <= limit
}

func fitsDouble(whole, fraction string, exponent int) bool {
	// The largest double has this many digits, and starts just below these.
	const limitSize, limit = 309, "17976931348623158"
	whole = strings.TrimLeft(whole, "0")
	size := len(whole) + exponent
	if whole == "" {
		significant := strings.TrimLeft(fraction, "0")
		if significant == "" {
			return true
		}
		size, fraction = size-(len(fraction)-len(significant)), significant
	}
	if size != limitSize {
		return size < limitSize
	}
	var first [len(limit)]byte
	copy(first[copy(first[:], whole):], fraction)
	return string(first[:]) < limit
}
