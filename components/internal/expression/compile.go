package expression

import (
	"fmt"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"

	"github.com/galestream/gale/topology/value"
)

// code evaluates one node of a syntax tree. Like the library's functions, it panics if it fails, and Eval recovers.
type code func() *Value

// scope has the names that a node can use.
type scope struct {
	// name is the variable in the slot. The outer scopes have the others.
	name  string
	slot  *Value
	outer *scope
}

// compile takes a tree whose names are bound, and whose types have been checked.
func (e *Expression) compile(node ast.Node, in *scope) code {
	if literal, ok := literalOf(node); ok {
		return constant(literal)
	}
	if field, ok := e.loads[node]; ok {
		return e.field(field, in)
	}
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(nil)
	case *ast.FloatNode:
		return constant(n.Value)
	case *ast.BytesNode:
		return constant(n.Value)
	case *ast.IdentifierNode:
		return variable(n.Value, in)
	case *ast.PointerNode:
		return variable("#"+n.Name, in)
	case *ast.VariableDeclaratorNode:
		return e.let(n, in)
	case *ast.SequenceNode:
		return e.sequence(n, in)
	case *ast.ConditionalNode:
		return e.conditional(n, in)
	case *ast.ArrayNode:
		return e.list(n, in)
	case *ast.MapNode:
		return e.entries(n, in)
	case *ast.UnaryNode:
		return e.unary(n, in)
	case *ast.BinaryNode:
		return e.binary(n, in)
	case *ast.ChainNode:
		return e.chain(n, in)
	case *ast.MemberNode:
		return e.member(n, in)
	case *ast.SliceNode:
		return e.sliceOf(n, in)
	case *ast.CallNode:
		return e.callOf(n, in)
	case *ast.BuiltinNode:
		return e.builtin(n, in)
	}
	panic(fmt.Sprintf("a %T cannot be evaluated", node))
}

func (e *Expression) compileAll(nodes []ast.Node, in *scope) []code {
	all := make([]code, len(nodes))
	for i, node := range nodes {
		all[i] = e.compile(node, in)
	}
	return all
}

// must ends the evaluation if there is an error.
func (e *Expression) must(at file.Location, err error) {
	if err != nil {
		e.at = at
		panic(err)
	}
}

func (e *Expression) mismatch(at file.Location, want string, found *Value) {
	e.must(at, expected(want, found.Any()))
}

func (e *Expression) truth(at file.Location, v *Value) bool {
	holds, ok := v.scalar.Bool()
	if !ok {
		e.mismatch(at, "true or false", v)
	}
	return holds
}

func constant(literal any) code {
	v := valueOf(literal)
	return func() *Value { return v }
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

func (e *Expression) field(field int, in *scope) code {
	// A loop might copy a view at every turn, where load copies once.
	out, views := new(Value), in.find("#") == nil
	return func() *Value {
		s := e.record.Scalar(field)
		if text, _ := s.Text(); s.Kind() <= value.KindFloat || views && s.Kind() == value.KindText && len(text) <= maxView {
			return out.set(s)
		}
		return e.put(out, e.load(field))
	}
}

func declare(name string, in *scope) *scope { return &scope{name, new(Value), in} }

// find returns the innermost scope that declares a name, or nil.
func (s *scope) find(name string) *scope {
	for s != nil && s.name != name {
		s = s.outer
	}
	return s
}

func variable(name string, in *scope) code {
	declared := in.find(name)
	if declared == nil {
		panic(fmt.Sprintf("%.80s means nothing here", name))
	}
	return func() *Value { return declared.slot }
}

func (e *Expression) let(n *ast.VariableDeclaratorNode, in *scope) code {
	inner := declare(n.Name, in)
	bound, body := e.compile(n.Value, in), e.compile(n.Expr, inner)
	return func() *Value {
		e.copy(inner.slot, bound())
		return body()
	}
}

func (e *Expression) sequence(n *ast.SequenceNode, in *scope) code {
	parts := e.compileAll(n.Nodes, in)
	return func() (last *Value) {
		for _, part := range parts {
			last = part()
		}
		return last
	}
}

func (e *Expression) conditional(n *ast.ConditionalNode, in *scope) code {
	at, condition, then, otherwise := n.Location(), e.compile(n.Cond, in), e.compile(n.Exp1, in), e.compile(n.Exp2, in)
	return func() *Value {
		if e.truth(at, condition()) {
			return then()
		}
		return otherwise()
	}
}

func (e *Expression) list(n *ast.ArrayNode, in *scope) code {
	at, items, out := n.Location(), e.compileAll(n.Nodes, in), new(Value)
	return func() *Value {
		list := make([]any, len(items))
		for i, item := range items {
			list[i] = item().Any()
		}
		e.must(at, e.meter.grow(len(list)))
		return e.put(out, list)
	}
}

// entries makes a map. Of two entries with one key, the first counts.
func (e *Expression) entries(n *ast.MapNode, in *scope) code {
	var keys, items []code
	for _, node := range n.Pairs {
		pair := node.(*ast.PairNode)
		keys, items = append(keys, e.compile(pair.Key, in)), append(items, e.compile(pair.Value, in))
	}
	at, out := n.Location(), new(Value)
	return func() *Value {
		entries := make(map[string]any, len(keys))
		for i := range keys {
			key, item := keys[i]().Any(), items[i]().Any()
			name, ok := key.(string)
			if !ok {
				e.must(at, expected("text for a key", key))
			}
			if _, taken := entries[name]; !taken {
				entries[name] = item
			}
		}
		e.must(at, e.meter.grow(len(keys)))
		return e.put(out, entries)
	}
}
