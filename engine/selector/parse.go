package selector

import (
	"fmt"
	"slices"
	"unicode/utf8"
)

// class is what can be told of an expression's type without a message.
type class uint8

const (
	classAny class = iota
	classBoolean
	classNumber
	classString
)

var classNames = [...]string{classBoolean: "a boolean", classNumber: "a number", classString: "a string"}

var relations = map[string]relation{
	"=": equal, "<>": notEqual, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// parser descends the grammar, a method per precedence. After its first error
// it sees only the end of the text, so every method returns without checking.
type parser struct {
	text   string
	names  *nameTable
	coerce bool
	token  token
	next   int // the offset after token
	depth  int
	err    error
}

// phrase is an expression and the offset at which it starts.
type phrase struct {
	*node
	offset int
}

func parse(text string, names *nameTable, coerce bool) (*node, error) {
	if offset := invalidUTF8(text); offset >= 0 {
		return nil, errorAt(text, offset, "the text is not UTF-8")
	}
	p := parser{text: text, names: names, coerce: coerce}
	p.advance()
	root := p.or()
	if p.token.kind != tokenEnd {
		p.expected("AND, OR or the end")
	}
	return p.require(root, classBoolean, "a selector"), p.err
}

func (p *parser) advance() {
	if p.err == nil {
		p.token, p.next, p.err = scan(p.text, p.next)
	}
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.token, p.err = token{}, errorAt(p.text, offset, format, args...)
	}
}

func (p *parser) expected(what string) {
	found := "the end"
	if p.token.kind != tokenEnd {
		found = fmt.Sprintf("%.40q", p.text[p.token.offset:p.next])
	}
	p.fail(p.token.offset, "expected %s, found %s", what, found)
}

func (p *parser) at(fixed ...string) bool {
	return p.token.kind == tokenFixed && slices.Contains(fixed, p.token.text)
}

func (p *parser) accept(fixed string) bool {
	found := p.at(fixed)
	if found {
		p.advance()
	}
	return found
}

func (p *parser) expect(fixed string) {
	if !p.accept(fixed) {
		p.expected(fixed)
	}
}

// require refuses an expression that can never be of the class that user needs.
func (p *parser) require(e phrase, want class, user string) *node {
	if e.class != want && e.class != classAny {
		p.fail(e.offset, "%s needs %s, but this is %s", user, classNames[want], classNames[e.class])
	}
	return e.node
}

func (p *parser) nested(offset int, inner func() phrase) phrase {
	if p.depth++; p.depth > MaxNesting {
		p.fail(offset, "nesting is over the limit of %d levels", MaxNesting)
	}
	e := inner()
	p.depth--
	return e
}

func (p *parser) or() phrase  { return p.logical("OR", opOr, p.and) }
func (p *parser) and() phrase { return p.logical("AND", opAnd, p.not) }

func (p *parser) logical(keyword string, op operation, operand func() phrase) phrase {
	first := operand()
	if !p.at(keyword) {
		return first
	}
	operands := []*node{p.require(first, classBoolean, keyword)}
	for p.accept(keyword) {
		operands = append(operands, p.require(operand(), classBoolean, keyword))
	}
	return phrase{junction(op, operands...), first.offset}
}

func junction(op operation, operands ...*node) *node {
	return &node{op: op, class: classBoolean, operands: operands}
}

func comparison(r relation, left, right *node) *node {
	return &node{op: opCompare, class: classBoolean, relation: r, left: left, right: right}
}

func negatedIf(negated bool, n *node) *node {
	if negated {
		return &node{op: opNot, class: classBoolean, left: n}
	}
	return n
}

func constant(v value, c class) *node { return &node{op: opConstant, class: c, constant: v} }

func (p *parser) not() phrase {
	offset := p.token.offset
	if !p.accept("NOT") {
		return p.predicate()
	}
	return phrase{negatedIf(true, p.require(p.nested(offset, p.not), classBoolean, "NOT")), offset}
}

func (p *parser) predicate() phrase {
	left := p.sum()
	return phrase{p.predicateOf(left), left.offset}
}

func (p *parser) predicateOf(left phrase) *node {
	symbol := p.token.text
	if r, ok := relations[symbol]; ok && p.accept(symbol) {
		if r.isEquality() {
			return comparison(r, left.node, p.sum().node)
		}
		return comparison(r, p.require(left, classNumber, symbol), p.require(p.sum(), classNumber, symbol))
	}
	if p.accept("IS") {
		negated := p.accept("NOT")
		p.expect("NULL")
		return negatedIf(negated, &node{op: opIsNull, class: classBoolean, left: left.node})
	}
	switch negated := p.accept("NOT"); {
	case p.accept("BETWEEN"):
		return p.between(p.require(left, classNumber, "BETWEEN"), negated)
	case p.accept("IN"):
		return negatedIf(negated, p.in(p.require(left, classString, "IN")))
	case p.accept("LIKE"):
		return negatedIf(negated, p.like(p.require(left, classString, "LIKE")))
	case negated:
		p.expected("BETWEEN, IN or LIKE")
	}
	return left.node
}

