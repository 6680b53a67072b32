package expression

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm/runtime"
)

// isMissing is also true of the nil list that a map of lists has for an absent key.
func isMissing(v *Value) bool { return v.isNil() || v.boxed != nil && runtime.IsNil(v.boxed) }

// chain is a?.b.c, which is nil as a whole if a is.
func (e *Expression) chain(n *ast.ChainNode, in *scope) code {
	links := e.compile(n.Node, in)
	return func() *Value {
		v := links()
		e.skipping = false
		if isMissing(v) {
			return nothing
		}
		return v
	}
}

// link returns code that passes on what a member is taken from, unless the chain has met a nil.
func (e *Expression) link(from code, optional bool, rest func(from any) *Value) code {
	return func() *Value {
		v := from().Any()
		if e.skipping || optional && runtime.IsNil(v) {
			e.skipping = true
			return nothing
		}
		return rest(v)
	}
}

func (e *Expression) member(n *ast.MemberNode, in *scope) code {
	name, ok := n.Property.(*ast.StringNode)
	if !ok {
		return e.linkedCall(n.Location(), e.index, e.compile(n.Node, in), n.Optional, e.compile(n.Property, in))
	}
	at, out := n.Location(), new(Value)
	return e.link(e.compile(n.Node, in), n.Optional, func(from any) *Value {
		if entries, ok := from.(map[string]any); ok {
			return e.put(out, entries[name.Value])
		}
		e.at = at
		return e.put(out, runtime.Fetch(from, name.Value))
	})
}

// linkedCall is a link that calls f, with what it is taken from as the first argument.
func (e *Expression) linkedCall(at file.Location, f function, from code, optional bool, args ...code) code {
	first := new(Value)
	call := e.call(at, f, append([]code{func() *Value { return first }}, args...)...)
	return e.link(from, optional, func(from any) *Value {
		e.put(first, from)
		return call()
	})
}

func (e *Expression) sliceOf(n *ast.SliceNode, in *scope) code {
	from, to := cmp.Or[ast.Node](n.From, &ast.IntegerNode{}), cmp.Or[ast.Node](n.To, &ast.IntegerNode{Value: math.MaxInt})
	return e.linkedCall(n.Location(), e.slice, e.compile(n.Node, in), n.Optional, e.compile(from, in), e.compile(to, in))
}

func (e *Expression) method(callee *ast.MemberNode, nodes []ast.Node, in *scope) code {
	name, args := callee.Property.(*ast.StringNode).Value, e.compileAll(nodes, in)
	var f function
	switch {
	case name == "Format" && len(args) == 1 && isLiteralText(nodes[0]):
		f = e.metered(formatTime)
	case name == "Format" && len(args) == 1:
		f = e.format
	case timeParts[name] != nil && len(args) == 0:
		f = partOfTime(name, timeParts[name])
	case timeOperators[name] != nil && len(args) == 1:
		f = ofTimes(timeOperators[name])
	default:
		f = e.reflected(name)
	}
	return e.linkedCall(callee.Location(), f, e.compile(callee.Node, in), callee.Optional, args...)
}

// reflected returns a function that calls a method of its first argument. Each of the others costs its size, and a
// number is made plain unless it is a duration.
func (e *Expression) reflected(name string) function {
	check := receiver(name)
	return func(args ...any) (any, error) {
		if err := cmp.Or(e.meter.chargeAll(args[1:]), check(args[0])); err != nil {
			return nil, err
		}
		method := reflect.ValueOf(runtime.Fetch(args[0], name))
		if method.Kind() != reflect.Func {
			return nil, fmt.Errorf("%s has no method %.80s", kindOf(args[0]), name)
		}
		if want := method.Type().NumIn(); want != len(args)-1 {
			return nil, fmt.Errorf("invalid number of arguments: expected %d, got %d", want, len(args)-1)
		}
		in := make([]reflect.Value, len(args)-1)
		for i, arg := range args[1:] {
			switch arg.(type) {
			case nil:
				in[i] = reflect.Zero(method.Type().In(i))
			case time.Duration:
				in[i] = reflect.ValueOf(arg)
			default:
				in[i] = reflect.ValueOf(plain(arg))
			}
		}
		out := method.Call(in)
		err, _ := out[len(out)-1].Interface().(error)
		return out[0].Interface(), err
	}
}
