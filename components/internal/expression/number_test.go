package expression

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/expr-lang/expr/builtin"
	"pgregory.net/rapid"

	"github.com/galestream/gale/topology/value"
)

func decimal(text string) value.Decimal {
	d, err := value.ParseDecimal(text)
	if err != nil {
		panic(err)
	}
	return d
}

var order = over(map[string]any{
	"price": decimal("19.99"), "fee": decimal("0.10"), "two": decimal("2.0"), "long": decimal("12345678901234567890.123456789"),
	"items": []any{map[string]any{"p": decimal("0.10"), "n": int64(3)}, map[string]any{"p": decimal("0.1"), "n": int64(2)}},
	"f":     0.1, "nan": math.NaN(), "d": 1500 * time.Millisecond, "none": nil, "texts": []any{"9.50", "100.00", " 7"},
})

func TestDecimalsAreExact(t *testing.T) {
	wantValues(t, order, map[string]string{
		`[int(19.99 * 100), int(price * 100), 0.1 + 0.2 == 0.3, 1.10 + 2.20, 1.50, -1.50, +1.50, 1_000.5, .5, 1e3]`:                                  `[1999,1999,true,3.30,1.50,-1.50,1.50,1000.5,0.5,1000]`,
		`[long, long + 1, long - long, string(long), string(fee), toJSON([fee])]`:                                                                    `[12345678901234567890.123456789,12345678901234567891.123456789,0.000000000,"12345678901234567890.123456789","0.10","[0.10]"]`,
		`[sum(items, .p * .n), sum([0.1, 0.2]), sum([]), reduce(items, #acc + .p, 0), fromJSON("1.10") * 3]`:                                         `[0.50,0.3,0,0.20,3.30]`,
		`[price % 1, price % 0.05, -price % 2, 5.5 % 2, round(price) % 3]`:                                                                           `[0.99,0.04,-1.99,1.5,2]`,
		`[1999 / 100, 1999 / 100 * 100 == 1999, 10.00 / 4, 1 / 3, price / 3, 1 / 8]`:                                                                 `[19.99,true,2.50,0.3333333333333333,6.663333333333333,0.125]`,
		`[1.1 ** 2, 1.5 ** 0, 4 ** 0.5, 1.0001 ** 10000 > 2.718, 10 ** 19, 0 ** 0, (-1) ** 18446744073709551615]`:                                    `[1.21,1,2,true,10000000000000000000,1,-1]`,
		`[abs(-fee), floor(price), ceil(price), floor(-price), ceil(-fee), round(2.5), round(-2.5), int(-price)]`:                                    `[0.10,19,20,-20,0,3,-3,-19]`,
		`[round(1.005, 2), round(-1.005, 2), round(2.5, 2), round(5, 2), round(1250, -2), round(price, two - 1)]`:                                    `[1.01,-1.01,2.50,5.00,1300,20.0]`,
		`[round(float(2.675), 2), round(float(1.005), 2), round(2 / 3, 2), int(round(float(19.989), 2) * 100)]`:                                      `[2.68,1.01,0.67,1999]`,
		`[f + 0.2, f == fee, f in [0.1], fee in [0.1], two in [2], two in 1..3, price in 1..30, long > 12345678901234567890]`:                        `[0.30000000000000004,true,true,true,true,true,false,true]`,
		`[min(price, fee, 1), max([price, 19.990, f]), sort([price, 3, f, -0.5]), uniq([1.0, 1, 1.50, 1.5, f, fee, [1], [1.0]])]`:                    `[0.10,19.99,[-0.5,0.1,3,19.99],[1.0,1.50,0.1,[1]]]`,
		`let g = groupBy(items, .p); [keys(g), len(g[0.100]), len(g[f]), fee in g, len(get(g, fee)), g == groupBy(items, f)]`:                        `[[0.1],2,2,true,2,true]`,
		`[groupBy([1, 1.0, two], #), fromPairs([[1.50, "a"], [1.5, "b"]])[1.500]]`:                                                                   `[{"1":[1,1.0],"2":[2.0]},"b"]`,
		`[mean(0.1, 0.2), mean([1, [2, 2]]), median([0.1, 9, 0.2, 0]), median(3, 1, 2), mean([]), mean(18446744073709551615, 18446744073709551615)]`: `[0.15,1.6666666666666667,0.15,2,0,18446744073709551615]`,
		`[decimal("1.10") * 3, decimal(f) + 0.2, decimal(" 5 "), decimal(none), decimal("")]`:                                                        `[3.30,0.3,5,null,null]`,
		`[int("1.0"), int(" 7 "), int("1e3"), int(""), int(none) ?? 0, float(" 1.5"), float(price), float("")]`:                                      `[1,7,1000,null,0,1.5,19.99,null]`,
		`[sum(texts), mean(texts[:2]), max(texts), min(texts[0], 10), max(texts, "a")]`:                                                              `[116.50,54.75,"100.00",9.50,"a"]`,
		`[sum(split("1,2", ",")) > 2, max(trim(texts[0]), 5) + 1, mean("1", "2"), max([5, 7], 9, [[3, 12]])]`:                                        `[true,10.50,1.5,12]`,
		`[items[two - 1].n, take(texts, two), 1..two, repeat("a", two), bitand(two, 3), texts[:two / 2]]`:                                            `[2,["9.50","100.00"],[1,2],"aa",2,["9.50"]]`,
		`3.14159265358979323846264338327950288419716939937510`:                                                                                       `3.141592653589793`,
	})
	wantErrors(t, order, map[string]string{
		`1e308 * 10`:                        "1e+308 * 10 is beyond the range of a decimal",
		`1e308 / 3e-9`:                      "not a finite number",
		`price / 0.00`:                      "division by zero",
		`price % 0`:                         "division by zero",
		`price + none`:                      "cannot apply + to a decimal and nil",
		`price > "1"`:                       "cannot compare a decimal and text",
		`div(price, 2)`:                     "cannot apply div to a decimal",
		`int("1.5")`:                        `"1.5" is not a whole number`,
		`int(nan)`:                          "does not fit",
		`float("NaN")`:                      `"NaN" is not a number`,
		`decimal("1,5")`:                    "has a comma",
		`decimal(items)`:                    "found a list",
		`decimal()`:                         "compile: at column 1",
		`decimal(1) + "a"`:                  "compile: at column 12",
		`round(nan, 2)`:                     "expected a finite number, but found NaN",
		`round(price, 0.5)`:                 "a whole number of places",
		`round("1", 2)`:                     "compile: at column 1",
		`round(1, 2, 3)`:                    "compile: at column 1",
		`"a" % 2`:                           "compile: at column 5",
		`1.5 + "a"`:                         "compile: at column 5",
		`sum(["a"])`:                        "cannot apply + to an integer and text",
		`groupBy(items, #)`:                 "cannot group by a map",
		`price.Rat().Num()`:                 "a decimal has no method Rat",
		`any(1..999999, long % 1e-300 > 1)`: "steps",
	})
}

