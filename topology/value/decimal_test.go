package value_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/galestream/gale/topology/value"
)

type failer interface{ Fatalf(string, ...any) }

func decimal(t failer, text string) value.Decimal {
	d, err := value.ParseDecimal(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return d
}

func rat(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// plainNumbers have up to 38 digits. Runs of nines and zeros find the carries.
var plainNumbers = rapid.Custom(func(t *rapid.T) string {
	digits := rapid.OneOf(rapid.StringMatching(`[0-9]{1,6}`), rapid.StringMatching(`[0-9]{16,21}`), rapid.StringMatching(`[09]{30,38}`), rapid.StringMatching(`[0-9]{36,38}`)).Draw(t, "digits")
	point := rapid.IntRange(0, len(digits)).Draw(t, "point")
	whole := strings.TrimLeft(digits[:point], "0")
	if whole == "" {
		whole = "0"
	}
	return rapid.SampledFrom([]string{"", "-"}).Draw(t, "sign") + strings.TrimSuffix(whole+"."+digits[point:], ".")
})

var numbers = rapid.OneOf(plainNumbers, plainNumbers, rapid.Custom(func(t *rapid.T) string {
	return fmt.Sprintf("%se%d", plainNumbers.Draw(t, "mantissa"), rapid.IntRange(-100, 100).Draw(t, "exponent"))
}))

// toMaxDigits rounds to 38 significant digits, halves away from zero, as big.Rat.FloatString does.
func toMaxDigits(r *big.Rat) *big.Rat {
	if r.Sign() == 0 {
		return r
	}
	const bias = 600
	whole := new(big.Int).Quo(new(big.Int).Mul(r.Num(), rat(fmt.Sprint("1e", bias)).Num()), r.Denom())
	unit := rat(fmt.Sprint("1e", len(whole.Abs(whole).String())-bias-value.MaxDigits))
	rounded := rat(new(big.Rat).Quo(r, unit).FloatString(0))
	return rounded.Mul(rounded, unit)
}

func wantValue(t failer, what string, got value.Decimal, err error, want *big.Rat) {
	if err != nil || got.Rat().Cmp(want) != 0 || rat(got.String()).Cmp(want) != 0 {
		t.Fatalf("%s is %v, %v; want %s", what, got, err, want.FloatString(60))
	}
}

func TestADecimalKeepsItsDigits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := plainNumbers.Draw(t, "text")
		if got := decimal(t, text).String(); got != text {
			t.Fatalf("got %s", got)
		}
	})
	for text, want := range map[string]string{
		"+1.50": "1.50", ".5": "0.5", "5.": "5", "007": "7", "1e3": "1000", "1.50E+1": "15.0", "1e-05": "0.00001", "6.02e23": "6.02e+23", "1e-300": "1e-300",
		"0e99999999999": "0", "1." + strings.Repeat("0", 60): "1." + strings.Repeat("0", 37), "1.7976931348623157e308": "1.7976931348623157e+308", "5e-324": "5e-324",
	} {
		if got := decimal(t, text).String(); got != want {
			t.Errorf("%s is %s, want %s", text, got, want)
		}
	}
}

func TestWhatIsNoDecimal(t *testing.T) {
	for want, texts := range map[error][]string{
		value.ErrNotNumber: {"", "-", ".", "e5", "1e", "1e+", "1.2.3", "1,5", " 1", "NaN", "Inf", "0x10", "1_000", "--1", "1e5e"},
		value.ErrDigits:    {strings.Repeat("1", 39), "0." + strings.Repeat("3", 39)},
		value.ErrRange:     {"1.8e308", "1e309", "1e-401", "1e99999999999999999999"},
	} {
		for _, text := range texts {
			if d, err := value.ParseDecimal(text); !errors.Is(err, want) {
				t.Errorf("%q gives %v, %v; want %v", text, d, err, want)
			}
		}
	}
}

