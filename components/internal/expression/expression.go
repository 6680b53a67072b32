// Package expression compiles and evaluates expressions over the fields of a record.
//
// The language is that of expr-lang/expr. That library wraps integers around, has no decimals, counts text in bytes,
// reads the machine's time zones and does not bound its loops. So each syntax tree is rewritten to call metered functions
// that follow package value, before it is compiled.
package expression

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/checker"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/galestream/gale/topology/value"
)

const (
	maxLength = 64 << 10
	maxNodes  = 10_000
	// maxGrowth bounds the bytes and items that the library's own functions add during one evaluation.
	maxGrowth = 8 << 20
)

// Record gives the values of fields, by their place in the list that Compile was given, in the types of
// topology.Value.Exact. An expression asks only for those that it comes to, and may modify them.
type Record interface {
	Value(field int) any
}

// Expression is compiled, and is for one goroutine.
type Expression struct {
	text    string
	fields  []string
	config  *conf.Config
	program *vm.Program
	machine vm.VM
	// kind is that of the result, if it is known at compile time. onlyField is what Field returns.
	kind      reflect.Kind
	givesTime bool
	onlyField int
	// loads has the field that each of these nodes loads.
	loads map[ast.Node]int
	// parsers has those whose layout or zone came from the data.
	parsers map[timeFormat]*value.TimeParser

	record Record
	// values holds the fields that are listed in loaded, during an evaluation.
	values []any
	loaded []int
	meter  meter
	// timeOfDay says that the evaluation has parsed a time with no date.
	timeOfDay bool
	// loadedDuration says that it has found a duration in a field.
	loadedDuration bool
	// cursors has where it last was in each long text.
	cursors map[textEnd]cursor
}

// Compile compiles an expression over these fields. An error gives its position.
func Compile(text string, fields []string) (*Expression, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return nil, errors.New("an expression is required")
	case len(text) > maxLength:
		return nil, fmt.Errorf("the expression has %d bytes; the limit is %d", len(text), maxLength)
	}
	e := &Expression{text: text, fields: fields, config: conf.New(map[string]any{}), values: make([]any, len(fields))}
	e.machine.MemoryBudget = maxGrowth
	if err := e.compile(); err != nil {
		return nil, e.explain(err)
	}
	return e, nil
}

// CompileCondition is Compile for an expression that must give true or false.
func CompileCondition(text string, fields []string) (*Expression, error) {
	e, err := Compile(text, fields)
	if err == nil && e.kind != reflect.Bool && e.kind != reflect.Interface {
		return nil, e.explain(errors.New("a condition must give true or false, and this never does"))
	}
	return e, err
}

// compile parses the text twice. Types are checked on a tree whose operators are still the library's own, since it
// knows their rules.
func (e *Expression) compile() error {
	tree, err := e.tree()
	if err != nil {
		return err
	}
	if err := e.check(tree); err != nil {
		return err
	}
	tree, err = e.tree()
	if err != nil {
		return err
	}
	e.rewrite(&tree.Node)
	if _, err := checker.Check(tree, e.config); err != nil {
		return err
	}
	e.program, err = compiler.Compile(tree, e.config)
	return err
}

func (e *Expression) tree() (*parser.Tree, error) {
	tree, err := parse(e.text)
	if err != nil {
		return nil, err
	}
	return tree, e.bindNames(&tree.Node)
}

// GivesTime reports whether the result is sure to be a time.
func (e *Expression) GivesTime() bool { return e.givesTime }

// Field reports whether the expression is one field and nothing else, which then needs no evaluation.
func (e *Expression) Field() (field int, ok bool) { return e.onlyField, e.onlyField >= 0 }

// Eval returns a value that a tuple can hold. An error quotes the expression.
func (e *Expression) Eval(record Record) (any, error) {
	e.record, e.meter, e.timeOfDay, e.loadedDuration = record, meter{}, false, false
	result, err := e.machine.Run(e.program, nil)
	if err == nil {
		err = e.meter.charge(result, 0)
	}
	if err == nil && e.timeOfDay {
		err = checkDated(result)
	}
	for _, i := range e.loaded {
		e.values[i] = nil
	}
	e.record, e.loaded, e.cursors = nil, e.loaded[:0], nil
	if err != nil {
		return nil, e.explain(err)
	}
	return result, nil
}

// Test evaluates a condition.
func (e *Expression) Test(record Record) (bool, error) {
	result, err := e.Eval(record)
	holds, ok := result.(bool)
	if err == nil && !ok {
		err = e.explain(fmt.Errorf("a condition must give true or false, but this gave %s", kindOf(result)))
	}
	return holds, err
}

func (e *Expression) load(field int) any {
	if e.values[field] == nil {
		if v := e.record.Value(field); v != nil {
			e.values[field] = withInts(v)
			e.loaded = append(e.loaded, field)
		}
	}
	return e.values[field]
}

// withInts turns each int64 into the int that the library's functions and Go's methods take.
func withInts(loaded any) any {
	switch v := loaded.(type) {
	case int64:
		return narrow(v)
	case []any:
		for i, item := range v {
			v[i] = withInts(item)
		}
	case map[string]any:
		for key, item := range v {
			v[key] = withInts(item)
		}
	}
	return loaded
}

type function = func(args ...any) (any, error)

func (e *Expression) define(name string, f function) {
	e.config.Functions[name] = &builtin.Function{Name: name, Func: f}
}

// assertedTypes finds the names of the types in a runtime.TypeAssertionError, which has no other way to give them.
var assertedTypes = regexp.MustCompile(`^interface conversion: interface(?: \{\})? is (.+), not (.+)$`)

// explain puts an error on one line, with the expression and the position in it.
func (e *Expression) explain(err error) error {
	quoted := fmt.Sprintf("%.200q", e.text)
	fault, ok := errors.AsType[*file.Error](err)
	if !ok {
		return fmt.Errorf("in %s: %w", quoted, err)
	}
	fault = fault.Bind(file.NewSource(e.text))
	position := fmt.Sprintf("column %d", fault.Column+1)
	if strings.Contains(strings.TrimSpace(e.text), "\n") {
		position = fmt.Sprintf("line %d, %s", fault.Line, position)
	}
	message := fault.Message
	if errors.As(err, new(*runtime.TypeAssertionError)) {
		message = assertedTypes.ReplaceAllString(message, "expected $2, but found $1")
	}
	return fmt.Errorf("at %s of %s: %.500s", position, quoted, message)
}
