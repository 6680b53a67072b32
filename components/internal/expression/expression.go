// Package expression compiles and evaluates expressions over the fields of a record.
//
// The language is that of expr-lang/expr. That library wraps integers around, has no decimals, counts text in bytes,
// reads the machine's time zones and does not bound its loops. So it only parses and checks types. Each node of its syntax
// tree is compiled to a closure, which is metered and follows package value. Booleans, numbers and short text are not boxed.
package expression

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/galestream/gale/topology/value"
	"golang.org/x/sys/cpu"
)

const (
	maxLength = 64 << 10
	maxNodes  = 10_000
)

// Record gives the values of fields, by their place in the list that Compile was given. An expression asks only for
// those that it comes to.
type Record interface {
	// Scalar is as in topology.Value.
	Scalar(field int) value.Scalar
	// Value is as topology.Value.Exact. The expression may modify it.
	Value(field int) any
}

// Expression is compiled, and is for one goroutine.
type Expression struct {
	_      cpu.CacheLinePad
	text   string
	fields []string
	config *conf.Config
	run    code
	// kind is that of the result, if it is known at compile time. onlyField is what Field returns.
	kind      reflect.Kind
	givesTime bool
	onlyField int
	// loads has the field that each of these nodes loads.
	loads map[ast.Node]int
	// checked has the comparisons that fail where their answer would mislead.
	checked map[ast.Node]bool
	// parsers has those whose layout or zone came from the data.
	parsers map[timeFormat]*value.TimeParser

	record Record
	// values holds the fields that are listed in loaded, during an evaluation.
	values []any
	loaded []int
	// held has the results that may be keeping memory from being freed.
	held  []*Value
	meter meter
	// at is where the evaluation has failed, or where a function that may panic was last called.
	at file.Location
	// skipping says that a?.b has met a nil, until the end of that chain.
	skipping bool
	// timeOfDay says that the evaluation has parsed a time with no date.
	timeOfDay bool
	// loadedDuration says that it has found a duration in a field.
	loadedDuration bool
	// cursors has where it last was in each long text.
	cursors map[textEnd]cursor
	_       cpu.CacheLinePad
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
	if err := e.build(); err != nil {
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

// build parses the text twice, since checking the types spoils the tree.
func (e *Expression) build() (err error) {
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
	e.checked = map[ast.Node]bool{}
	for _, n := range e.comparisons(&tree.Node) {
		e.checked[n] = true
	}
	defer e.recoverInto(&err)
	e.run = e.compile(tree.Node, nil)
	return nil
}

// recoverInto must be deferred.
func (e *Expression) recoverInto(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	message := fmt.Sprint(cause)
	if _, ok := cause.(*runtime.TypeAssertionError); ok {
		message = assertedTypes.ReplaceAllString(message, "expected $2, but found $1")
	}
	*err = &file.Error{Location: e.at, Message: message}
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

// Eval returns a value that a tuple can hold, which is valid until the next call. An error quotes the expression.
func (e *Expression) Eval(record Record) (*Value, error) {
	for _, v := range e.held {
		*v = Value{}
	}
	e.held = e.held[:0]
	e.record, e.meter, e.timeOfDay, e.loadedDuration, e.skipping = record, meter{}, false, false, false
	result, err := e.evaluate()
	if err == nil && !result.isFree() {
		err = e.meter.chargeValue(result)
	}
	if err == nil && e.timeOfDay {
		err = checkDated(result.boxed)
	}
	for _, i := range e.loaded {
		e.values[i] = nil
	}
	e.record, e.loaded, e.cursors = nil, e.loaded[:0], nil
	if err != nil {
		return nothing, e.explain(err)
	}
	return result, nil
}

func (e *Expression) evaluate() (_ *Value, err error) {
	defer e.recoverInto(&err)
	return e.run(), nil
}

// Test evaluates a condition.
func (e *Expression) Test(record Record) (bool, error) {
	result, err := e.Eval(record)
	holds, ok := result.scalar.Bool()
	if err == nil && !ok {
		return false, e.explain(fmt.Errorf("a condition must give true or false, but this gave %s", kindOf(result.Any())))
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
	return fmt.Errorf("at %s of %s: %.500s", position, quoted, fault.Message)
}
