package expression

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/galestream/gale/topology/value"
)

// asNumber takes a decimal, a float, a duration and every integer type, such as time.Month.
func asNumber(v any) (value.Scalar, bool) {
	switch v := v.(type) {
	case int:
		return value.OfInt(int64(v)), true
	case value.Decimal:
		return value.OfDecimal(v), true
	case float64:
		return value.OfFloat(v), true
	case time.Duration:
		return value.OfDuration(v), true
	}
	switch v := reflect.ValueOf(v); {
	case v.CanInt():
		return value.OfInt(v.Int()), true
	case v.CanUint():
		return value.OfUint(v.Uint()), true
	}
	return value.Scalar{}, false
}

// asScalar takes any value but a list, a map or a time zone.
func asScalar(v any) (value.Scalar, bool) {
	if s, ok := value.Of(v); ok {
		return s, true
	}
	return asNumber(v)
}

func isInteger(s value.Scalar) bool {
	return s.Kind() == value.KindInt || s.Kind() == value.KindDuration
}

// integerOf returns a whole number in the narrowest type that holds it, or nil if none does.
func integerOf(d value.Decimal) any { return box(asInteger(d)) }

// asInteger returns nil unless the number is whole, and of up to 64 bits.
func asInteger(d value.Decimal) value.Scalar {
	if n, ok := d.Int(); ok {
		return value.OfInt(n)
	}
	if n, ok := d.Uint(); ok {
		return value.OfUint(n)
	}
	return value.Scalar{}
}

func narrow(n int64) any {
	if int64(int(n)) == n {
		return int(n)
	}
	return n
}

// plain gives a decimal or a duration to the library, which knows only ints and floats.
func plain(v any) any {
	switch v := v.(type) {
	case time.Duration:
		return narrow(int64(v))
	case value.Decimal:
		if n, ok := v.Int(); ok {
			return narrow(n)
		}
		return v.Float()
	}
	return v
}

// numeric returns a function of one number, whose result is of the argument's kind.
func numeric(ofDecimal func(value.Decimal) (value.Decimal, error), ofFloat func(float64) float64) function {
	return func(args ...any) (any, error) {
		switch v := args[0].(type) {
		case float64:
			return ofFloat(v), nil
		case value.Decimal:
			return ofDecimal(v)
		}
		n, ok := asNumber(args[0])
		if !ok {
			return nil, expected("a number", args[0])
		}
		d, _ := n.Decimal()
		d, _ = ofDecimal(d) // no integer is near the end of the range
		if nanos, ok := d.Int(); ok && n.Kind() == value.KindDuration {
			return time.Duration(nanos), nil
		}
		return integerOf(d), nil
	}
}

func toWhole(way value.Rounding, ofFloat func(float64) float64) function {
	return numeric(func(d value.Decimal) (value.Decimal, error) { return d.Round(0, way) }, ofFloat)
}

var (
	absolute     = numeric(func(d value.Decimal) (value.Decimal, error) { return d.Abs(), nil }, math.Abs)
	roundToWhole = toWhole(value.HalfUp, math.Round)
)

// round gives a decimal if it is told how many places. It then reads a float as the digits that it prints as, so 2.675
// goes up, though the float is a little less.
func round(args ...any) (any, error) {
	if len(args) == 1 {
		return roundToWhole(args...)
	}
	n, _ := asNumber(args[0])
	d, ok := n.Decimal()
	if !ok {
		return nil, expected("a finite number", args[0])
	}
	places, ok := plain(args[1]).(int)
	if !ok {
		return nil, expected("a whole number of places", args[1])
	}
	d, err := d.Round(places, value.HalfUp)
	if err != nil {
		return nil, fmt.Errorf("cannot round %s: %w", n, err)
	}
	return d, nil
}

func converter(to value.Type) function {
	return func(args ...any) (any, error) {
		s, ok := asScalar(args[0])
		if !ok {
			return nil, expected("a number or text", args[0])
		}
		s, err := value.Converter{Type: to}.Convert(s)
		if err != nil {
			return nil, err
		}
		return box(s), nil
	}
}

