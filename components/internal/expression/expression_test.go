package expression

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/topology/value"
)

type values []any

func (v values) Value(field int) any { return v[field] }

func (v values) Scalar(field int) value.Scalar {
	if text, ok := v[field].(string); ok {
		return viewOf(text)
	}
	if s, ok := value.Of(v[field]); ok {
		return s
	}
	return value.OfKind(value.KindOther)
}

func evalAny(e *Expression, record Record) (any, error) {
	result, err := e.Eval(record)
	return result.Any(), err
}

var fields = []string{"big", "max", "min", "count", "len", "type", "date", "user-id", "geo.city.name", "none", "tags", "user", "key", "in", "long"}

func sample() values {
	return values{
		int64(1<<53 + 1), uint64(math.MaxUint64), int64(math.MinInt64), int64(3), 2.5, "view", time.Date(2030, 3, 1, 12, 0, 0, 0, time.UTC),
		int64(7), "Oslo", nil, []any{"a", "b", "a"}, map[string]any{"id": int64(1<<53 + 1)}, []byte("k1"), true, longText,
	}
}

var longText = strings.Repeat("x", 1<<20)

func eval(text string) (any, error) { return evalOn(text, fields, sample()) }

func evalOn(text string, fields []string, record values) (any, error) {
	e, err := Compile(text, fields)
	if err != nil {
		return nil, fmt.Errorf("compile: %w", err)
	}
	return evalAny(e, record)
}

// over returns an eval for a record with these fields.
func over(record map[string]any) func(string) (any, error) {
	return func(text string) (any, error) {
		names := slices.Sorted(maps.Keys(record))
		row := make(values, len(names))
		for i, name := range names {
			row[i] = withLeaves(record[name], itself) // a copy, since an evaluation may modify it
		}
		return evalOn(text, names, row)
	}
}

// wantValues compares the JSON of each expression's result.
func wantValues(t *testing.T, eval func(string) (any, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		value, err := eval(text)
		if got, _ := toJSON(value); err != nil || got != want {
			t.Errorf("%s\ngave %s, %v\nwant %s", text, got, err, want)
		}
	}
}

func wantErrors(t *testing.T, eval func(string) (any, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if value, err := eval(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s\ngave %.80v, %v\nwant %s", text, value, err, want)
		}
	}
}

