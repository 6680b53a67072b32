package expression

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/expr-lang/expr/vm/runtime"
)

type operator = func(a, b any) (any, error)

var (
	add      = arithmetic{"+", addIntegers, func(x, y float64) float64 { return x + y }, runtime.Add}.apply
	subtract = arithmetic{"-", subtractIntegers, func(x, y float64) float64 { return x - y }, runtime.Subtract}.apply
	multiply = arithmetic{"*", multiplyIntegers, func(x, y float64) float64 { return x * y }, runtime.Multiply}.apply
	raise    = arithmetic{"**", raiseIntegers, math.Pow, nil}.apply
	quotient = dividing(arithmetic{"div", truncateIntegers, nil, nil})
)

var operators = map[string]operator{
	"+": add, "-": subtract, "*": multiply, "**": raise, "^": raise,
	"/":  dividing(arithmetic{"/", divideIntegers, func(x, y float64) float64 { return x / y }, nil}),
	"%":  dividing(arithmetic{"%", remainderOfIntegers, math.Mod, nil}),
	"==": func(a, b any) (any, error) { return equal(a, b), nil },
	"!=": func(a, b any) (any, error) { return !equal(a, b), nil },
	"<":  ordering(func(order int) bool { return order < 0 }),
	"<=": ordering(func(order int) bool { return order <= 0 }),
	">":  ordering(func(order int) bool { return order > 0 }),
	">=": ordering(func(order int) bool { return order >= 0 }),
}

// arithmetic is an operator, by the kind of its operands.
type arithmetic struct {
	symbol   string
	integers func(a, b integer) any
	floats   func(x, y float64) float64
	// others is the library's operator, for text, times and durations.
	others func(a, b any) any
}

func (o arithmetic) apply(a, b any) (any, error) {
	m, mOK := asInteger(a)
	n, nOK := asInteger(b)
	x, xOK := asFloat(a)
	y, yOK := asFloat(b)
	var result any
	switch {
	case mOK && nOK:
		result = o.integers(m, n)
		if result == nil {
			return nil, overflow("%d %s %d", a, o.symbol, b)
		}
	case xOK && yOK && o.floats != nil:
		result = o.floats(x, y)
	case a != nil && b != nil && o.others != nil:
		result = o.others(bytesAsText(a), bytesAsText(b))
		if o.wrapped(a, b, result) {
			return nil, overflow("%v %s %v", a, o.symbol, b)
		}
	default:
		return nil, mismatch("apply "+o.symbol+" to", a, b)
	}
	if f, ok := result.(float64); ok && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return nil, fmt.Errorf("%v %s %v is not a finite number", a, o.symbol, b)
	}
	return result, nil
}

// wrapped reports whether the library's arithmetic on durations has overflowed.
func (o arithmetic) wrapped(a, b, result any) bool {
	d, ok := result.(time.Duration)
	m, mOK := asNanoseconds(a)
	n, nOK := asNanoseconds(b)
	return ok && mOK && nOK && o.integers(m, n) != narrow(int64(d))
}

func asNanoseconds(value any) (integer, bool) {
	if d, ok := value.(time.Duration); ok {
		return signed(int64(d)), true
	}
	return asInteger(value)
}

func dividing(o arithmetic) operator {
	return func(a, b any) (any, error) {
		if divisor, ok := asFloat(b); ok && divisor == 0 {
			return nil, errDivisionByZero
		}
		return o.apply(a, b)
	}
}

func negate(value any) (any, error) {
	switch v := value.(type) {
	case float64:
		return -v, nil
	case time.Duration:
		return -v, nil
	}
	return subtract(0, value)
}

func ordering(holds func(order int) bool) operator {
	return func(a, b any) (any, error) {
		order, err := compare(a, b)
		return holds(order), err
	}
}

func compare(a, b any) (int, error) {
	if order, ok := compareNumbers(a, b); ok {
		return order, nil
	}
	switch x := bytesAsText(a).(type) {
	case string:
		if y, ok := bytesAsText(b).(string); ok {
			return cmp.Compare(x, y), nil
		}
	case time.Time:
		if y, ok := b.(time.Time); ok {
			return x.Compare(y), nil
		}
	case time.Duration:
		if y, ok := b.(time.Duration); ok {
			return cmp.Compare(x, y), nil
		}
	}
	return 0, mismatch("compare", a, b)
}