func TestResultsHaveTheirKind(t *testing.T) {
	for text, want := range map[string]any{
		`4 / 2`: 2, `7 / 2`: decimal("3.5"), `1 / 3`: 1.0 / 3, `two / 2`: decimal("1.0"), `f * 10`: 1.0, `two ** 2`: decimal("4"), `2 ** two`: 4.0,
		`floor(f)`: 0.0, `floor(fee)`: decimal("0"), `floor(3)`: 3, `round(f, 2)`: decimal("0.10"), `float(2)`: 2.0, `decimal(2)`: decimal("2"),
		`d * 2`: 3 * time.Second, `0.5 * d`: 750 * time.Millisecond, `d * f`: 150 * time.Millisecond, `d - d`: time.Duration(0), `abs(-d)`: 1500 * time.Millisecond,
		`sum([d, d])`: 3 * time.Second, `d % duration("1s")`: 500 * time.Millisecond, `max(d, 1)`: 1500 * time.Millisecond,
		`d / 1000000`: 1500, `d / duration("1s")`: decimal("1.5"), `d + 1`: 1500000001, `int(d)`: 1500000000, `string(d)`: "1.5s", `d * 1e-9`: decimal("1.500000000"),
	} {
		if got, err := order(text); got != want {
			t.Errorf("%s gave the %T %[2]v, %v; want the %T %[4]v", text, got, err, want)
		}
	}
}

