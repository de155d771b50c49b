package selector

type operation uint8

const (
	opConstant operation = iota
	opProperty
	opHeader
	opArithmetic
	// The rest are conditions.
	opAnd
	opOr
	opNot
	opCompare
	opIsNull
	opIn
	opLike
)

// node is an expression. A run of operators of one precedence is one node, so
// only nesting makes the tree deep.
type node struct {
	op       operation
	relation relation // opCompare
	header   header   // opHeader
	class    class
	slot     int   // opProperty
	constant value // opConstant
	// left is the operand of opNot, opIsNull, opIn and opLike too.
	left, right *node
	operands    []*node             // opAnd, opOr, opArithmetic
	operators   []byte              // opArithmetic: one before each operand but the first
	set         map[string]struct{} // opIn
	pattern     *pattern            // opLike
}

// evaluation is the state of one call to Matches, on that call's stack.
type evaluation struct {
	message *Message
	slots   []uint32
	coerce  bool
	idSize  uint8
	id      [maxIDSize]byte
}

func (e *evaluation) test(n *node) truth {
	switch n.op {
	case opAnd:
		result := yes
		for _, operand := range n.operands {
			if result = min(result, e.test(operand)); result == no {
				break
			}
		}
		return result
	case opOr:
		result := no
		for _, operand := range n.operands {
			if result = max(result, e.test(operand)); result == yes {
				break
			}
		}
		return result
	case opNot:
		return yes - e.test(n.left)
	case opCompare:
		var a, b value
		switch {
		case n.left.op == opProperty:
			a = e.property(n.left.slot)
		case n.left.isLeaf():
			a = e.leaf(n.left)
		default:
			a = scalarValue(e.scalar(n.left))
		}
		switch {
		case n.right.op == opConstant:
			b = n.right.constant
		case n.right.isLeaf():
			b = e.leaf(n.right)
		default:
			b = scalarValue(e.scalar(n.right))
		}
		if e.coerce {
			a, b = coerced(n.relation, a, b)
		}
		return compare(n.relation, a, b)
	case opIsNull:
		k, _ := e.scalar(n.left)
		return truthOf(k == kindNull)
	case opIn, opLike:
		return e.testString(n)
	}
	return e.testValue(n)
}

func (e *evaluation) testString(n *node) truth {
	switch v := e.leaf(n.left); {
	case v.kind == kindNull:
		return unknown
	case v.kind != kindString:
		return no
	case n.op == opLike:
		return truthOf(n.pattern.matches(v.text))
	default:
		_, found := n.set[v.text]
		return truthOf(found)
	}
}

func (e *evaluation) testValue(n *node) truth {
	v := e.leaf(n)
	if e.coerce {
		v = v.asBool()
	}
	if v.kind != kindBool {
		return unknown
	}
	return truthOf(v.bits != 0)
}

func (n *node) isLeaf() bool { return n.op < opArithmetic }

// leaf is the only source of strings.
func (e *evaluation) leaf(n *node) value {
	switch n.op {
	case opProperty:
		return e.property(n.slot)
	case opHeader:
		return e.header(n.header)
	}
	return n.constant
}

// scalar evaluates any node, but returns no text: a recursive function that
// returned a pointer into the evaluation would move it to the heap.
func (e *evaluation) scalar(n *node) (kind, int64) {
	var v value
	switch {
	case n.isLeaf():
		if v = e.leaf(n); e.coerce {
			v = v.asNumber()
		}
	case n.op == opArithmetic:
		v = scalarValue(e.scalar(n.operands[0]))
		for i, operator := range n.operators {
			v = calculate(operator, v, scalarValue(e.scalar(n.operands[i+1])))
		}
	default:
		if t := e.test(n); t != unknown {
			v = boolValue(t == yes)
		}
	}
	return v.kind, v.bits
}

func scalarValue(k kind, bits int64) value { return value{kind: k, bits: bits} }
