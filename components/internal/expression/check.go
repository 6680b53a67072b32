package expression

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/parser"

	"github.com/galestream/gale/topology/value"
)

var (
	anyType   = reflect.TypeFor[any]()
	intType   = reflect.TypeFor[int]()
	floatType = reflect.TypeFor[float64]()
)

var errLocal = errors.New(`Local() would depend on the machine; name the zone, as in .In(timezone("Europe/Paris"))`)

// check refuses what can be seen to fail on every record, and notes the kind of the result. It spoils the tree.
func (e *Expression) check(tree *parser.Tree) error {
	if err := cmp.Or(checkConstants(&tree.Node), e.checkCounts(tree)); err != nil {
		return err
	}
	walk(&tree.Node, e.standIn)
	result, err := checker.Check(tree, e.config)
	if result != nil {
		e.kind = result.Kind()
		e.givesTime = result == reflect.TypeFor[time.Time]()
	}
	return err
}

// checkCounts refuses a call with the wrong number of arguments. The library's checker would pass over one among the
// arguments of a field's method. The function now is left out, as its argument must be known to be a zone.
func (e *Expression) checkCounts(tree *parser.Tree) (err error) {
	anything := e.untyped(ownPrefix + "anything")
	walk(&tree.Node, func(node ast.Node) ast.Node {
		if n, ok := node.(*ast.BuiltinNode); ok && err == nil && n.Name != "now" && !slices.ContainsFunc(n.Arguments, isPredicate) {
			call := &ast.BuiltinNode{Name: n.Name, Arguments: slices.Repeat([]ast.Node{anything}, len(n.Arguments))}
			call.SetLocation(n.Location())
			_, err = checker.Check(&parser.Tree{Node: e.standIn(call), Source: tree.Source}, e.config)
		}
		return node
	})
	return err
}

// standIn returns a node that the library's checker gives the right type, where its own rules are stricter than ours.
// To the checker, a decimal is a float.
func (e *Expression) standIn(node ast.Node) ast.Node {
	switch n := node.(type) {
	case *ast.ConstantNode:
		if _, ok := n.Value.(value.Decimal); ok {
			return &ast.FloatNode{}
		}
	case *ast.BinaryNode:
		if result := map[string]reflect.Type{"/": floatType, "%": intType}[n.Operator]; result != nil {
			return e.typed(n.Operator, ofNumbers(n.Operator, result), n.Left, n.Right)
		}
	case *ast.BuiltinNode:
		switch n.Name {
		case "round":
			if len(n.Arguments) == 2 {
				return e.typed(n.Name, ofNumbers(n.Name, floatType), n.Arguments...)
			}
		case "sum":
			return e.typed("counted", ofCounted, n)
		case "min", "max", "mean", "median":
			for i, arg := range n.Arguments {
				n.Arguments[i] = e.typed("counted", ofCounted, arg)
			}
		}
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok && callee.Value == "decimal" {
			return e.typed("decimal", func([]reflect.Type) (reflect.Type, error) { return floatType, nil }, n.Arguments...)
		}
	case *ast.MemberNode:
		if !isLiteralText(n.Property) {
			return e.typed("index", ofIndex, n.Node, n.Property)
		}
	}
	return node
}

type typeRule = func(args []reflect.Type) (reflect.Type, error)

// typed returns a call that can be checked, but not run.
func (e *Expression) typed(name string, rule typeRule, args ...ast.Node) ast.Node {
	name = ownPrefix + "type of " + name
	e.config.Functions[name] = &builtin.Function{Name: name, Validate: rule}
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: args}
}

func mayBeNumber(t reflect.Type) bool { return t == anyType || t != nil && t.ConvertibleTo(floatType) }

func ofNumbers(name string, result reflect.Type) typeRule {
	return func(args []reflect.Type) (reflect.Type, error) {
		if !mayBeNumber(args[0]) || !mayBeNumber(args[1]) {
			return nil, fmt.Errorf("invalid operation: %s (mismatched types %v and %v)", name, args[0], args[1])
		}
		return result, nil
	}
}

