package expression

import (
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"

	"github.com/galestream/gale/components/internal/pattern"
	"github.com/galestream/gale/topology/value"
)

func (e *Expression) unary(n *ast.UnaryNode, in *scope) code {
	at, operand := n.Location(), e.compile(n.Node, in)
	switch n.Operator {
	case "+":
		return operand
	case "-":
		if literal, ok := literalOf(n.Node); ok {
			if negative, err := negate(literal); err == nil {
				return constant(negative)
			}
		}
		return e.call(at, func(args ...any) (any, error) { return negate(args[0]) }, operand)
	}
	return func() *Value { return ofBool(!e.truth(at, operand())) }
}

func (e *Expression) binary(n *ast.BinaryNode, in *scope) code {
	at, left := n.Location(), e.compile(n.Left, in)
	if n.Operator == "in" {
		return e.membership(at, left, n.Right, in)
	}
	right := e.compile(n.Right, in)
	switch n.Operator {
	case "&&", "and", "||", "or":
		decides := n.Operator == "||" || n.Operator == "or"
		return func() *Value {
			if v := left(); e.truth(at, v) == decides {
				return v
			}
			return right()
		}
	case "??":
		return func() *Value {
			if v := left(); !isMissing(v) {
				return v
			}
			return right()
		}
	case "..":
		return e.call(at, e.makeRange, left, right)
	case "**", "^":
		return e.call(at, e.metered(func(args ...any) (any, error) { return raise(args[0], args[1]) }), left, right)
	case "matches", "contains", "startsWith", "endsWith":
		return e.textTest(n, left, right)
	}
	if o := calculations[n.Operator]; o != nil {
		return e.calculation(at, o, left, right)
	}
	return e.comparison(n, left, right)
}

func (e *Expression) charge(at file.Location, v *Value) {
	if !v.isFree() {
		e.must(at, e.meter.chargeValue(v))
	}
}

// operands evaluates two, and charges for them.
func (e *Expression) operands(at file.Location, left, right code) (a, b *Value) {
	a, b = left(), right()
	e.charge(at, a)
	e.charge(at, b)
	return a, b
}

func (e *Expression) calculation(at file.Location, o *arithmetic, left, right code) code {
	out := new(Value)
	return func() *Value {
		a, b := e.operands(at, left, right)
		if result, ok := o.unboxed(a.scalar, b.scalar); ok {
			return out.set(result)
		}
		x, xOK := a.text()
		y, yOK := b.text()
		if o == add && xOK && yOK {
			return e.putText(out, x+y)
		}
		result, err := o.apply(a.Any(), b.Any())
		e.must(at, err)
		return e.put(out, result)
	}
}

func (e *Expression) comparison(n *ast.BinaryNode, left, right code) code {
	at, holds, equality, checked := n.Location(), relations[n.Operator], isEquality(n.Operator), e.checked[n]
	whenEqual := holds(0)
	return func() *Value {
		a, b := e.operands(at, left, right)
		if order, ok := value.Compare(a.scalar, b.scalar); ok {
			return ofBool(holds(order))
		}
		if equality && (a.isNil() || b.isNil()) {
			return ofBool((a.isNil() == b.isNil()) == whenEqual)
		}
		x, y := a.Any(), b.Any()
		if checked {
			e.must(at, e.checkKinds(x, y, equality))
		}
		if equality {
			return ofBool(equal(x, y) == whenEqual)
		}
		order, err := compare(x, y)
		e.must(at, err)
		return ofBool(holds(order))
	}
}

// membership is the operator in. It makes no list for a range, and one of literals only once.
func (e *Expression) membership(at file.Location, left code, right ast.Node, in *scope) code {
	if n, ok := right.(*ast.BinaryNode); ok && n.Operator == ".." {
		return e.between(at, left, e.compile(n.Left, in), e.compile(n.Right, in))
	}
	list, ok := literalList(right)
	if !ok {
		return e.call(at, e.contains, left, e.compile(right, in))
	}
	var cost meter
	_ = cost.charge(list, 0) // no expression is long enough to fail
	items := make([]*Value, len(list))
	for i, item := range list {
		items[i] = valueOf(item)
	}
	return func() *Value {
		wanted := left()
		found, ok := search(items, wanted)
		if !ok {
			return e.answer(at)(e.contains(wanted.Any(), list))
		}
		e.charge(at, wanted)
		e.must(at, e.meter.spend(cost.steps))
		return ofBool(found)
	}
}

// answer returns a function that takes what a test has returned.
func (e *Expression) answer(at file.Location) func(any, error) *Value {
	return func(holds any, err error) *Value {
		e.must(at, err)
		return ofBool(holds == true)
	}
}

// search gives up at an item of another kind.
func search(items []*Value, wanted *Value) (found, ok bool) {
	for i := range items {
		if order, ok := value.Compare(wanted.scalar, items[i].scalar); !ok || order == 0 {
			return ok, ok
		}
	}
	return false, true
}

func literalList(node ast.Node) ([]any, bool) {
	list, ok := node.(*ast.ArrayNode)
	if !ok {
		return nil, false
	}
	items := make([]any, len(list.Nodes))
	for i, item := range list.Nodes {
		items[i], ok = literalOf(item)
		if !ok {
			return nil, false
		}
	}
	return items, true
}

func (e *Expression) between(at file.Location, wanted, from, to code) code {
	return func() *Value {
		x, low, high := wanted(), from(), to()
		n, nOK := smallInteger(x.scalar)
		least, leastOK := smallInteger(low.scalar)
		most, mostOK := smallInteger(high.scalar)
		if nOK && leastOK && mostOK {
			return ofBool(least <= n && n <= most)
		}
		return e.answer(at)(e.inRange(x.Any(), low.Any(), high.Any()))
	}
}

var textTests = map[string]func(text, part string) bool{
	"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix,
}

// textTest is an operator on text or bytes, which is false if either operand is nil.
func (e *Expression) textTest(n *ast.BinaryNode, left, right code) code {
	at, test := n.Location(), textTests[n.Operator]
	switch right, literal := n.Right.(*ast.StringNode); {
	case test != nil:
	case literal:
		compiled, err := pattern.Compile(right.Value)
		e.must(at, err)
		test = func(text, _ string) bool { return compiled.Match(bytesOf(text)) }
	default:
		test = func(text, expression string) bool {
			matches, err := regexp.MatchString(expression, text)
			e.must(at, err)
			return matches
		}
	}
	left, right = e.asText(n.Left, left), e.asText(n.Right, right)
	return func() *Value {
		a, b := left(), right()
		text, aOK := a.text()
		part, bOK := b.text()
		switch {
		case aOK && bOK:
			return ofBool(test(text, part))
		case isMissing(a) || isMissing(b):
		case aOK:
			e.mismatch(at, "text", b)
		default:
			e.mismatch(at, "text", a)
		}
		return ofBool(false)
	}
}

// asText charges for an operand that is not a literal, and lets bytes stand for text.
func (e *Expression) asText(node ast.Node, operand code) code {
	if isLiteralText(node) {
		return operand
	}
	at, out := node.Location(), new(Value)
	return func() *Value {
		v := operand()
		e.charge(at, v)
		if bytes, ok := v.boxed.([]byte); ok {
			return e.hold(out, value.OfText(bytes), v.boxed)
		}
		return v
	}
}

func isLiteralText(node ast.Node) bool {
	_, ok := node.(*ast.StringNode)
	return ok
}
