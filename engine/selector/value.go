package selector

import "math"

// truth is ordered so that AND is the least of its operands and OR the greatest.
type truth uint8

const (
	no truth = iota
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// kind is the type of a value. Numbers come last, in Java's order of promotion.
type kind uint8

const (
	kindNull kind = iota
	// kindOpaque is a byte array, or the result of arithmetic on what is not a
	// number. Comparing it is false.
	kindOpaque
	kindBool
	kindString
	kindInt // also byte and short
	kindLong
	kindFloat
	kindDouble
)

// value is small enough to travel in registers. Its zero value is NULL.
type value struct {
	kind kind
	bits int64  // an integer, 0 or 1 for a bool, or the bits of a float64
	text string // may alias the message
}

func stringValue(s string) value  { return value{kind: kindString, text: s} }
func intValue(n int32) value      { return value{kind: kindInt, bits: int64(n)} }
func longValue(n int64) value     { return value{kind: kindLong, bits: n} }
func floatValue(f float32) value  { return value{kind: kindFloat, bits: floatBits(float64(f))} }
func doubleValue(f float64) value { return value{kind: kindDouble, bits: floatBits(f)} }
func floatBits(f float64) int64   { return int64(math.Float64bits(f)) }

func boolValue(b bool) value {
	if b {
		return value{kind: kindBool, bits: 1}
	}
	return value{kind: kindBool}
}

func (v value) isNumber() bool { return v.kind >= kindInt }

// promoted returns the number v as a float or a double.
func (v value) promoted(to kind) float64 {
	switch {
	case v.kind >= kindFloat:
		return math.Float64frombits(uint64(v.bits))
	case to == kindFloat:
		return float64(float32(v.bits))
	}
	return float64(v.bits)
}

// relation is a comparison operator, as the set of outcomes that make it true.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	unordered // one number is NaN

	notEqual = less | greater | unordered
)

func (r relation) isEquality() bool { return r == equal || r == notEqual }

func order[T int64 | float64](a, b T) relation {
	switch {
	case a < b:
		return less
	case a > b:
		return greater
	case a == b:
		return equal
	}
	return unordered
}

func compare(r relation, a, b value) truth {
	switch {
	case a.isNumber() && b.isNumber():
		if to := max(a.kind, b.kind); to >= kindFloat {
			return truthOf(r&order(a.promoted(to), b.promoted(to)) != 0)
		}
		return truthOf(r&order(a.bits, b.bits) != 0)
	case a.kind == kindNull || b.kind == kindNull:
		return unknown
	case a.kind != b.kind || a.kind == kindOpaque || !r.isEquality():
		return no
	}
	return truthOf((a.bits == b.bits && a.text == b.text) == (r == equal))
}

// calculate applies one of + - * / %.
func calculate(operator byte, a, b value) value {
	switch {
	case a.kind == kindNull || b.kind == kindNull:
		return value{}
	case !a.isNumber() || !b.isNumber():
		return value{kind: kindOpaque}
	case (operator == '/' || operator == '%') && b.promoted(kindDouble) == 0:
		return value{}
	}
	switch to := max(a.kind, b.kind); to {
	case kindInt:
		return intValue(int32(apply(operator, a.bits, b.bits, remainder)))
	case kindLong:
		return longValue(apply(operator, a.bits, b.bits, remainder))
	case kindFloat:
		// A double has enough bits that rounding twice gives the float's result.
		return floatValue(float32(apply(operator, a.promoted(to), b.promoted(to), math.Mod)))
	default:
		return doubleValue(apply(operator, a.promoted(to), b.promoted(to), math.Mod))
	}
}

func remainder(a, b int64) int64 { return a % b }

func apply[T int64 | float64](operator byte, a, b T, remainder func(a, b T) T) T {
	switch operator {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	}
	return remainder(a, b)
}
