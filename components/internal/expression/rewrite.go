package expression

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/vm/runtime"
)

// rewrite puts exact operators and functions in place of the library's, and meters whatever can be costly.
// It may come to a shared node twice, which at worst meters it twice.
func (e *Expression) rewrite(root *ast.Node) {
	ranges, checked := map[ast.Node][]ast.Node{}, map[ast.Node]bool{}
	for _, n := range e.comparisons(root) {
		checked[n] = n.Operator != "in"
	}
	walk(root, func(node ast.Node) ast.Node {
		switch n := node.(type) {
		case *ast.UnaryNode:
			if n.Operator == "-" {
				return e.call("negate", func(args ...any) (any, error) { return negate(args[0]) }, n.Node)
			}
			if n.Operator == "+" {
				return n.Node
			}
		case *ast.BinaryNode:
			if ends := ranges[n.Right]; n.Operator == "in" && ends != nil {
				return e.call("in range", e.inRange, n.Left, ends[0], ends[1])
			}
			if checked[n] {
				return e.comparison(n)
			}
			replacement := e.binary(n)
			if n.Operator == ".." {
				ranges[replacement] = []ast.Node{n.Left, n.Right}
			}
			return replacement
		case *ast.PredicateNode:
			steps := size(n.Node)
			return &ast.PredicateNode{Node: e.call("step", e.step, n.Node, &ast.IntegerNode{Value: steps})}
		case *ast.BuiltinNode:
			return e.builtin(n)
		case *ast.MemberNode:
			if !isLiteralText(n.Property) {
				return e.call("index", e.index, e.unlessNil(n.Node, n.Optional), n.Property)
			}
		case *ast.SliceNode:
			from, to := cmp.Or[ast.Node](n.From, &ast.IntegerNode{}), cmp.Or[ast.Node](n.To, &ast.IntegerNode{Value: math.MaxInt})
			return e.call("slice", e.slice, e.unlessNil(n.Node, n.Optional), from, to)
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.MemberNode); ok {
				return e.method(callee, n.Arguments)
			}
		}
		return node
	})
}

func (e *Expression) binary(n *ast.BinaryNode) ast.Node {
	switch n.Operator {
	case "..":
		return e.call("..", e.makeRange, n.Left, n.Right)
	case "in":
		return e.call("in", e.contains, n.Left, constantList(n.Right))
	case "matches", "contains", "startsWith", "endsWith":
		return &ast.BinaryNode{Operator: n.Operator, Left: e.asText(n.Left), Right: e.asText(n.Right)}
	}
	operator, ok := operators[n.Operator]
	if !ok {
		return n
	}
	return e.call(n.Operator, func(args ...any) (any, error) {
		if err := e.meter.chargeAll(args); err != nil {
			return nil, err
		}
		return operator(args[0], args[1])
	}, n.Left, n.Right)
}

// constantList builds a list of literals once, not for each record.
func constantList(node ast.Node) ast.Node {
	list, ok := node.(*ast.ArrayNode)
	if !ok {
		return node
	}
	items := make([]any, len(list.Nodes))
	for i, item := range list.Nodes {
		items[i], ok = literalOf(item)
		if !ok {
			return node
		}
	}
	return &ast.ConstantNode{Value: items}
}

// unlessNil passes on the operand of x?.[i] and the like. If that is nil it ends the whole chain, which the library does
// only for a member. So the operand goes into a list, and is taken from it again.
func (e *Expression) unlessNil(operand ast.Node, optional bool) ast.Node {
	if !optional {
		return operand
	}
	list := e.call("list unless nil", func(args ...any) (any, error) {
		if runtime.IsNil(args[0]) {
			return nil, nil
		}
		return []any{args[0]}, nil
	}, operand)
	return &ast.MemberNode{Node: list, Property: &ast.IntegerNode{}, Optional: true}
}

func (e *Expression) method(callee *ast.MemberNode, args []ast.Node) ast.Node {
	name := callee.Property.(*ast.StringNode).Value
	if name == "Format" && len(args) == 1 {
		if isLiteralText(args[0]) {
			return e.call("constant format", e.metered(formatTime), e.unlessNil(callee.Node, callee.Optional), args[0])
		}
		return e.call("format", e.format, e.unlessNil(callee.Node, callee.Optional), args[0])
	}
	if part := timeParts[name]; part != nil && len(args) == 0 {
		return e.call("part "+name, partOfTime(name, part), e.unlessNil(callee.Node, callee.Optional))
	}
	if operator := timeOperators[name]; operator != nil && len(args) == 1 {
		return e.call("method "+name, ofTimes(operator), e.unlessNil(callee.Node, callee.Optional), args[0])
	}
	checked := &ast.MemberNode{Node: e.call("."+name, receiver(name), callee.Node), Property: callee.Property, Optional: callee.Optional, Method: true}
	checked.SetLocation(callee.Location())
	checked.Node.SetLocation(callee.Location())
	return &ast.CallNode{Callee: checked, Arguments: e.charged(args, true)}
}

