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

	"github.com/galestream/gale/topology/value"
)

type operator = func(a, b any) (any, error)

var calculations = map[string]*arithmetic{"+": add, "-": subtract, "*": multiply, "/": divide, "%": remainder}

// relations says whether each comparison holds, given the order of its operands.
var relations = map[string]func(order int) bool{
	"==": func(order int) bool { return order == 0 },
	"!=": func(order int) bool { return order != 0 },
	"<":  func(order int) bool { return order < 0 },
	"<=": func(order int) bool { return order <= 0 },
	">":  func(order int) bool { return order > 0 },
	">=": func(order int) bool { return order >= 0 },
}

func ordering(relation string) operator {
	holds := relations[relation]
	return func(a, b any) (any, error) {
		order, err := compare(a, b)
		return holds(order), err
	}
}

func compare(a, b any) (int, error) {
	switch x := bytesAsText(a).(type) {
	case string:
		if y, ok := bytesAsText(b).(string); ok {
			return cmp.Compare(x, y), nil
		}
	case time.Time:
		if y, ok := b.(time.Time); ok && isTimeOfDay(x) == isTimeOfDay(y) {
			return x.Compare(y), nil
		}
	default:
		if order, ok := compareNumbers(a, b); ok {
			return order, nil
		}
	}
	return 0, mismatch("compare", a, b)
}

// compareNumbers reports false for anything but two numbers, and for NaN.
func compareNumbers(a, b any) (order int, ok bool) {
	x, _ := asNumber(a)
	y, _ := asNumber(b)
	return value.Compare(x, y)
}

func equal(a, b any) bool {
	a, b = bytesAsText(a), bytesAsText(b)
	switch x := a.(type) {
	case nil, string, bool:
		return a == b
	case time.Time:
		y, ok := b.(time.Time)
		return ok && x.Equal(y)
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && maps.EqualFunc(x, y, equal)
	}
	if order, ok := compareNumbers(a, b); ok {
		return order == 0
	}
	if x, ok := asList(a); ok {
		y, ok := asList(b)
		return ok && slices.EqualFunc(x, y, equal)
	}
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	if x.Kind() == reflect.Map && y.IsValid() && x.Type() == y.Type() {
		return equalMaps(x, y)
	}
	return reflect.DeepEqual(a, b)
}

func equalMaps(x, y reflect.Value) bool {
	for key, item := range x.Seq2() {
		if other := y.MapIndex(key); !other.IsValid() || !equal(item.Interface(), other.Interface()) {
			return false
		}
	}
	return x.Len() == y.Len()
}

// contains is the operator in.
func (e *Expression) contains(args ...any) (any, error) {
	wanted := bytesAsText(args[0])
	list, ok := asList(args[1])
	if !ok {
		key, err := e.subscript(args[1], wanted)
		return runtime.In(key, plain(args[1])), cmp.Or(err, e.meter.chargeAll(args[:1]))
	}
	if err := e.meter.chargeAll(args); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(list, func(item any) bool { return equal(wanted, item) }) {
		return true, nil
	}
	for _, item := range list {
		if err := e.checkUnequal(wanted, item); err != nil {
			return nil, err
		}
	}
	return false, nil
}

// inRange is x in low..high, without the list.
func (e *Expression) inRange(args ...any) (any, error) {
	if _, err := rangeLength(args[1], args[2]); err != nil {
		return nil, err
	}
	wanted := bytesAsText(args[0])
	x := counted(wanted)
	low, ok := compareNumbers(x, args[1])
	high, _ := compareNumbers(x, args[2])
	inside := ok && low >= 0 && high <= 0 && isWhole(x)
	if inside && isText(wanted) {
		return false, e.checkUnequal(wanted, x)
	}
	return inside, e.meter.chargeAll(args[:1])
}

// isWhole reports whether a value is a whole number of up to 64 bits, of whatever kind.
func isWhole(v any) bool {
	n, _ := asNumber(v)
	if _, ok := n.Int(); ok {
		return true
	}
	_, ok := n.Uint()
	return ok
}

// rangeLength counts the integers from low to high, and stops just past what an evaluation can afford.
func rangeLength(low, high any) (int, error) {
	if !isWhole(low) || !isWhole(high) {
		return 0, mismatch("make a range of", low, high)
	}
	if order, _ := compareNumbers(low, high); order > 0 {
		return 0, nil
	}
	span, _ := subtract.apply(keyOf(high), keyOf(low))
	if span, ok := span.(int); ok {
		return min(span, maxSteps) + 1, nil
	}
	return maxSteps + 1, nil
}

func (e *Expression) makeRange(args ...any) (any, error) {
	length, err := rangeLength(args[0], args[1])
	if err := cmp.Or(err, e.meter.spend(length)); err != nil {
		return nil, err
	}
	low, list := keyOf(args[0]), make([]any, length)
	for i := range list {
		list[i], _ = add.apply(low, i)
	}
	return list, nil
}

func bytesAsText(item any) any {
	if b, ok := item.([]byte); ok {
		return string(b)
	}
	return item
}

// asList takes the library's typed lists too, such as what split returns. The result must not be modified.
func asList(item any) ([]any, bool) {
	if list, ok := item.([]any); ok {
		return list, true
	}
	v := reflect.ValueOf(item)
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
	switch {
	case a == nil || b == nil:
		hint = "; give a default with ??, or test for nil first"
	case isText(a) != isText(b):
		hint = convertHint
	}
	return fmt.Errorf("cannot %s %s and %s%s", verb, kindOf(a), kindOf(b), hint)
}

func kindOf(v any) string {
	switch x := v.(type) {
	case float64:
		if math.IsNaN(x) {
			return "NaN"
		}
	case time.Time:
		if isTimeOfDay(x) {
			return "a time of day"
		}
	case *time.Location:
		return "a time zone"
	}
	if s, ok := asScalar(v); ok {
		return s.Kind().String()
	}
	if reflect.ValueOf(v).Kind() == reflect.Map {
		return value.KindMap.String()
	}
	if _, ok := asList(v); ok {
		return value.KindList.String()
	}
	return fmt.Sprintf("a %T", v)
}