var (
	toDecimal    = converter(value.TypeDecimal)
	parseInteger = converter(value.TypeInt)
)

// toInteger drops the fraction of a number. Text must be a whole number.
func toInteger(args ...any) (any, error) {
	n, ok := asNumber(args[0])
	if !ok {
		return parseInteger(args...)
	}
	d, finite := n.Decimal()
	d, _ = d.Round(0, value.TowardZero)
	if whole := integerOf(d); whole != nil && finite {
		return whole, nil
	}
	return nil, overflow("%s", n)
}

// counted returns the number that some text is, and any other value as it is.
func counted(v any) any {
	if text, ok := v.(string); ok {
		if n, ok := value.OfText([]byte(text)).Number(); ok {
			return box(n)
		}
	}
	return v
}

func sum(args ...any) (any, error) {
	list, ok := asList(args[0])
	if !ok {
		return nil, expected("a list", args[0])
	}
	var total any = 0
	if len(list) > 0 && reflect.TypeOf(list[0]) == reflect.TypeFor[time.Duration]() {
		total = time.Duration(0)
	}
	return addAll(total, list)
}

func addAll(total any, list []any) (_ any, err error) {
	for i := 0; i < len(list) && err == nil; i++ {
		total, err = add.apply(total, counted(list[i]))
	}
	return total, err
}

// average returns a function of numbers and lists of them, at any depth: the mean of those that pick chooses. Of none
// it gives 0.
func average(pick func(numbers []any) ([]any, error)) function {
	return func(args ...any) (any, error) {
		numbers := appendLeaves(nil, args)
		for i, item := range numbers {
			numbers[i] = counted(item)
		}
		if len(numbers) == 0 {
			return value.Decimal{}, nil
		}
		numbers, err := pick(numbers)
		if err != nil {
			return nil, err
		}
		total, err := addAll(value.Decimal{}, numbers) // a decimal does not overflow where integers would
		if err != nil {
			return nil, err
		}
		return divide.apply(total, len(numbers))
	}
}

func appendLeaves(leaves, items []any) []any {
	for _, item := range items {
		if list, ok := asList(bytesAsText(item)); ok {
			leaves = appendLeaves(leaves, list)
		} else {
			leaves = append(leaves, item)
		}
	}
	return leaves
}

func every(numbers []any) ([]any, error) { return numbers, nil }

func middle(numbers []any) ([]any, error) {
	numbers, err := sorted([]any{numbers}, itself)
	return numbers[(len(numbers)-1)/2 : len(numbers)/2+1], err
}

// extreme takes values and lists of them, at any depth. Of none it gives nil. If all are numbers or text that is one, they are
// compared as numbers. The result is text only if all are.
func extreme(sign int) function {
	return func(args ...any) (any, error) {
		items := appendLeaves(nil, args)
		if len(items) == 0 {
			return nil, nil
		}
		keys := countedIfAll(items)
		best := 0
		for i := 1; i < len(keys); i++ {
			order, err := compare(keys[i], keys[best])
			if err != nil {
				return nil, err
			}
			if order*sign > 0 {
				best = i
			}
		}
		if slices.ContainsFunc(items, isNumber) {
			return keys[best], nil
		}
		return items[best], nil
	}
}

// countedIfAll returns the items as numbers, or as they are if one is no number.
func countedIfAll(items []any) []any {
	if !slices.ContainsFunc(items, isText) {
		return items
	}
	numbers := make([]any, len(items))
	for i, item := range items {
		numbers[i] = counted(item)
		if !isNumber(numbers[i]) {
			return items
		}
	}
	return numbers
}

func isNumber(v any) bool {
	_, ok := asNumber(v)
	return ok
}

var errOverflow = errors.New("does not fit in 64 bits")

func overflow(format string, args ...any) error {
	return fmt.Errorf("%s %w", fmt.Sprintf(format, args...), errOverflow)
}
