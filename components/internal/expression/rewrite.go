package expression

import (
	"slices"

	"github.com/expr-lang/expr/ast"
)

// uncharged are the functions whose arguments are passed as they are: their cost does not grow with them, or one is a
// time zone, which the library must see as one.
var uncharged = []string{"first", "last", "get", "type", "now", "date"}

// rewrite puts exact operators and functions in place of the library's, and meters whatever can be costly.
// It may come to a shared node twice, which at worst meters it twice.
func (e *Expression) rewrite(root *ast.Node) {
	ranges := map[ast.Node][]ast.Node{}
	walk(root, func(node ast.Node) ast.Node {
		switch n := node.(type) {
		case *ast.UnaryNode:
			if n.Operator == "-" {
				return e.call("negate", func(args ...any) (any, error) { return negate(args[0]) }, n.Node)
			}
		case *ast.BinaryNode:
			if ends := ranges[n.Right]; n.Operator == "in" && ends != nil {
				return e.call("in range", inRange, n.Left, ends[0], ends[1])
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
		case *ast.CallNode:
			if _, method := n.Callee.(*ast.MemberNode); method {
				return &ast.CallNode{Callee: n.Callee, Arguments: e.charged(n.Arguments...)}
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
		switch literal := item.(type) {
		case *ast.StringNode:
			items[i] = literal.Value
		case *ast.IntegerNode:
			items[i] = literal.Value
		default:
			return node
		}
	}
	return &ast.ConstantNode{Value: items}
}

func (e *Expression) builtin(n *ast.BuiltinNode) ast.Node {
	args := n.Arguments
	mapped := func(predicate ast.Node) ast.Node {
		loop := &ast.BuiltinNode{Name: "map", Arguments: []ast.Node{args[0], predicate}}
		loop.SetLocation(n.Location())
		return loop
	}
	switch {
	case n.Name == "sum" && len(args) == 2:
		args = []ast.Node{mapped(args[1])}
	case n.Name == "sortBy":
		pair := &ast.ArrayNode{Nodes: []ast.Node{args[1].(*ast.PredicateNode).Node, &ast.PointerNode{}}}
		args = append([]ast.Node{mapped(&ast.PredicateNode{Node: pair})}, args[2:]...)
	case n.Name == "date" && len(args) == 1:
		return e.call("date", toTime, args...)
	case n.Name == "len":
		return &ast.BuiltinNode{Name: n.Name, Arguments: []ast.Node{e.call("measured", e.measured, args...)}}
	case slices.Contains(uncharged, n.Name) || slices.ContainsFunc(args, isPredicate):
		return n
	}
	if f, ok := functions[n.Name]; ok {
		return e.call(n.Name, f, e.charged(args...)...)
	}
	return &ast.BuiltinNode{Name: n.Name, Arguments: e.charged(args...)}
}

func isPredicate(node ast.Node) bool {
	_, ok := node.(*ast.PredicateNode)
	return ok
}

// charged makes each argument cost its size.
func (e *Expression) charged(args ...ast.Node) []ast.Node {
	charged := make([]ast.Node, len(args))
	for i, arg := range args {
		charged[i] = e.call("weigh", func(args ...any) (any, error) { return args[0], e.meter.chargeAll(args) }, arg)
		charged[i].SetLocation(arg.Location())
	}
	return charged
}

// asText charges for an operand, and lets bytes stand for text. A literal is left alone, so that a pattern is compiled
// once.
func (e *Expression) asText(operand ast.Node) ast.Node {
	if _, ok := operand.(*ast.StringNode); ok {
		return operand
	}
	text := e.call("text", func(args ...any) (any, error) { return bytesAsText(args[0]), e.meter.chargeAll(args) }, operand)
	text.SetLocation(operand.Location())
	return text
}
