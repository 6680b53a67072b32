package expression

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/file"

	"github.com/galestream/gale/topology/value"
)

// call boxes the arguments of a function.
func (e *Expression) call(at file.Location, f function, args ...code) code {
	boxed, out := make([]any, len(args)), new(Value)
	return func() *Value {
		for i, arg := range args {
			boxed[i] = arg().Any()
		}
		e.at = at
		result, err := f(boxed...)
		clear(boxed)
		e.must(at, err)
		return e.put(out, result)
	}
}

// callOf is a call of a method, or of a function that the library does not have.
func (e *Expression) callOf(n *ast.CallNode, in *scope) code {
	if callee, ok := n.Callee.(*ast.MemberNode); ok {
		return e.method(callee, n.Arguments, in)
	}
	at, args := n.Location(), e.compileAll(n.Arguments, in)
	switch n.Callee.(*ast.IdentifierNode).Value {
	case "div":
		return e.calculation(at, quotient, args[0], args[1])
	case "decimal":
		return e.call(at, e.metered(toDecimal), args...)
	}
	return e.call(at, e.loadAll)
}

func (e *Expression) builtin(n *ast.BuiltinNode, in *scope) code {
	if n.Name == "count" || slices.ContainsFunc(n.Arguments, isPredicate) {
		return e.loop(n, in)
	}
	at, args := n.Location(), e.compileAll(n.Arguments, in)
	switch n.Name {
	case "len": // this and the next four cost the same for any list
		return e.length(at, args[0])
	case "type":
		return e.call(at, typeOf, args...)
	case "get":
		return e.call(at, e.get, args...)
	case "first":
		return e.call(at, e.end(n.Name, 0), args...)
	case "last":
		return e.call(at, e.end(n.Name, -1), args...)
	case "date":
		return e.dateCall(n, args)
	case "duration", "timezone":
		if literal, ok := n.Arguments[0].(*ast.StringNode); ok {
			made, _ := functions[n.Name](literal.Value) // checkConstants has refused a wrong one
			return constant(made)
		}
	}
	if edit := textEdits[n.Name]; edit != nil && len(args) == 1 {
		return e.editText(at, edit, args[0], in)
	}
	if f, ok := functions[n.Name]; ok {
		return e.call(at, e.metered(f), args...)
	}
	return e.call(at, e.metered(e.ofLibrary(builtin.Builtins[builtin.Index[n.Name]])), args...)
}

// ofLibrary returns one of the library's functions, which is given plain numbers and is charged for what it makes.
func (e *Expression) ofLibrary(f *builtin.Function) function {
	return func(args ...any) (any, error) {
		for i, arg := range args {
			args[i] = plain(arg)
		}
		switch {
		case f.Fast != nil:
			return f.Fast(args[0]), nil
		case f.Safe == nil:
			return f.Func(args...)
		}
		result, size, err := f.Safe(uint(maxGrowth-e.meter.growth), args...)
		if err != nil {
			return nil, err
		}
		return result, e.meter.grow(int(min(size, maxGrowth)))
	}
}

func (e *Expression) length(at file.Location, arg code) code {
	out := new(Value)
	return func() *Value {
		v := arg()
		if text, ok := v.text(); ok {
			e.charge(at, v)
			return out.setInt(utf8.RuneCountInString(text))
		}
		e.at = at
		return e.put(out, builtin.Len(v.Any()))
	}
}

// textEdit is a function from text to text. If it changes the case, it does so to the ASCII letters from first on.
type textEdit struct {
	apply func(string) string
	first byte
}

var textEdits = map[string]*textEdit{"upper": {strings.ToUpper, 'a'}, "lower": {strings.ToLower, 'A'}, "trim": {apply: strings.TrimSpace}}

// changeCase fills to, which is as long as the text, and reports false unless all of that is ASCII.
func (t *textEdit) changeCase(to []byte, text string) bool {
	var all byte
	for i := range to {
		c := text[i]
		all |= c
		if c-t.first < 26 {
			c ^= 'a' - 'A'
		}
		to[i] = c
	}
	return all < utf8.RuneSelf
}

func (e *Expression) editText(at file.Location, edit *textEdit, arg code, in *scope) code {
	// A loop may keep one result while it makes the next.
	out, buffer, reuse := new(Value), new([maxView]byte), edit.first != 0 && in.find("#") == nil
	return func() *Value {
		v := arg()
		e.charge(at, v)
		text, ok := v.text()
		if !ok {
			e.mismatch(at, "text", v)
		}
		if reuse && len(text) <= maxView && edit.changeCase(buffer[:len(text)], text) {
			return out.set(value.OfText(buffer[:len(text)]))
		}
		edited := edit.apply(text)
		e.must(at, e.meter.grow(max(len(edited)-len(text), 0)))
		return e.putText(out, edited)
	}
}

// dateCall makes the parser once if the layout and the zone are constant.
func (e *Expression) dateCall(n *ast.BuiltinNode, args []code) code {
	at := n.Location()
	var settings [2]string
	for i, arg := range n.Arguments[1:] {
		literal, ok := arg.(*ast.StringNode)
		if !ok || i >= len(settings) {
			return e.call(at, e.date, args...)
		}
		settings[i] = literal.Value
	}
	format := dateFormat(settings[0], settings[1])
	parser, _ := format.parser() // checkConstants has refused a wrong one
	out := new(Value)
	return func() *Value {
		t, err := e.parseTime(args[0](), format, parser)
		e.must(at, err)
		return e.put(out, t)
	}
}
