package expression

import (
	"cmp"
	"slices"
	"strings"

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

const (
	wholeRecord = "$env"
	// ownPrefix begins the names of the functions that rewritten trees call. No expression can spell it.
	ownPrefix = "gale "
)

// call returns a node that calls f. Functions of one name must be alike.
func (e *Expression) call(name string, f function, args ...ast.Node) ast.Node {
	e.define(ownPrefix+name, f)
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: ownPrefix + name}, Arguments: args}
}

// bindNames replaces each mention of a field with a call that loads it, and refuses names that mean nothing.
func (e *Expression) bindNames(root *ast.Node) (err error) {
	variables, callees := map[string]bool{}, map[ast.Node]bool{}
	walk(root, func(node ast.Node) ast.Node {
		switch n := node.(type) {
		case *ast.VariableDeclaratorNode:
			variables[n.Name] = true
			if slices.Contains(e.fields, n.Name) {
				err = cmp.Or(err, errorAt(n, "the variable %.80q has the name of a field", n.Name))
			}
		case *ast.CallNode:
			if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
				callees[callee], err = true, cmp.Or(err, e.bindFunction(callee, len(n.Arguments)))
			}
		case *ast.MemberNode:
			if name, ok := e.spelledField(n); ok {
				return &ast.IdentifierNode{Value: name}
			}
		}
		return node
	})
	e.onlyField = -1
	if name, ok := (*root).(*ast.IdentifierNode); ok {
		e.onlyField = slices.Index(e.fields, name.Value)
	}
	walk(root, func(node ast.Node) ast.Node {
		name, ok := node.(*ast.IdentifierNode)
		if !ok || callees[node] || variables[name.Value] || strings.HasPrefix(name.Value, ownPrefix) && name.Location().To == 0 {
			return node
		}
		if field := slices.Index(e.fields, name.Value); field >= 0 {
			return e.call("field "+name.Value, func(...any) (any, error) { return e.load(field), nil })
		}
		if name.Value == wholeRecord {
			return e.call(wholeRecord, e.loadAll)
		}
		err = cmp.Or(err, errorAt(name, "unknown field %.80q%s; the input has %q", name.Value, e.hint(name.Value), e.fields))
		return node
	})
	return err
}

func (e *Expression) bindFunction(callee *ast.IdentifierNode, args int) error {
	switch {
	case callee.Value != "div":
		return errorAt(callee, "unknown function %.80q", callee.Value)
	case args != 2:
		return errorAt(callee, "div takes two integers")
	}
	e.define("div", func(args ...any) (any, error) { return quotient(args[0], args[1]) })
	return nil
}

// spelledField returns the field that $env["a b"] names, or a.b if there is a field with that dotted name.
func (e *Expression) spelledField(n *ast.MemberNode) (string, bool) {
	path, ok := dottedPath(n)
	if owner, direct := n.Node.(*ast.IdentifierNode); ok && direct && owner.Value == wholeRecord {
		return path[len(wholeRecord+"."):], true
	}
	return path, ok && slices.Contains(e.fields, path)
}

func dottedPath(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value, true
	case *ast.MemberNode:
		if key, ok := n.Property.(*ast.StringNode); ok && !n.Method {
			path, ok := dottedPath(n.Node)
			return path + "." + key.Value, ok
		}
	}
	return "", false
}

// hint says what may have been meant by a name that is no field.
func (e *Expression) hint(name string) string {
	if name == "null" {
		return " (write nil)"
	}
	for _, field := range e.fields {
		if strings.HasPrefix(field, name+"-") {
			return ` (write $env["a-b"] for a name with a hyphen)`
		}
	}
	return ""
}

func (e *Expression) loadAll(...any) (any, error) {
	all := make(map[string]any, len(e.fields))
	for i, name := range e.fields {
		all[name] = e.load(i)
	}
	return all, e.meter.spend(len(all))
}