func TestArithmeticAgreesWithMathBig(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			a, b := numbers.Draw(t, "a"), numbers.Draw(t, "b")
			d, e, x, y := decimal(t, a), decimal(t, b), rat(a), rat(b)
			got, err := d.Add(e)
			wantValue(t, a+" + "+b, got, err, toMaxDigits(new(big.Rat).Add(x, y)))
			got, err = d.Sub(e)
			wantValue(t, a+" - "+b, got, err, toMaxDigits(new(big.Rat).Sub(x, y)))
			got, err = d.Mul(e)
			wantValue(t, a+" * "+b, got, err, toMaxDigits(new(big.Rat).Mul(x, y)))
			if d.Cmp(e) != x.Cmp(y) || (d.Trim() == e.Trim()) != (x.Cmp(y) == 0) {
				t.Fatalf("%s against %s is %d", a, b, d.Cmp(e))
			}
			if y.Sign() != 0 {
				checkDivision(t, d, e)
			}
		}
	})
}

func checkDivision(t failer, d, e value.Decimal) {
	want := new(big.Rat).Quo(d.Rat(), e.Rat())
	got, exact := d.Quo(e)
	if exact != (toMaxDigits(want).Cmp(want) == 0) || exact && got.Rat().Cmp(want) != 0 {
		t.Fatalf("%v / %v is %v, %v", d, e, got, exact)
	}
	if nearest, _ := want.Float64(); d.Ratio(e) != nearest {
		t.Fatalf("%v / %v is about %v, not %v", d, e, nearest, d.Ratio(e))
	}
	multiples := new(big.Rat).SetInt(new(big.Int).Quo(want.Num(), want.Denom()))
	got, err := d.Rem(e)
	wantValue(t, fmt.Sprint(d, " % ", e), got, err, new(big.Rat).Sub(d.Rat(), multiples.Mul(multiples, e.Rat())))
}

func TestRoundingAndConversionsAgreeWithMathBig(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			text, places := numbers.Draw(t, "text"), rapid.IntRange(-5, 45).Draw(t, "places")
			d, x, unit := decimal(t, text), rat(text), rat(fmt.Sprint("1e", -places))
			scaled := new(big.Rat).Quo(x, unit)
			floor := func(r *big.Rat) *big.Int { return new(big.Int).Div(r.Num(), r.Denom()) }
			for way, units := range map[value.Rounding]*big.Int{
				value.HalfUp: rat(scaled.FloatString(0)).Num(), value.TowardZero: new(big.Int).Quo(scaled.Num(), scaled.Denom()),
				value.Floor: floor(scaled), value.Ceiling: new(big.Int).Neg(floor(new(big.Rat).Neg(scaled))),
			} {
				got, err := d.Round(places, way)
				wantValue(t, fmt.Sprint(text, " to ", places, " places, way ", way), got, err, new(big.Rat).Mul(new(big.Rat).SetInt(units), unit))
			}
			if want, _ := strconv.ParseFloat(text, 64); d.Float() != want {
				t.Fatalf("%s is the float %v", text, d.Float())
			}
			if n, ok := d.Int(); ok != (x.IsInt() && x.Num().IsInt64()) || ok && n != x.Num().Int64() {
				t.Fatalf("%s is the int64 %d, %v", text, n, ok)
			}
			if n, ok := d.Uint(); ok != (x.IsInt() && x.Num().IsUint64()) || ok && n != x.Num().Uint64() {
				t.Fatalf("%s is the uint64 %d, %v", text, n, ok)
			}
		}
	})
}

func TestResultsHaveTheScaleThatPeopleExpect(t *testing.T) {
	quo := func(d, e value.Decimal) (value.Decimal, error) { q, _ := d.Quo(e); return q, nil }
	round := func(d, e value.Decimal) (value.Decimal, error) { n, _ := e.Int(); return d.Round(int(n), value.HalfUp) }
	operations := map[string]func(d, e value.Decimal) (value.Decimal, error){"+": value.Decimal.Add, "-": value.Decimal.Sub, "*": value.Decimal.Mul, "/": quo, "round": round}
	for sum, want := range map[string]string{
		"0.10 + 0.20": "0.30", "1.5 - 1.50": "0.00", "-1.5 + 1.5": "0.0", "19.99 * 100": "1999.00", "1999 / 100": "19.99", "10.00 / 2": "5.00", "10 / 0.5": "20",
		"2.675 round 2": "2.68", "-2.5 round 0": "-3", "2.5 round 2": "2.50", "-0.001 round 2": "0.00", "1250 round -2": "1300", "1e-300 * 1e-300": "0." + strings.Repeat("0", 38),
	} {
		parts := strings.Fields(sum)
		if got, err := operations[parts[1]](decimal(t, parts[0]), decimal(t, parts[2])); err != nil || got.String() != want {
			t.Errorf("%s is %v, %v; want %s", sum, got, err, want)
		}
	}
	if got, err := decimal(t, "1e200").Mul(decimal(t, "1e200")); !errors.Is(err, value.ErrRange) {
		t.Errorf("an overflow gives %v, %v", got, err)
	}
}