// usesOfNumbers has every operator and function, wherever it takes a number. a, b and c are such numbers.
var usesOfNumbers = strings.Split(strings.TrimSpace(`
[a + b, a - b, a * b, a / b, a % b, a ** 2, b ^ c, 2 ** c, -a, +a, a + 1, 1 - a, a * 2, a / 4, a % 2, a * 0.5]
[a == b, a != a, a < b, a <= 1, a > 1.5, a >= c, 0 < a < 9, a in [1, 2.5], a in l, a not in l, c in 1..3, l == [a, b, c], m == {x: a}]
[a ?? 1, a > b ? a : b, m.x, m?.x, m["x"], get(m, "x"), $env["a"], $env]
[l[c], l[b], l?.[c], l[b:c], l[:c], l[c:], get(l, c), get(l, a), "abcdef"[b:c]]
[abs(-a), ceil(a), floor(a), round(a), int(a), float(a), log2(a), log2(c), string(a), type(1.5)]
[min(l), max(l), min(a, b), max(a, 1, l), sum(l), sum(l, # * 2), mean(l), mean(a, [l]), median(l), median(a, b)]
[all(l, # > 0), none(l, # > 0), any(l, # > b), one(l, # == a), count(l, # > 1), filter(l, # > b), map(l, # + #index), reduce(l, #acc * #), reduce(l, #acc + #, a)]
[find(l, # > b), findLast(l, # > b), findIndex(l, # == c), findLastIndex(l, # == a), first(l), last(l), len(l)]
[sort(l), sort(l, "desc"), sortBy(l, -#), uniq(concat(l, l)), reverse(l), flatten([l, [l]]), take(l, 2)]
[groupBy(l, #), groupBy(l, #)[a], a in groupBy(l, #), groupBy(l, floor(#)), get(groupBy(l, #), b)]
[keys(m), values(m), toPairs(m), fromPairs([[a, b]]), fromPairs([[a, b]])[a], merge(m, {y: b}), fromJSON(toJSON(l))]
[split("a,b,c", ",", c), splitAfter("a,b,c", ",", b), replace("aaa", "a", "b", b), repeat("a", b), repeat("a", c)]
[a * duration("1s"), duration("1h") * b]
let x = a * b; x + 1.5`), "\n")

// takesNoFraction are the library's functions that usesOfNumbers leaves out.
const takesNoFraction = `trim trimPrefix trimSuffix upper lower join indexOf lastIndexOf hasPrefix hasSuffix toBase64 fromBase64 now date timezone
bitand bitor bitxor bitnand bitshl bitshr bitushr bitnot`

func TestDecimalsWorkWhereverFloatsDo(t *testing.T) {
	for _, name := range builtin.Names {
		if !strings.Contains(strings.Join(usesOfNumbers, ""), name+"(") && !strings.Contains(takesNoFraction, name) {
			t.Errorf("the library's function %s is not tried on decimals", name)
		}
	}
	record := func(a, b, c any) func(string) (any, error) {
		return over(map[string]any{"a": a, "b": b, "c": c, "l": []any{a, b, c}, "m": map[string]any{"x": a}})
	}
	for _, numbers := range [][3]string{{"19.99", "1.5", "2.0"}, {"0.1", "0.30", "1.00"}, {"2.5e-7", "2.25", "2e0"}, {"123456789.125", "0.7", "1.0"}} {
		a, b, c := decimal(numbers[0]), decimal(numbers[1]), decimal(numbers[2])
		for _, text := range append(usesOfNumbers, "type(a)") {
			wantAlike(t, text, record(a, b, c), record(a.Float(), b.Float(), c.Float()))
		}
	}
}

