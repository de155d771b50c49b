package selector

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Java's numeric literals, in lower case. Underscores go only between digits.
const (
	decimalDigits = `\d([\d_]*\d)?`
	hexDigits     = `[\da-f]([\da-f_]*[\da-f])?`
)

var (
	exactLiteral = regexp.MustCompile(
		`^(0|[1-9]([\d_]*\d)?|0[0-7_]*[0-7]|0x` + hexDigits + `|0b[01]([01_]*[01])?)l?$`)
	approximateLiteral = regexp.MustCompile(
		`^(` + mantissa(decimalDigits) + `(e[+-]?` + decimalDigits + `)?` +
			`|0x` + mantissa(hexDigits) + `p[+-]?` + decimalDigits + `)[fd]?$`)

	errMalformed = errors.New("is not a number as Java writes them")
	errRange     = errors.New("is out of range")
)

func mantissa(digits string) string {
	return `(` + digits + `(\.(` + digits + `)?)?|\.` + digits + `)`
}

// parseNumber reads a literal along with the minus before it, without which
// the least long would be out of range.
func parseNumber(text string, negative bool) (value, error) {
	text = strings.ToLower(text)
	plain := strings.ReplaceAll(text, "_", "")
	switch {
	case exactLiteral.MatchString(text):
		return parseExact(plain, negative)
	case approximateLiteral.MatchString(text) && strings.ContainsAny(text, ".epfd"):
		return parseApproximate(plain, negative)
	}
	return value{}, errMalformed
}

// parseExact gives an int where Java would, and otherwise a long.
func parseExact(text string, negative bool) (value, error) {
	text, long := strings.CutSuffix(text, "l")
	magnitude, err := strconv.ParseUint(text, 0, 64)
	var intLimit, longLimit uint64 = math.MaxInt32, math.MaxInt64
	switch {
	case text[0] == '0': // the other bases may set the sign bit
		intLimit, longLimit = math.MaxUint32, math.MaxUint64
	case negative:
		intLimit, longLimit = intLimit+1, longLimit+1
	}
	if err != nil || magnitude > longLimit {
		return value{}, errRange
	}
	n := int64(magnitude)
	if negative {
		n = -n
	}
	if long || magnitude > intLimit {
		return longValue(n), nil
	}
	return intValue(int32(n)), nil
}

func parseApproximate(text string, negative bool) (value, error) {
	text, single := strings.CutSuffix(text, "f")
	v, bits := value{kind: kindDouble}, 64
	if single {
		v.kind, bits = kindFloat, 32
	}
	f, err := strconv.ParseFloat(strings.TrimSuffix(text, "d"), bits)
	if err != nil {
		return value{}, errRange
	}
	if negative {
		f = -f
	}
	v.bits = floatBits(f)
	return v, nil
}