func TestAFloatIsTheDigitsThatItPrintsAs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, other := rapid.Float64().Draw(t, "f"), rapid.Float64().Draw(t, "other")
		d, ok := value.DecimalOfFloat(f)
		if !ok || d.Float() != f {
			t.Fatalf("got %v, %v", d, ok)
		}
		if order, ok := value.Compare(value.OfDecimal(d), value.OfFloat(other)); !ok || order != big.NewFloat(f).Cmp(big.NewFloat(other)) {
			t.Fatalf("the order is %d, %v", order, ok)
		}
		if want, _ := json.Marshal(f); string(value.OfFloat(f).Append(nil)) != string(want) {
			t.Fatalf("it is written as %s", value.OfFloat(f))
		}
	})
	for _, c := range []struct {
		a, b value.Scalar
		want int
	}{
		{value.OfFloat(0.1), value.OfDecimal(decimal(t, "0.10")), 0},
		{value.OfFloat(0.1), value.OfDecimal(decimal(t, "0.10000000000000000001")), -1},
		{value.OfFloat(1 << 53), value.OfInt(1<<53 + 1), -1},
		{value.OfFloat(1 << 63), value.OfUint(1 << 63), 0},
		{value.OfFloat(1 << 64), value.OfUint(math.MaxUint64), 1},
		{value.OfFloat(math.Inf(1)), value.OfDecimal(decimal(t, "1e308")), 1},
	} {
		if got, ok := value.Compare(c.a, c.b); !ok || got != c.want {
			t.Errorf("%v against %v is %d, %v", c.a, c.b, got, ok)
		}
	}
	for _, other := range []value.Scalar{value.OfFloat(math.NaN()), value.OfText([]byte("1")), {}} {
		if _, ok := value.Compare(value.OfInt(1), other); ok {
			t.Errorf("1 compares with %v", other)
		}
	}
}

func TestADecimalIsAJSONNumber(t *testing.T) {
	var got struct{ A, B, C value.Decimal }
	err := json.Unmarshal([]byte(`{"A": 19.90, "B": "0.10", "C": null}`), &got)
	if text, _ := json.Marshal(got); err != nil || string(text) != `{"A":19.90,"B":0.10,"C":0}` {
		t.Errorf("got %s, %v", text, err)
	}
}

func FuzzParseDecimal(f *testing.F) {
	for _, seed := range []string{"-19.99", "1e-7", "18446744073709551616", ".5", "1.e400"} {
		f.Add(seed)
	}
	grammar := regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
	f.Fuzz(func(t *testing.T, text string) {
		d, err := value.ParseDecimal(text)
		if grammar.MatchString(text) == errors.Is(err, value.ErrNotNumber) {
			t.Fatalf("got %v, %v", d, err)
		}
		if err == nil && !d.IsZero() {
			wantValue(t, text, decimal(t, d.String()), nil, rat(text))
		}
		checkNumber(t, text)
	})
}

func checkNumber(t *testing.T, text string) {
	t.Helper()
	want, wantErr := value.ParseDecimal(text)
	n, err := value.ParseNumber(text)
	if got, _ := n.Decimal(); !errors.Is(err, wantErr) || got.Cmp(want) != 0 {
		t.Fatalf("%q gave %v, %v; want %v, %v", text, n, err, want, wantErr)
	}
}

func TestDigitsWithAnyOtherByteAreReadAsByParseDecimal(t *testing.T) {
	const digits = "987654321098765432109"
	for size := range len(digits) {
		for i := range size {
			for c := range 256 {
				checkNumber(t, digits[:i]+string([]byte{byte(c)})+digits[i+1:size])
			}
		}
	}
}