func TestValues(t *testing.T) {
	wantValues(t, eval, map[string]string{
		`[groupBy(1..3, # % 2), fromPairs([["a", 1]])]`:                                                                         `[{"0":[2],"1":[1,3]},{"a":1}]`,
		`[big + 1, big * 2, max - 1, -min, abs(min), max + min]`:                                                                `[9007199254740994,18014398509481986,18446744073709551614,9223372036854775808,9223372036854775808,9223372036854775807]`,
		`[big == 9007199254740992.0, big > 9007199254740992.0, max == -1, max > 0]`:                                             `[false,true,false,true]`,
		`[max == 18446744073709551615, max == 0xFFFFFFFFFFFFFFFF, min == -9223372036854775808]`:                                 `[true,true,true]`,
		`["é", {18446744073709551615: 18446744073709551614}]`:                                                                   `["é",{"18446744073709551615":18446744073709551614}]`,
		`[max in [-1], big in [9007199254740992.0], 3.0 in [3], [max] == [-1], {a: 1} == {a: 1.0}]`:                             `[false,false,true,false,true]`,
		`[7 / 2, big / 1, div(-7, 2), -7 % 2, 2 ** 63, 2 ** -1, len % 2]`:                                                       `[3.5,9007199254740993,-3,-1,9223372036854775808,0.5,0.5]`,
		`[max(max, 1), min([max, big]), round(big), int("18446744073709551615"), int(-len)]`:                                    `[18446744073709551615,9007199254740993,9007199254740993,18446744073709551615,-2]`,
		`[sum([big, 1]), sum([user], .id), sort([max, -2, 0]), uniq([max, -1, max])]`:                                           `[9007199254740994,9007199254740993,[-2,0,18446744073709551615],[18446744073709551615,-1]]`,
		`sortBy([{n: 1}, {n: max}], .n, "desc") | map(.n)`:                                                                      `[18446744073709551615,1]`,
		`[fromJSON("[9007199254740993]")[0] == big, toJSON(user), string(max), string(none)]`:                                   `[true,"{\"id\":9007199254740993}","18446744073709551615",null]`,
		`[count(tags, # == "a") + count, len(tags) * len, type(type), date(date) == date]`:                                      `[5,7.5,"string",true]`,
		`[$env["user-id"], $env["in"], geo.city.name, user.id, len($env)]`:                                                      `[7,true,"Oslo",9007199254740993,15]`,
		`[none == nil, none ?? 1, none?.a.b, user.missing, none != 0, none contains "a", 1 in none]`:                            `[true,1,null,null,true,false,false]`,
		`[key == "k1", key startsWith "k", string(key), key in ["k1"], type matches "^v"]`:                                      `[true,true,"k1",true,true]`,
		`[date.Month() == 3, date + duration("1h") > date, date(1000).Unix(), date.AddDate(count, 0, 0).Year()]`:                `[true,true,1,2033]`,
		`[date.In(timezone("UTC")).Hour(), date("1/2/2030", "2/1/2006").UnixMilli(), (date - date).Seconds()]`:                  `[12,1896134400000,0]`,
		`[1 < count + 1 < 5, big in 0..max, len in 1..3, count not in 1..2, 1..count, (count > 5) ?: 1]`:                        `[true,true,false,true,[1,2,3],1]`,
		`[count * duration("1s"), duration("1s") - duration("2s"), 0 * duration("-1s")]`:                                        `[3000000000,-1000000000,0]`,
		`[len("héllo"), indexOf("héllo", "l"), "héllo"[0:3], join(take(split("héllo", ""), 2))]`:                                `[5,2,"hél","hé"]`,
		`let twice = count * 2; if twice > 5 { upper(type) + "!" } else { nil }`:                                                `"VIEW!"`,
		`[reduce(1..4, #acc * #), filter(tags, # != "a"), split("a b", " ") == tags[:2], "id" in user, all(tags, len(#) == 1)]`: `[24,["b"],true,true,true]`,
		`[join(tags, "-"), repeat("a", count), mean([1, count]), groupBy(tags, #).b, flatten([[1], [2]]), count([true])]`:       `["a-b-a","aaa",2,["b"],[1,2],1]`,
	})
}

func TestErrors(t *testing.T) {
	const spendMost = `any(1..75, long startsWith "y"); ` // in no time, which keeps the endless cases short
	wantErrors(t, eval, map[string]string{
		`count > 1 && amout > 2`: `compile: at column 14 of "count > 1 && amout > 2": unknown field "amout"; the input has ["big"`,
		"count > 1 &&\n  )":      "compile: at line 2, column 3",
		`$env["nope"]`:           `unknown field "nope"`,
		`none == null`:           "write nil",
		`lenn(tags)`:             `compile: at column 1 of "lenn(tags)": unknown function`,
		`"a" + 1`:                "compile: at column 5",
		`type matches "("`:       "compile: at column",
		`18446744073709551616`:   "compile: at column",
		`let tags = 1; tags`:     "has the name of a field",
		`(let x = 1; x) + x`:     "compile: at column 18",
		`abs()`:                  "compile: at column 1",
		`count + (max + 1)`:      `at column 14 of "count + (max + 1)": 18446744073709551615 + 1 does not fit in 64 bits`,
		`min - 1`:                "does not fit",
		`-max`:                   "does not fit",
		`sum([max, 1])`:          "does not fit",
		`int(1e20)`:              "does not fit",
		`big * duration("1s")`:   "does not fit",
		`duration("1s") * max`:   "does not fit",
		`2 ** 64`:                "does not fit",
		`len / 0`:                "division by zero",
		`float(1e308) * 10`:      "not a finite number",
		`none > 1`:               "cannot compare nil and an integer; give a default with ??",
		`type > 1`:               "cannot compare text and an integer",
		`upper(none)`:            "expected text, but found nil",
		`date.Year`:              "must be called",
		`min..max`:               "steps",
		spendMost + `reduce(1..50, [#acc, #acc], 0)`:                       "steps",
		spendMost + `reduce(1..50, #acc + #acc, "x")`:                      "steps",
		`reduce(1..99, [#acc], 0)`:                                         "nests more than",
		`any(1..999, long contains "y")`:                                   "steps",
		`repeat(long, 1000)`:                                               "memory budget",
		strings.Repeat("(", 60) + "true" + strings.Repeat(" ?: true)", 60): "more than 10000 parts",
		spendMost + `let l = 1..999; any(l, any(l, any(l, # < 0)))`:        "steps",
	})
}