func (e *Expression) builtin(n *ast.BuiltinNode) ast.Node {
	args := n.Arguments
	switch n.Name {
	case "len":
		return &ast.BuiltinNode{Name: n.Name, Arguments: []ast.Node{e.call("measured", e.measured, args...)}}
	case "type": // this and the next three cost the same for any list
		return e.call(n.Name, typeOf, args...)
	case "get":
		return e.call(n.Name, e.get, args...)
	case "first":
		return e.call(n.Name, e.end(n.Name, 0), args...)
	case "last":
		return e.call(n.Name, e.end(n.Name, -1), args...)
	case "date":
		return e.dateCall(args)
	case "duration", "timezone":
		if literal, ok := args[0].(*ast.StringNode); ok {
			constant, _ := functions[n.Name](literal.Value) // checkConstants has refused a wrong one
			return &ast.ConstantNode{Value: constant}
		}
	}
	if slices.ContainsFunc(args, isPredicate) {
		return e.loop(n)
	}
	if f, ok := functions[n.Name]; ok {
		return e.call(n.Name, e.metered(f), args...)
	}
	return &ast.BuiltinNode{Name: n.Name, Arguments: e.charged(args, false)}
}

// loop takes a function whose arguments are a list, a predicate and perhaps more. One that adds or compares what the
// predicate gives becomes a call of our own on the result of map.
func (e *Expression) loop(n *ast.BuiltinNode) ast.Node {
	items, predicate, rest := e.call("items", e.items, n.Arguments[0]), n.Arguments[1], n.Arguments[2:]
	items.SetLocation(n.Location())
	f, own := functions[n.Name]
	if !own {
		return &ast.BuiltinNode{Name: n.Name, Arguments: append([]ast.Node{items, predicate}, rest...)}
	}
	if n.Name != "sum" {
		predicate = &ast.PredicateNode{Node: &ast.ArrayNode{Nodes: []ast.Node{predicate.(*ast.PredicateNode).Node, &ast.PointerNode{}}}}
	}
	mapped := &ast.BuiltinNode{Name: "map", Arguments: []ast.Node{items, predicate}}
	mapped.SetLocation(n.Location())
	return e.call(n.Name, e.metered(f), append([]ast.Node{mapped}, rest...)...)
}

// dateCall makes the parser once if the layout and the zone are constant.
func (e *Expression) dateCall(args []ast.Node) ast.Node {
	var settings [2]string
	for i, arg := range args[1:] {
		literal, ok := arg.(*ast.StringNode)
		if !ok || i >= len(settings) {
			return e.call("date", e.date, args...)
		}
		settings[i] = literal.Value
	}
	format := dateFormat(settings[0], settings[1])
	parser, _ := format.parser() // checkConstants has refused a wrong one
	parse := func(args ...any) (any, error) { return e.parseTime(args[0], format, parser) }
	return e.call(fmt.Sprintf("date %q", settings), parse, args[0])
}

func isPredicate(node ast.Node) bool {
	_, ok := node.(*ast.PredicateNode)
	return ok
}

func isLiteralText(node ast.Node) bool {
	_, ok := node.(*ast.StringNode)
	return ok
}

// charged prepares the arguments of a method or of one of the library's functions. Each costs its size, and a number
// is made plain. Methods take durations as they are.
func (e *Expression) charged(args []ast.Node, ofMethod bool) []ast.Node {
	weigh := func(args ...any) (any, error) {
		if _, ok := args[0].(time.Duration); ok && ofMethod {
			return args[0], nil
		}
		return plain(args[0]), e.meter.charge(args[0], 0)
	}
	charged := make([]ast.Node, len(args))
	for i, arg := range args {
		charged[i] = e.call(fmt.Sprint("weigh ", ofMethod), weigh, arg)
		charged[i].SetLocation(arg.Location())
	}
	return charged
}

// asText charges for an operand, and lets bytes stand for text. A literal is left alone, so that a pattern is compiled
// once.
func (e *Expression) asText(operand ast.Node) ast.Node {
	if isLiteralText(operand) {
		return operand
	}
	text := e.call("text", func(args ...any) (any, error) { return bytesAsText(args[0]), e.meter.chargeAll(args) }, operand)
	text.SetLocation(operand.Location())
	return text
}

// ownPrefix begins the names of the functions that rewritten trees call. No expression can spell it.
const ownPrefix = "gale "

// call returns a node that calls f. Functions of one name must be alike.
func (e *Expression) call(name string, f function, args ...ast.Node) ast.Node {
	if bound, ok := e.bound(f, args); ok {
		name, f, args = fmt.Sprint(name, " ", len(e.config.Functions)), bound, nil
	}
	e.define(ownPrefix+name, f)
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: ownPrefix + name}, Arguments: args}
}

// bound returns f as a function of no arguments, if each of these is a literal or a field. That spares the library's
// machine an allocation, and a call for each field.
func (e *Expression) bound(f function, args []ast.Node) (function, bool) {
	type slot struct{ arg, field int }
	var slots []slot
	operands := make([]any, len(args))
	for i, arg := range args {
		if field, ok := e.loads[arg]; ok {
			slots = append(slots, slot{i, field})
			continue
		}
		constant, ok := literalOf(arg)
		if !ok {
			return nil, false
		}
		operands[i] = constant
	}
	return func(...any) (any, error) {
		for _, s := range slots {
			operands[s.arg] = e.load(s.field)
		}
		result, err := f(operands...)
		for _, s := range slots {
			operands[s.arg] = nil
		}
		return result, err
	}, len(args) > 0
}

func literalOf(node ast.Node) (any, bool) {
	switch n := node.(type) {
	case *ast.StringNode:
		return n.Value, true
	case *ast.IntegerNode:
		return n.Value, true
	case *ast.BoolNode:
		return n.Value, true
	case *ast.ConstantNode:
		return n.Value, true
	}
	return nil, false
}
