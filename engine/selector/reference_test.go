package selector

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// term is a random expression with its value, worked out naively on Go's own
// types as the expression is built. nil is NULL and unknown.
type term struct {
	text  string
	value any
}

type generator struct {
	*rand.Rand
	properties map[string]any
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) word(alphabet ...string) string {
	var b strings.Builder
	for range g.IntN(6) {
		b.WriteString(pick(g, alphabet...))
	}
	return b.String()
}

func (g generator) text() string { return g.word("a", "a", "é", "%", "'") }

func quoted(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

func (g generator) property() term {
	name := fmt.Sprint("p", g.IntN(12))
	switch v := g.properties[name].(type) {
	case int8:
		return term{name, int32(v)}
	case int16:
		return term{name, int32(v)}
	default:
		return term{name, v}
	}
}

func (g generator) number(depth int) term {
	switch choice := g.IntN(6); {
	case depth > 0 && choice < 2:
		a, b, op := g.number(depth-1), g.number(depth-1), pick(g, "+", "-", "*", "/", "%")
		return term{"(" + a.text + " " + op + " " + b.text + ")", naive(op, a.value, b.value)}
	case depth > 0 && choice == 2:
		a := g.number(depth - 1)
		return term{"-(" + a.text + ")", naive("-", int32(0), a.value)}
	case choice == 3:
		return g.property()
	}
	n := pick[int32](g, 0, 1, 2, -1, 7, 16777217, math.MaxInt32, math.MinInt32)
	return pick(g, term{fmt.Sprint(n), n}, term{fmt.Sprintf("%#x", uint32(n)), n}, term{fmt.Sprintf("%#oL", n), int64(n)},
		term{fmt.Sprintf("%df", n), float32(n)}, term{fmt.Sprintf("%de-1", n), float64(n) / 10})
}

func (g generator) anything(depth int) term {
	switch g.IntN(4) {
	case 0:
		s := g.text()
		return term{quoted(s), s}
	case 1:
		return g.number(depth)
	case 2:
		c := g.condition(depth - 1)
		if c.text[0] == 'p' && !strings.Contains(c.text, " ") {
			return g.property() // a lone name keeps its own type
		}
		return term{"(" + c.text + ")", c.value}
	}
	return g.property()
}

func (g generator) condition(depth int) term {
	p := g.property()
	if depth <= 0 {
		if _, ok := p.value.(bool); !ok {
			p.value = nil
		}
		return pick(g, p, term{"true", true}, term{"FALSE", false})
	}
	switch g.IntN(9) {
	case 0:
		a, b, c := g.condition(depth-1), g.condition(depth-1), g.condition(depth-1)
		return term{fmt.Sprintf("(%s) OR NOT (%s) and (%s)", a.text, b.text, c.text), or(a.value, and(not(b.value), c.value))}
	case 1:
		a, b, op := g.anything(depth-1), g.anything(depth-1), pick(g, "=", "<>")
		return term{a.text + op + b.text, naive(op, a.value, b.value)}
	case 2:
		a, low, high := g.number(depth), g.number(1), g.number(1)
		bounds := " BETWEEN " + low.text + " AND " + high.text
		return pick(g, term{a.text + bounds, and(naive(">=", a.value, low.value), naive("<=", a.value, high.value))},
			term{a.text + " NOT" + bounds, or(naive("<", a.value, low.value), naive(">", a.value, high.value))})
	case 3:
		a, b := g.text(), g.text()
		return g.maybeNot(p, fmt.Sprintf("IN (%s, %s)", quoted(a), quoted(b)), or(naive("=", p.value, a), naive("=", p.value, b)))
	case 4, 5:
		if s := g.text(); g.IntN(3) > 0 {
			p = term{quoted(s), s}
		}
		like := g.word("a", "é", "%", "%", "_", "!%", "!!")
		var result any
		if p.value != nil {
			s, ok := p.value.(string)
			result = ok && regexp.MustCompile("^"+likeToRegexp.Replace(like)+"$").MatchString(s)
		}
		return g.maybeNot(p, "LIKE "+quoted(like)+" ESCAPE '!'", result)
	case 6:
		return pick(g, term{p.text + " IS NULL", p.value == nil}, term{p.text + " IS NOT NULL", p.value != nil})
	}
	a, b, op := g.number(depth), g.number(depth), pick(g, "=", "<>", "<", "<=", ">", ">=")
	return term{a.text + op + b.text, naive(op, a.value, b.value)}
}

var likeToRegexp = strings.NewReplacer("!%", "%", "!!", "!", "%", ".*", "_", ".")

func (g generator) maybeNot(subject term, predicate string, result any) term {
	return pick(g, term{subject.text + " " + predicate, result}, term{subject.text + " NOT " + predicate, not(result)})
}

func not(a any) any {
	if a == nil {
		return nil
	}
	return a == false
}

func and(a, b any) any {
	switch {
	case a == false || b == false:
		return false
	case a == nil || b == nil:
		return nil
	}
	return true
}

func or(a, b any) any { return not(and(not(a), not(b))) }

func rank(v any) int {
	return map[string]int{"int32": 1, "int64": 2, "float32": 3, "float64": 4}[fmt.Sprintf("%T", v)]
}

func naive(op string, a, b any) any {
	switch {
	case a == nil || b == nil:
		return nil
	case rank(a) > 0 && rank(b) > 0:
		return []func(string, any, any) any{
			naiveAs[int32], naiveAs[int64], naiveAs[float32], naiveAs[float64],
		}[max(rank(a), rank(b))-1](op, a, b)
	case strings.ContainsAny(op, "+-*/%"):
		return []byte("not a number")
	}
	_, isBytes := a.([]byte)
	return !isBytes && reflect.TypeOf(a) == reflect.TypeOf(b) && (op == "=" && a == b || op == "<>" && a != b)
}

func naiveAs[T int32 | int64 | float32 | float64](op string, x, y any) any {
	as := func(v any) T { return reflect.ValueOf(v).Convert(reflect.TypeFor[T]()).Interface().(T) }
	a, b := as(x), as(y)
	switch {
	case (op == "/" || op == "%") && b == 0:
		return nil
	case op == "/":
		return a / b
	case op == "%" && rank(a) <= 2:
		return a - a/b*b
	case op == "%":
		return T(math.Mod(float64(a), float64(b)))
	}
	return map[string]any{
		"+": a + b, "-": a - b, "*": a * b, "=": a == b, "<>": a != b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b,
	}[op]
}

func TestAgainstReference(t *testing.T) {
	names := map[any]string{true: "true", false: "false", nil: "unknown"}
	seen := map[any]int{}
	const runs = 10_000
	for seed := range uint64(runs) {
		g := generator{rand.New(rand.NewPCG(seed, 0)), map[string]any{}}
		for i := range g.IntN(24) {
			g.properties[fmt.Sprint("p", i)] = pick[any](g, nil, true, false, int8(-1), int16(7), int32(math.MaxInt32),
				int64(2), int64(math.MinInt64), float32(0.1), 0.7, math.NaN(), math.Inf(1), g.text(), g.text(), []byte("a"))
		}
		c := g.condition(1 + g.IntN(4))
		if got := outcome(t, c.text, &Message{Properties: encode(t, g.properties)}); got != names[c.value] {
			t.Fatalf("seed %d: %s is %s, want %s, with %#v", seed, c.text, got, names[c.value], g.properties)
		}
		seen[c.value]++
	}
	for value, name := range names {
		if seen[value] < runs/10 {
			t.Errorf("only %d selectors were %s", seen[value], name)
		}
	}
}
