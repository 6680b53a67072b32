package expression

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/builtin"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/topology/value"
)

// function must not keep its list of arguments.
type function = func(args ...any) (any, error)

// functions take the place of those of the library that would round a number, wrap an integer, count bytes or ask the
// machine for its zones. The library has checked the number of their arguments.
var functions = map[string]function{
	"abs":         absolute,
	"ceil":        toWhole(value.Ceiling, math.Ceil),
	"floor":       toWhole(value.Floor, math.Floor),
	"round":       round,
	"int":         toInteger,
	"float":       converter(value.TypeFloat),
	"string":      toText,
	"min":         extreme(-1),
	"max":         extreme(+1),
	"sum":         sum,
	"mean":        average(every),
	"median":      average(middle),
	"sort":        func(args ...any) (any, error) { return sorted(args, itself) },
	"sortBy":      sortPairs,
	"groupBy":     groupPairs,
	"fromPairs":   fromPairs,
	"uniq":        distinct,
	"fromJSON":    fromJSON,
	"toJSON":      toJSON,
	"indexOf":     searching(strings.Index),
	"lastIndexOf": searching(strings.LastIndex),
	"now":         now,
	"timezone":    toZone,
	"duration":    toDuration,
}

// library returns one of the library's own functions.
func library(name string) function { return builtin.Builtins[builtin.Index[name]].Func }

func expected(want string, found any) error {
	return fmt.Errorf("expected %s, but found %s", want, kindOf(found))
}

// typeOf calls a decimal a float, which is the language's name for a number with a fraction.
func typeOf(args ...any) (any, error) {
	if _, ok := args[0].(value.Decimal); ok {
		return "float", nil
	}
	return builtin.Type(args[0]), nil
}

// toText writes a value as it would appear in JSON, without quotes. nil stays nil, and a duration has its units.
func toText(args ...any) (any, error) {
	switch v := bytesAsText(args[0]).(type) {
	case nil, string:
		return v, nil
	case time.Time:
		return value.OfTime(v).String(), checkDated(v)
	case fmt.Stringer:
		return v.String(), nil
	}
	return toJSON(args...)
}

func itself(item any) any { return item }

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

// groupPairs groups pairs of a key and an item. Its result is of the type that the library's groupBy gives.
func groupPairs(args ...any) (any, error) {
	groups, keys := map[any][]any{}, mapKeys{}
	for _, pair := range args[0].([]any) {
		key, item := keys.of(pair.([]any)[0]), pair.([]any)[1]
		if key != nil && !reflect.TypeOf(key).Comparable() {
			return nil, fmt.Errorf("cannot group by %s", kindOf(key))
		}
		groups[key] = append(groups[key], item)
	}
	return groups, nil
}

func fromPairs(args ...any) (any, error) {
	list, ok := asList(args[0])
	if !ok {
		return nil, expected("a list", args[0])
	}
	list, keys := slices.Clone(list), mapKeys{}
	for i, item := range list {
		if pair, ok := asList(item); ok && len(pair) == 2 {
			list[i] = []any{keys.of(pair[0]), pair[1]}
		}
	}
	return library("fromPairs")(list)
}

// distinct tells items apart by their JSON, which takes linear time.
func distinct(args ...any) (any, error) {
	list, ok := asList(args[0])
	if !ok {
		return nil, expected("a list", args[0])
	}
	kept, seen := []any{}, map[string]bool{}
	for _, item := range list {
		key, err := jsonrow.AppendAny(nil, withLeaves(item, keyOf))
		if err != nil {
			return nil, err
		}
		if !seen[string(key)] {
			kept = append(kept, item)
			seen[string(key)] = true
		}
	}
	return kept, nil
}

func fromJSON(args ...any) (any, error) {
	text, ok := bytesAsText(args[0]).(string)
	if !ok {
		return nil, expected("text", args[0])
	}
	parsed, err := jsonrow.ParseValue([]byte(text))
	return withInts(parsed), err
}

func toJSON(args ...any) (any, error) {
	var undated error
	text, err := jsonrow.AppendAny(nil, withLeaves(args[0], func(leaf any) any {
		if t, ok := leaf.(time.Time); ok && isTimeOfDay(t) {
			undated = errNoDate
		}
		return leaf
	}))
	return string(text), cmp.Or(undated, err)
}

// hasLeaf reports whether any value or key, at any depth, matches.
func hasLeaf(item any, matches func(leaf any) bool) (found bool) {
	withLeaves(item, func(leaf any) any {
		found = found || matches(leaf)
		return nil
	})
	return found
}

// withLeaves copies lists and maps, with what replace returns for each other value and each key. It gives the maps of
// groupBy and fromPairs the text keys that JSON needs.
func withLeaves(item any, replace func(leaf any) any) any {
	if _, ok := item.([]byte); ok {
		return replace(item)
	}
	if list, ok := asList(item); ok {
		items := make([]any, len(list))
		for i, item := range list {
			items[i] = withLeaves(item, replace)
		}
		return items
	}
	v := reflect.ValueOf(item)
	if v.Kind() != reflect.Map {
		return replace(item)
	}
	entries := make(map[string]any, v.Len())
	for key, item := range v.Seq2() {
		entries[fmt.Sprint(replace(key.Interface()))] = withLeaves(item.Interface(), replace)
	}
	return entries
}
