package expression

import (
	"cmp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
)

const wholeRecord = "$env"

// ownPrefix begins the names of the functions that stand for fields and types in a tree. No expression can spell it.
const ownPrefix = "gale "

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
	e.onlyField, e.loads = -1, map[ast.Node]int{}
	if name, ok := (*root).(*ast.IdentifierNode); ok {
		e.onlyField = slices.Index(e.fields, name.Value)
	}
	walk(root, func(node ast.Node) ast.Node {
		name, ok := node.(*ast.IdentifierNode)
		if !ok || callees[node] || variables[name.Value] || strings.HasPrefix(name.Value, ownPrefix) && name.Location().To == 0 {
			return node
		}
		if field := slices.Index(e.fields, name.Value); field >= 0 {
			load := e.untyped(ownPrefix + "field")
			e.loads[load] = field
			return load
		}
		if name.Value == wholeRecord {
			return e.untyped(ownPrefix + wholeRecord)
		}
		err = cmp.Or(err, errorAt(name, "unknown field %.80q%s; the input has %q", name.Value, e.hint(name.Value), e.fields))
		return node
	})
	return err
}

// bindFunction checks a call of one of the functions that the library does not have.
func (e *Expression) bindFunction(callee *ast.IdentifierNode, args int) error {
	switch callee.Value {
	case "div":
		if args != 2 {
			return errorAt(callee, "div takes two integers")
		}
	case "decimal":
		if args != 1 {
			return errorAt(callee, "decimal takes one number or text")
		}
	default:
		return errorAt(callee, "unknown function %.80q", callee.Value)
	}
	e.untyped(callee.Value)
	return nil
}

// untyped tells the checker of a function whose result may be of any type, and returns a call of it.
func (e *Expression) untyped(name string) ast.Node {
	e.config.Functions[name] = &builtin.Function{Name: name, Func: function(nil)}
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}}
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