func TestDurationsWorkWhereverIntegersDo(t *testing.T) {
	record := func(d any) func(string) (any, error) { return over(map[string]any{"d": d}) }
	for _, text := range []string{
		`[d > 1000000000, d == 1500000000, d <= 1.5e9, d in [1500000000], d in 1..2000000000]`,
		`[d / 1000000, d / 1e9, d / 7, 3e9 / d, div(d, 7), d % 7, d + 1, 1 - d, -d, d * 2, d * 1e-9, d * d, d ** 2, d - d, d * float(0.3)]`,
		`[int(d), float(d), decimal(d), abs(d), round(d), floor(d), ceil(d), round(d / 1e9, 1), log2(d), bitand(d, 255), bitshr(d, 20), toJSON(d)]`,
		`[min(d, 1), max([d, 1]), sum([d, 1]), sum([1, d]), mean(d, 1), median(d, 1), sort([d, 1]), uniq([d, 1500000000]), groupBy([1], d)[1500000000]]`,
	} {
		wantAlike(t, text, record(1500*time.Millisecond), record(int64(1500000000)))
	}
}

// wantAlike checks that an expression works on two records, with results that differ only as a float is inexact.
func wantAlike(t *testing.T, text string, eval, reference func(string) (any, error)) {
	t.Helper()
	shortened := func(leaf any) any {
		n, _ := asNumber(counted(leaf))
		if f, ok := n.Float(); ok {
			return fmt.Sprintf("%.6g", f)
		}
		return leaf
	}
	got, err := eval(text)
	want, fault := reference(text)
	if got, want := fmt.Sprint(withLeaves(got, shortened)), fmt.Sprint(withLeaves(want, shortened)); err != nil || fault != nil || got != want {
		t.Errorf("%s\ngave %s, %v\nwant %s, %v", text, got, err, want, fault)
	}
}

func TestDecimalsAgreeWithBigNumbers(t *testing.T) {
	// At these sizes no exact result has more than 38 digits.
	numbers := rapid.Custom(func(t *rapid.T) string {
		n := rapid.OneOf(rapid.Int64Range(-1000, 1000), rapid.Int64Range(-1e18, 1e18)).Draw(t, "digits")
		return value.NewDecimal(n, rapid.Uint8Range(1, 9).Draw(t, "scale")).String()
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b, places := numbers.Draw(t, "a"), numbers.Draw(t, "b"), rapid.IntRange(0, 9).Draw(t, "places")
		x, y := rat(a), rat(b)
		floor := func(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Div(r.Num(), r.Denom())) }
		truncate := func(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Quo(r.Num(), r.Denom())) }
		negative := func(r *big.Rat) *big.Rat { return new(big.Rat).Neg(r) }
		least, total := x, new(big.Rat).Add(x, y)
		if y.Cmp(x) < 0 {
			least = y
		}
		wants := map[string]*big.Rat{
			"a + b": total, "sum([a, b])": total, "mean(a, b) * 2": total, "a - b": new(big.Rat).Sub(x, y), "a * b": new(big.Rat).Mul(x, y),
			"a ** 2": new(big.Rat).Mul(x, x), "abs(a)": new(big.Rat).Abs(x), "floor(a)": floor(x), "ceil(a)": negative(floor(negative(x))),
			"int(a)": truncate(x), fmt.Sprintf("round(a, %d)", places): rat(x.FloatString(places)), "decimal(string(a))": x,
			"min(a, b)": least, "sort([a, b])[0]": least, "a < b ? -1 : a in [b] ? 0 : 1": big.NewRat(int64(x.Cmp(y)), 1),
		}
		if y.Sign() != 0 {
			ratio := new(big.Rat).Quo(x, y)
			wants["a % b"], wants["a * b / b"] = new(big.Rat).Sub(x, new(big.Rat).Mul(truncate(ratio), y)), x
			wants["a / b"] = ratio
			if places, ends := ratio.FloatPrec(); !ends || len(strings.Trim(strings.Replace(ratio.FloatString(places), ".", "", 1), "-0")) > value.MaxDigits {
				nearest, _ := ratio.Float64()
				wants["a / b"] = rat(fmt.Sprint(nearest))
			}
		}
		for text, want := range wants {
			got, err := evalOn(text, []string{"a", "b"}, values{decimal(a), decimal(b)})
			literal, fault := evalOn(fmt.Sprintf("let a = %s; let b = %s; %s", a, b, text), nil, nil)
			if err != nil || fault != nil || rat(fmt.Sprint(got)).Cmp(want) != 0 || literal != got {
				t.Fatalf("%s gave %v, %v, and with literals %v, %v; want %s", text, got, err, literal, fault, want.FloatString(20))
			}
		}
	})
}

func rat(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}