type spy struct{ asked []int }

func (*spy) Scalar(int) value.Scalar { return value.OfKind(value.KindList) }

func (s *spy) Value(field int) any {
	s.asked = append(s.asked, field)
	return int64(len(s.asked))
}

func TestOnlyTheFieldsReachedAreLoadedAndOnlyOnce(t *testing.T) {
	e, err := Compile(`b + b > 0 ? b : c`, []string{"a", "b", "c"})
	if err != nil {
		t.Fatal(err)
	}
	var record spy
	for want := 1; want <= 2; want++ {
		if got, err := evalAny(e, &record); got != want || len(record.asked) != want || record.asked[want-1] != 1 {
			t.Fatalf("got %v, %v after asking for %v", got, err, record.asked)
		}
	}
}

func TestArithmeticAgreesWithBigNumbers(t *testing.T) {
	edges := rapid.SampledFrom([]any{0, 1, -1, 2, int64(1 << 53), int64(1<<53 + 1), int64(math.MinInt64), int64(math.MaxInt64), uint64(1 << 63), uint64(math.MaxUint64)})
	integers := rapid.OneOf(edges, rapid.Int64().AsAny(), rapid.Uint64().AsAny())
	exact := func(value any) *big.Int {
		n, _ := new(big.Int).SetString(fmt.Sprint(value), 10)
		return n
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := integers.Draw(t, "a"), integers.Draw(t, "b")
		x, y := exact(a), exact(b)
		wants := map[string]*big.Int{"a + b": new(big.Int).Add(x, y), "a - b": new(big.Int).Sub(x, y), "a * b": new(big.Int).Mul(x, y)}
		if y.Sign() != 0 {
			wants["div(a, b)"], wants["a % b"] = new(big.Int).QuoRem(x, y, new(big.Int))
		}
		rounded, _ := y.Float64()
		wants["a < b ? -1 : a == b ? 0 : 1"] = big.NewInt(int64(x.Cmp(y)))
		wants["a < f ? -1 : f == a ? 0 : 1"] = big.NewInt(int64(new(big.Float).SetInt(x).Cmp(big.NewFloat(rounded))))
		for text, want := range wants {
			e, err := Compile(text, []string{"a", "b", "f"})
			if err != nil {
				t.Fatal(err)
			}
			got, err := evalAny(e, values{a, b, rounded})
			if fits := want.IsInt64() || want.IsUint64(); fits != (err == nil) || fits && fmt.Sprint(got) != want.String() {
				t.Fatalf("%s gave %v, %v; want %v", text, got, err, want)
			}
		}
	})
}

func FuzzCompileNeverPanics(f *testing.F) {
	for _, seed := range []string{`sortBy(tags, #, "asc")[0] ?: geo.city.name`, `1 < sum(1..3, # * 18446744073709551615) < len($env)`, `let a = user?.id; a in [1] || date.Year() > div(1, 2)`, `round(decimal("1.5") ** 2 % 0.7, 1) in groupBy([1.0], #)`, `date(type?.[1:], "15:04", "UTC").Format(type[-1])`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := eval(text); err != nil && strings.Contains(err.Error(), "goroutine ") && !strings.Contains(text, "goroutine ") {
			t.Fatal(err)
		}
	})
}
func BenchmarkEval(b *testing.B) {
	names := []string{"kind", "status", "micros", "price", "ts", "day", "path", "tags"}
	var record Record = values{"view", int64(503), int64(1234567), decimal("19.99"), "2030-03-01T12:00:00Z", "01/03/2030", "/api/v1/users", []any{"a", "b"}}
	for _, text := range []string{
		`kind == "view" && status >= 500`, `price > 9.5 && kind in ["view", "click"]`, `price * status + 0.5`, `micros / 1000`, `micros / 7`,
		`round(price * 100)`, `date(ts).Hour()`, `date(day, "02/01/2006").UnixMilli()`, `date(ts).Format("2006-01-02")`, `date(ts) + duration("1h")`,
		`split(path, "/")[1] + path[0:4]`, `any(tags, # == "b")`,
	} {
		e, err := Compile(text, names)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(text, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := e.Eval(record); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