func equal(a, b any) bool {
	a, b = bytesAsText(a), bytesAsText(b)
	switch x := a.(type) {
	case nil, string, bool, time.Duration:
		return a == b
	case time.Time:
		y, ok := b.(time.Time)
		return ok && x.Equal(y)
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && maps.EqualFunc(x, y, equal)
	}
	if _, ok := asFloat(a); ok {
		order, ok := compareNumbers(a, b)
		return ok && order == 0
	}
	if x, ok := asList(a); ok {
		y, ok := asList(b)
		return ok && slices.EqualFunc(x, y, equal)
	}
	return reflect.DeepEqual(a, b)
}

// contains is the operator in.
func (e *Expression) contains(args ...any) (any, error) {
	wanted := bytesAsText(args[0])
	if list, ok := asList(args[1]); ok {
		if err := e.meter.chargeAll(args); err != nil {
			return nil, err
		}
		return slices.ContainsFunc(list, func(item any) bool { return equal(wanted, item) }), nil
	}
	return runtime.In(wanted, args[1]), e.meter.chargeAll(args[:1])
}

// inRange is x in low..high, without the list.
func inRange(args ...any) (any, error) {
	if _, err := rangeLength(args[1], args[2]); err != nil {
		return nil, err
	}
	x, ok := asFloat(args[0])
	low, _ := compareNumbers(args[0], args[1])
	high, _ := compareNumbers(args[0], args[2])
	return ok && x == math.Trunc(x) && low >= 0 && high <= 0, nil
}

// rangeLength counts the integers from low to high, and stops just past what an evaluation can afford.
func rangeLength(low, high any) (int, error) {
	m, mOK := asInteger(low)
	n, nOK := asInteger(high)
	if !mOK || !nOK {
		return 0, mismatch("make a range of", low, high)
	}
	if order, _ := compareNumbers(low, high); order > 0 {
		return 0, nil
	}
	if span, ok := subtractIntegers(n, m).(int); ok {
		return min(span, maxSteps) + 1, nil
	}
	return maxSteps + 1, nil
}

func (e *Expression) makeRange(args ...any) (any, error) {
	length, err := rangeLength(args[0], args[1])
	if err := cmp.Or(err, e.meter.spend(length)); err != nil {
		return nil, err
	}
	low, _ := asInteger(args[0])
	list := make([]any, length)
	for i := range list {
		list[i] = addIntegers(low, signed(int64(i)))
	}
	return list, nil
}

func bytesAsText(value any) any {
	if b, ok := value.([]byte); ok {
		return string(b)
	}
	return value
}

// asList takes the library's typed lists too, such as what split returns. The result must not be modified.
func asList(value any) ([]any, bool) {
	if list, ok := value.([]any); ok {
		return list, true
	}
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
		return nil, false
	}
	list := make([]any, v.Len())
	for i := range list {
		list[i] = v.Index(i).Interface()
	}
	return list, true
}

func mismatch(verb string, a, b any) error {
	hint := ""
	if a == nil || b == nil {
		hint = "; give a default with ??, or test for nil first"
	}
	return fmt.Errorf("cannot %s %s and %s%s", verb, kindOf(a), kindOf(b), hint)
}

func kindOf(value any) string {
	switch v := value.(type) {
	case nil:
		return "nil"
	case bool:
		return "a boolean"
	case string:
		return "text"
	case []byte:
		return "bytes"
	case float64:
		if math.IsNaN(v) {
			return "NaN"
		}
		return "a float"
	case time.Time:
		return "a time"
	case time.Duration:
		return "a duration"
	}
	if _, ok := asInteger(value); ok {
		return "an integer"
	}
	if reflect.ValueOf(value).Kind() == reflect.Map {
		return "a map"
	}
	if _, ok := asList(value); ok {
		return "a list"
	}
	return fmt.Sprintf("a %T", value)
}