// between does not negate for NOT BETWEEN: of a string or NaN, both are false.
func (p *parser) between(n *node, negated bool) *node {
	low := p.require(p.sum(), classNumber, "BETWEEN")
	p.expect("AND")
	high := p.require(p.sum(), classNumber, "BETWEEN")
	if negated {
		return junction(opOr, comparison(less, n, low), comparison(greater, n, high))
	}
	return junction(opAnd, comparison(greater|equal, n, low), comparison(less|equal, n, high))
}

func (p *parser) in(n *node) *node {
	set := map[string]struct{}{}
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		set[p.stringLiteral().text] = struct{}{}
	}
	p.expect(")")
	return &node{op: opIn, class: classBoolean, left: n, set: set}
}

func (p *parser) like(n *node) *node {
	literal, escape := p.stringLiteral(), noEscape
	if p.accept("ESCAPE") {
		t := p.stringLiteral()
		if utf8.RuneCountInString(t.text) != 1 {
			p.fail(t.offset, "ESCAPE needs exactly one character")
		}
		escape, _ = utf8.DecodeRuneInString(t.text)
	}
	compiled, err := compilePattern(literal.text, escape)
	if err != nil {
		p.fail(literal.offset, "%v", err)
	}
	return &node{op: opLike, class: classBoolean, left: n, pattern: compiled}
}

func (p *parser) stringLiteral() token {
	t := p.token
	if t.kind != tokenString {
		p.expected("a string")
	}
	p.advance()
	return t
}

func (p *parser) sum() phrase     { return p.arithmetic(p.product, "+", "-") }
func (p *parser) product() phrase { return p.arithmetic(p.signed, "*", "/", "%") }

func (p *parser) arithmetic(operand func() phrase, symbols ...string) phrase {
	first := operand()
	if !p.at(symbols...) {
		return first
	}
	n := &node{op: opArithmetic, class: classNumber, operands: []*node{p.require(first, classNumber, p.token.text)}}
	for p.at(symbols...) {
		symbol := p.token.text
		p.advance()
		n.operators = append(n.operators, symbol[0])
		n.operands = append(n.operands, p.require(operand(), classNumber, symbol))
	}
	return phrase{n, first.offset}
}

func (p *parser) signed() phrase {
	t := p.token
	if !p.at("+", "-") {
		return phrase{p.primary(), t.offset}
	}
	p.advance()
	if p.token.kind == tokenNumber {
		return phrase{p.number(t.text == "-"), t.offset}
	}
	// Multiplying by an int keeps the operand's type, as a sign does.
	factor := intValue(1)
	if t.text == "-" {
		factor = intValue(-1)
	}
	operands := []*node{p.require(p.nested(t.offset, p.signed), classNumber, t.text), constant(factor, classNumber)}
	return phrase{&node{op: opArithmetic, class: classNumber, operands: operands, operators: []byte{'*'}}, t.offset}
}

func (p *parser) primary() *node {
	switch t := p.token; {
	case t.kind == tokenNumber:
		return p.number(false)
	case t.kind == tokenString:
		return constant(stringValue(p.stringLiteral().text), classString)
	case t.kind == tokenName:
		return p.name()
	case p.accept("TRUE"), p.accept("FALSE"):
		return constant(boolValue(t.text == "TRUE"), classBoolean)
	case p.accept("("):
		e := p.nested(t.offset, p.or)
		p.expect(")")
		return e.node
	case p.at("NULL"):
		p.fail(t.offset, "NULL is not a value; write IS NULL or IS NOT NULL")
	default:
		p.expected("a name, a literal or (")
	}
	return &node{}
}

func (p *parser) number(negative bool) *node {
	v, err := parseNumber(p.token.text, negative)
	if err != nil {
		p.fail(p.token.offset, "%.40q %v", p.token.text, err)
	}
	p.advance()
	return constant(v, classNumber)
}

func (p *parser) name() *node {
	t := p.token
	p.advance()
	// ActiveMQ's keywords are ordinary names here, unless they have an argument.
	switch {
	case p.token.kind == tokenString && (isWord(t.text, "XPATH") || isWord(t.text, "XQUERY")),
		p.at("(") && isWord(t.text, "REGEX"),
		t.text == "JMSDestination", t.text == "JMSReplyTo":
		p.fail(t.offset, "%s is an ActiveMQ extension that is not supported", t.text)
	case p.at("("):
		p.fail(t.offset, "functions such as %.40q are not supported", t.text)
	}
	if h, ok := headers[t.text]; ok {
		if p.coerce && h.class == classString {
			h.class = classAny
		}
		return &node{op: opHeader, class: h.class, header: h.header}
	}
	return &node{op: opProperty, slot: p.names.add(t.text)}
}
