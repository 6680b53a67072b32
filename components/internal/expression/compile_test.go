package expression

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestLoopsChainsAndVariables(t *testing.T) {
	wantValues(t, eval, map[string]string{
		`[find(tags, # > "a"), findIndex(tags, # == "a"), findLastIndex(tags, # == "a"), findLast([1, 2, 3], # < 3), find(tags, # == "c")]`: `["b",0,2,2,null]`,
		`[all([], false), any([], true), none(tags, # == "c"), one(tags, # == "a"), one(tags, # == "b"), any(fromJSON("{}"), true)]`:        `[true,false,true,false,true,false]`,
		`map(tags, let outer = #; string(#index) + join(map(1..2, outer + string(#))))`:                                                     `["0a1a2","1b1b2","2a1a2"]`,
		`map(1..3, reduce(1..#, #acc + #, # * 10))`: `[11,23,36]`,
		`map(1..3, # + 1) == map(1..3, # * 1 + 1) && reduce(tags, #acc + #) + reduce(tags, # + #acc + "!") == "abaaba!!"`: `true`,
		`[1, none?.Add(count), none?.[count], none?.a.Format(type), user?.id > 0, {a: 1, a: 2}]`:                          `[1,null,null,null,true,{"a":1}]`,
		`[groupBy(tags, #).c ?? "absent", date.In(timezone("Asia/Tokyo") ?? nil).Hour()]`:                                 `["absent",21]`,
	})
	wantErrors(t, eval, map[string]string{
		`date.Add(duration())`: "compile: at column 10",
		`any(user, # > 1)`:     "expected a list, but found a map",
		`count && true`:        `at column 7 of "count && true": expected true or false, but found an integer`,
		`reduce([], #acc + #)`: "no initial value",
		`date.AddDate(1)`:      "expected 3, got 1",
	})
}

// An operator has a shortcut for values that are not boxed, which must change nothing.
func TestShortcutsAgreeWithTheFunctionsOfBoxedValues(t *testing.T) {
	anything := rapid.OneOf(
		rapid.SampledFrom([]any{
			nil, true, 0, 3, -3, math.MinInt64, uint64(math.MaxUint64), decimal("3.0"), decimal("0.00"), decimal("-1e-30"), 3.0, math.NaN(), math.MaxFloat64,
			"", "3", strings.Repeat("3", maxView+1), []byte("3"), time.Duration(0), time.Unix(3, 0).UTC(),
		}),
		rapid.Int().AsAny(), rapid.Float64().AsAny(),
	)
	operators := map[string]operator{"<": ordering("<"), ">=": ordering(">="), "!=": func(a, b any) (any, error) { return !equal(a, b), nil }}
	for symbol, o := range calculations {
		operators[symbol] = o.apply
	}
	for symbol, apply := range operators {
		e, err := Compile("a "+symbol+" b", []string{"a", "b"})
		if err != nil {
			t.Fatal(err)
		}
		rapid.Check(t, func(t *rapid.T) {
			a, b := anything.Draw(t, "a"), anything.Draw(t, "b")
			got, err := evalAny(e, values{a, b})
			want, wantErr := apply(a, b)
			if wantErr == nil && relations[symbol] != nil {
				wantErr = e.checkKinds(a, b, isEquality(symbol))
			}
			if (err != nil) != (wantErr != nil) || err == nil && fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", want) {
				t.Fatalf("%s gave %#v, %v; want %#v, %v", symbol, got, err, want, wantErr)
			}
		})
	}
}

func TestNoCommonValueIsBoxed(t *testing.T) {
	var record Record = values{"view", int64(503), decimal("19.99"), 0.25, nil}
	e, err := CompileCondition(`kind != "scroll" && kind in ["view", "click"] && kind startsWith "v" && len(trim(kind)) == 4 && status in 500..599 && `+
		`status * 1000 + price / 2 > -1 && !(rate * 2 < 0.5) && (none ?? status) > 0 && none == nil && (let n = div(status, 2); n > 1 ? true : false)`,
		[]string{"kind", "status", "price", "rate", "none"})
	if err != nil {
		t.Fatal(err)
	}
	allocations := testing.AllocsPerRun(10, func() {
		if holds, err := e.Test(record); !holds {
			t.Fatal(holds, err)
		}
	})
	if allocations > 0 {
		t.Errorf("it made %v allocations", allocations)
	}
}

func TestALoopPaysForEachPartAndCopiesNoField(t *testing.T) {
	wantValues(t, eval, map[string]string{`count(1..1400, count(1..1000, count > 0) > 0)`: "1400"})
	wantErrors(t, eval, map[string]string{"count(1..600, {" + strings.Repeat("big;", 9980) + "true})": "steps"})
	e, err := Compile(`let s = text; len(map(1..200, [s, s, s, text, text, text]))`, []string{"text"})
	if err != nil {
		t.Fatal(err)
	}
	var record Record = values{strings.Repeat("x", maxView)}
	// Each turn makes a list, and boxes it.
	if allocations := testing.AllocsPerRun(1, func() { _, err = e.Eval(record) }); allocations > 3*200 || err != nil {
		t.Errorf("it made %v allocations, with the error %v", allocations, err)
	}
}
