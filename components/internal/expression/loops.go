package expression

import (
	"errors"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
)

var errNoStart = errors.New("reduce of empty array with no initial value")

// items is what a loop goes through. The library's typed lists, such as what split returns, are in typed.
type items struct {
	list  []any
	typed reflect.Value
	count int
}

func (l items) at(i int) any {
	if l.list != nil {
		return l.list[i]
	}
	return l.typed.Index(i).Interface()
}

// itemsOf takes text as a list of its characters.
func (e *Expression) itemsOf(at file.Location, v any) items {
	switch list := v.(type) {
	case []any:
		return items{list: list, count: len(list)}
	case string:
		e.must(at, e.meter.spend(utf8.RuneCountInString(list)))
		v = strings.Split(list, "")
	}
	typed := reflect.ValueOf(v)
	if kind := typed.Kind(); kind != reflect.Slice && (kind != reflect.Map || typed.Len() > 0) {
		e.must(at, expected("a list", v))
	}
	return items{typed: typed, count: typed.Len()}
}

// loop is a function whose arguments are a list, a predicate and perhaps one more.
type loop struct {
	*Expression
	where file.Location
	// item, index and acc are #, #index and #acc, and out is the result.
	item, index, acc, out *Value
	predicate, rest       code
	// steps is the cost of each turn.
	steps int
}

func isPredicate(node ast.Node) bool {
	_, ok := node.(*ast.PredicateNode)
	return ok
}

func (e *Expression) loop(n *ast.BuiltinNode, in *scope) code {
	item := declare("#", in)
	index := declare("#index", item)
	acc := declare("#acc", index)
	l := &loop{Expression: e, where: n.Location(), item: item.slot, index: index.slot, acc: acc.slot, out: new(Value)}
	var body ast.Node = &ast.PointerNode{}
	if len(n.Arguments) > 1 {
		body = n.Arguments[1].(*ast.PredicateNode).Node
	}
	l.predicate, l.steps = e.compile(body, acc), e.stepsOfTurn(body)
	if len(n.Arguments) > 2 {
		l.rest = e.compile(n.Arguments[2], in)
	}
	list, through := e.compile(n.Arguments[0], in), l.function(n.Name)
	return func() *Value { return through(e.itemsOf(l.where, list().Any())) }
}

// stepsOfTurn counts the nodes of a predicate. An operator's step covers the fields and literals that it takes.
func (e *Expression) stepsOfTurn(body ast.Node) (steps int) {
	walk(&body, func(node ast.Node) ast.Node {
		if _, isField := e.loads[node]; !isField { // A field is a call, and its name has been counted.
			steps++
		}
		if n, ok := node.(*ast.BinaryNode); ok {
			steps -= e.leaves(n.Left) + e.leaves(n.Right)
			if list, _ := literalList(n.Right); n.Operator == "in" {
				steps -= len(list)
			}
		}
		return node
	})
	return steps
}

// leaves is 1 for a field or a literal, and otherwise 0.
func (e *Expression) leaves(node ast.Node) int {
	_, isField := e.loads[node]
	if _, isLiteral := literalOf(node); isField || isLiteral {
		return 1
	}
	return 0
}

func (l *loop) function(name string) func(items) *Value {
	switch name {
	case "all":
		return func(list items) *Value { return ofBool(l.find(list, false, 1) < 0) }
	case "any":
		return func(list items) *Value { return ofBool(l.find(list, true, 1) >= 0) }
	case "none":
		return func(list items) *Value { return ofBool(l.find(list, true, 1) < 0) }
	case "one":
		return func(list items) *Value { return ofBool(l.count(list) == 1) }
	case "count":
		return func(list items) *Value { return l.out.setInt(l.count(list)) }
	case "find":
		return l.found(1, l.item)
	case "findIndex":
		return l.found(1, l.index)
	case "findLast":
		return l.found(-1, l.item)
	case "findLastIndex":
		return l.found(-1, l.index)
	case "filter":
		return l.filter
	case "reduce":
		return l.reduce
	case "map":
		return func(list items) *Value { return l.put(l.out, l.mapped(list, false)) }
	}
	// The others add or compare what the predicate gives.
	f := l.metered(functions[name])
	return func(list items) *Value {
		args := []any{l.mapped(list, name != "sum")}
		if l.rest != nil {
			args = append(args, l.rest().Any())
		}
		l.at = l.where
		result, err := f(args...)
		l.must(l.where, err)
		return l.put(l.out, result)
	}
}

func (l *loop) turn(list items, i int) *Value {
	l.put(l.item, list.at(i))
	l.index.setInt(i)
	result := l.predicate()
	l.must(l.where, l.meter.spend(l.steps))
	return result
}

func (l *loop) holds(list items, i int) bool { return l.truth(l.where, l.turn(list, i)) }

// find returns the first index for which the predicate gives what is wanted, or -1. With a step of -1 it is the last.
func (l *loop) find(list items, wanted bool, step int) int {
	i := 0
	if step < 0 {
		i = list.count - 1
	}
	for ; i >= 0 && i < list.count; i += step {
		if l.holds(list, i) == wanted {
			return i
		}
	}
	return -1
}

// found returns a function that gives a slot as it is at the first match, or nil.
func (l *loop) found(step int, slot *Value) func(items) *Value {
	return func(list items) *Value {
		if l.find(list, true, step) < 0 {
			return nothing
		}
		return slot
	}
}

func (l *loop) count(list items) (matches int) {
	for i := range list.count {
		if l.holds(list, i) {
			matches++
		}
	}
	return matches
}

func (l *loop) filter(list items) *Value {
	kept := []any{}
	for i := range list.count {
		if l.holds(list, i) {
			kept = append(kept, list.at(i))
		}
	}
	l.must(l.where, l.meter.grow(len(kept)))
	return l.put(l.out, kept)
}

// mapped lists what the predicate gives, or pairs of that and the item.
func (l *loop) mapped(list items, pairs bool) []any {
	l.must(l.where, l.meter.grow(list.count))
	results := make([]any, list.count)
	for i := range results {
		results[i] = l.turn(list, i).Any()
		if pairs {
			results[i] = []any{results[i], list.at(i)}
			l.must(l.where, l.meter.grow(2))
		}
	}
	return results
}

func (l *loop) reduce(list items) *Value {
	first := 0
	switch {
	case l.rest != nil:
		l.copy(l.acc, l.rest())
	case list.count == 0:
		l.must(l.where, errNoStart)
	default:
		l.put(l.acc, list.at(0))
		first++
	}
	for i := first; i < list.count; i++ {
		l.copy(l.acc, l.turn(list, i))
	}
	return l.acc
}
