package expression

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/expr-lang/expr/builtin"

	"github.com/galestream/gale/components/jsonrow"
)

// functions take the place of those of the library that would round or wrap an integer. The library has
// checked the number of their arguments.
var functions = map[string]function{
	"abs":      numeric(absolute, math.Abs),
	"ceil":     numeric(unchanged, math.Ceil),
	"floor":    numeric(unchanged, math.Floor),
	"round":    numeric(unchanged, math.Round),
	"int":      toInteger,
	"string":   toText,
	"min":      extreme(-1),
	"max":      extreme(+1),
	"sum":      sum,
	"sort":     func(args ...any) (any, error) { return sorted(args, func(item any) any { return item }) },
	"sortBy":   sortPairs,
	"uniq":     distinct,
	"fromJSON": fromJSON,
	"toJSON":   toJSON,
}

func expected(want string, found any) error {
	return fmt.Errorf("expected %s, but found %s", want, kindOf(found))
}

// numeric returns a function of one number, which keeps an integer exact.
func numeric(ofInteger func(integer) integer, ofFloat func(float64) float64) function {
	return func(args ...any) (any, error) {
		if n, ok := asInteger(args[0]); ok {
			return ofInteger(n).value(), nil
		}
		if f, ok := args[0].(float64); ok {
			return ofFloat(f), nil
		}
		return nil, expected("a number", args[0])
	}
}

func absolute(n integer) integer  { return integer{false, n.magnitude} }
func unchanged(n integer) integer { return n }

func toInteger(args ...any) (any, error) {
	switch v := bytesAsText(args[0]).(type) {
	case string:
		if n, err := strconv.ParseInt(v, 10, 64); err == nil {
			return narrow(n), nil
		}
		if n, err := strconv.ParseUint(v, 10, 64); err == nil {
			return n, nil
		}
		return nil, fmt.Errorf("%.80q is not an integer of 64 bits", v)
	case float64:
		if v >= -(1<<63) && v < 1<<64 {
			return integer{v < 0, uint64(math.Abs(v))}.value(), nil
		}
		return nil, overflow("%v", v)
	}
	if n, ok := asInteger(args[0]); ok {
		return n.value(), nil
	}
	return nil, expected("a number or text", args[0])
}

// toText writes a value as it would appear in JSON, without quotes. nil stays nil.
func toText(args ...any) (any, error) {
	switch v := bytesAsText(args[0]).(type) {
	case nil, string:
		return v, nil
	case time.Time:
		return v.Format(time.RFC3339Nano), nil
	case fmt.Stringer:
		return v.String(), nil
	}
	return toJSON(args...)
}

func toTime(args ...any) (any, error) {
	switch v := bytesAsText(args[0]).(type) {
	case time.Time:
		return v, nil
	case int:
		return time.UnixMilli(int64(v)).UTC(), nil
	case string:
		if t, err := time.Parse(time.RFC3339, v); err == nil {
			return t, nil
		}
		if len(v) > 100 {
			return nil, fmt.Errorf("invalid date %.100q", v)
		}
		return builtin.Builtins[builtin.Index["date"]].Func(v)
	}
	return nil, expected("text, a time or whole milliseconds since 1970", args[0])
}

// extreme takes values, lists of them, or both. Of none it gives nil.
func extreme(sign int) function {
	return func(args ...any) (any, error) {
		var items []any
		for _, arg := range args {
			if list, ok := asList(bytesAsText(arg)); ok {
				items = append(items, list...)
			} else {
				items = append(items, arg)
			}
		}
		if len(items) == 0 {
			return nil, nil
		}
		best := items[0]
		for _, item := range items[1:] {
			order, err := compare(item, best)
			if err != nil {
				return nil, err
			}
			if order*sign > 0 {
				best = item
			}
		}
		return best, nil
	}
}

func sum(args ...any) (total any, err error) {
	list, ok := asList(args[0])
	if !ok {
		return nil, expected("a list", args[0])
	}
	total = 0
	for i := 0; i < len(list) && err == nil; i++ {
		total, err = add(total, list[i])
	}
	return total, err
}

// sorted takes a list and, if it likes, "asc" or "desc".
func sorted(args []any, key func(item any) any) (list []any, err error) {
	list, ok := asList(args[0])
	if !ok {
		return nil, expected("a list", args[0])
	}
	sign := 1
	if len(args) > 1 && args[1] != "asc" {
		sign = -1
		if args[1] != "desc" {
			return nil, errors.New(`the order must be "asc" or "desc"`)
		}
	}
	list = slices.Clone(list)
	slices.SortStableFunc(list, func(a, b any) int {
		order, fault := compare(key(a), key(b))
		err = cmp.Or(err, fault)
		return sign * order
	})
	return list, err
}

// sortPairs sorts pairs of a key and an item, and returns the items.
func sortPairs(args ...any) (any, error) {
	list, err := sorted(args, func(pair any) any { return pair.([]any)[0] })
	for i, pair := range list {
		list[i] = pair.([]any)[1]
	}
	return list, err
}

// distinct tells items apart by their JSON, which takes linear time.
func distinct(args ...any) (any, error) {
	list, ok := asList(args[0])
	if !ok {
		return nil, expected("a list", args[0])
	}
	kept, seen := []any{}, map[any]bool{}
	for _, item := range list {
		key, err := toJSON(item)
		if err != nil {
			return nil, err
		}
		if !seen[key] {
			kept = append(kept, item)
			seen[key] = true
		}
	}
	return kept, nil
}

func fromJSON(args ...any) (any, error) {
	text, ok := bytesAsText(args[0]).(string)
	if !ok {
		return nil, expected("text", args[0])
	}
	value, err := jsonrow.ParseValue([]byte(text))
	return withInts(value), err
}

func toJSON(args ...any) (any, error) {
	text, err := jsonrow.AppendAny(nil, withTextKeys(args[0]))
	return string(text), err
}

// withTextKeys copies a value, and gives the maps of groupBy and fromPairs the keys that JSON needs.
func withTextKeys(value any) any {
	if list, ok := value.([]any); ok {
		items := make([]any, len(list))
		for i, item := range list {
			items[i] = withTextKeys(item)
		}
		return items
	}
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Map {
		return value
	}
	entries := make(map[string]any, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		entries[fmt.Sprint(entry.Key().Interface())] = withTextKeys(entry.Value().Interface())
	}
	return entries
}