// ofCounted is the type of a value that counts as a number if it is text.
func ofCounted(args []reflect.Type) (reflect.Type, error) {
	if args[0] == nil || args[0].Kind() == reflect.String {
		return anyType, nil
	}
	return args[0], nil
}

func ofIndex(args []reflect.Type) (reflect.Type, error) {
	switch from := cmp.Or(args[0], anyType); {
	case from == anyType || from.Kind() == reflect.Map:
		return anyType, nil
	case from.Kind() == reflect.String && mayBeNumber(args[1]):
		return from, nil
	case from.Kind() == reflect.Slice && mayBeNumber(args[1]):
		return from.Elem(), nil
	}
	return nil, fmt.Errorf("cannot use %v to get an element from %v", args[1], args[0])
}

// checkConstants refuses the layouts, zones and durations that are written in the expression and are wrong.
func checkConstants(root *ast.Node) (err error) {
	variables := variablesOf(root)
	each := func(args []ast.Node, i int, check func(text string) error) {
		if i >= len(args) {
			return
		}
		for _, literal := range variables.literals(args[i]) {
			if fault := check(literal.Value); fault != nil {
				err = cmp.Or(err, errorAt(literal, "%v", fault))
			}
		}
	}
	zone := func(name string) error { return errorOf(value.Zone(name)) }
	walk(root, func(node ast.Node) ast.Node {
		switch name, args := calledBy(node); name {
		case "date":
			each(args, 1, func(layout string) error { return errorOf(dateFormat(layout, "").parser()) })
			each(args, 2, zone)
		case "timezone":
			each(args, 0, zone)
		case "duration":
			each(args, 0, func(text string) error { return errorOf(value.ParseDuration(text)) })
		case ".Format":
			each(args, 0, value.CheckLayout)
		case ".Local":
			err = cmp.Or(err, errorAt(node, "%v", errLocal))
		}
		return node
	})
	if name, args := calledBy(*root); name == "date" && err == nil {
		each(args, 1, checkHasDate)
	}
	return err
}

// checkHasDate takes a layout that is right, unless it is only a time of day.
func checkHasDate(layout string) error {
	if _, err := value.NewTimeParser(value.TimeFormat{Layout: dateFormat(layout, "").layout}); err != nil {
		return errNoDate
	}
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

// calledBy returns the function of the library that a node calls, or the method after a dot.
func calledBy(node ast.Node) (name string, args []ast.Node) {
	switch n := node.(type) {
	case *ast.BuiltinNode:
		return n.Name, n.Arguments
	case *ast.CallNode:
		if member, ok := n.Callee.(*ast.MemberNode); ok {
			return "." + member.Property.(*ast.StringNode).Value, n.Arguments
		}
	}
	return "", nil
}

// variables has the value of each variable. That is nil if several have the name.
type variables map[string]ast.Node

func variablesOf(root *ast.Node) variables {
	found := variables{}
	walk(root, func(node ast.Node) ast.Node {
		if n, ok := node.(*ast.VariableDeclaratorNode); ok {
			_, again := found[n.Name]
			found[n.Name] = n.Value
			if again {
				found[n.Name] = nil
			}
		}
		return node
	})
	return found
}

// literals returns the texts that a node may give as they are written: itself, a variable's value or a choice.
func (v variables) literals(node ast.Node) []*ast.StringNode {
	switch n := node.(type) {
	case *ast.StringNode:
		return []*ast.StringNode{n}
	case *ast.IdentifierNode:
		return variables{}.literals(v[n.Value]) // one step only, which bounds the work
	case *ast.ConditionalNode:
		return append(v.literals(n.Exp1), v.literals(n.Exp2)...)
	case *ast.BinaryNode:
		if n.Operator == "??" {
			return append(v.literals(n.Left), v.literals(n.Right)...)
		}
	}
	return nil
}
