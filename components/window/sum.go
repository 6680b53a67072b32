package window

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"time"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// total is a sum. It rounds nothing until it gives its result, so the order of its terms does not matter. A float
// counts as the digits that it prints as.
type total struct {
	N int64 `json:"n"`
	// High and Low add up the integers and durations in 128 bits, which no number of tuples that can be counted overflows.
	High int64  `json:"high,omitempty"`
	Low  uint64 `json:"low,omitempty"`
	// Decimals adds up the other terms. When it runs out of digits, it is moved to Overflow, the text of a big.Rat.
	Decimals value.Decimal `json:"decimals,omitempty"`
	Overflow string        `json:"overflow,omitempty"`
	// Floats is one more term, which only state from before exact sums has.
	Floats float64 `json:"floats,omitempty"`
	// Places is the most digits after the point that any term had.
	Places      int16 `json:"places,omitempty"`
	HasFloat    bool  `json:"has_float,omitempty"`
	HasDecimal  bool  `json:"has_decimal,omitempty"`
	HasDuration bool  `json:"has_duration,omitempty"`
}

func summing(a Aggregate, result func(total) any) Fold[total] {
	return Fold[total]{
		Add: func(t *total, in topology.Tuple) error {
			v := in.Field(a.Field).Scalar()
			if number, ok := v.Number(); ok && t.add(number) || v.Kind() == value.KindNil || isBlank(v) {
				return nil
			}
			return notATerm(a, v)
		},
		Merge: (*total).merge,
		Result: func(t total) []any {
			switch {
			case t.N == 0:
				return []any{nil}
			case math.IsInf(t.Floats, 0) || math.IsNaN(t.Floats):
				return []any{t.Floats}
			}
			return []any{result(t)}
		},
	}
}

func notATerm(a Aggregate, v value.Scalar) error {
	if v.Kind() != value.KindText {
		return wrongType(a.Op, a.Field, v, "finite numbers")
	}
	text, _ := v.Text()
	_, remedy := misleading(string(text))
	if remedy == "" {
		remedy = "if that means no value, list it in the source's nulls"
	}
	return fmt.Errorf("%w; %s", wrongType(a.Op, a.Field, v, "numbers"), remedy)
}

// add takes a number, and reports false if that is not finite.
func (t *total) add(number value.Scalar) bool {
	d, finite := number.Decimal()
	if !finite {
		return false
	}
	t.N++
	negative, _, magnitude, exponent := d.Parts()
	switch kind := number.Kind(); {
	case kind == value.KindFloat || kind == value.KindDecimal:
		t.HasFloat = t.HasFloat || kind == value.KindFloat
		t.HasDecimal = t.HasDecimal || kind == value.KindDecimal
		t.Places = max(t.Places, int16(-exponent))
		t.addDecimal(d)
	case negative:
		t.addInteger(-1, -magnitude)
	default:
		t.addInteger(0, magnitude)
	}
	t.HasDuration = t.HasDuration || number.Kind() == value.KindDuration
	return true
}

func (t *total) addInteger(high int64, low uint64) {
	low, carry := bits.Add64(t.Low, low, 0)
	t.High, t.Low = t.High+high+int64(carry), low
}

func exponentOf(d value.Decimal) int {
	_, _, _, exponent := d.Parts()
	return exponent
}

func (t *total) addDecimal(d value.Decimal) {
	if d.IsZero() {
		return
	}
	if t.Decimals.IsZero() {
		t.Decimals = d
		return
	}
	// A sum that was rounded has a greater exponent than its terms.
	sum, err := t.Decimals.Add(d)
	if err == nil && exponentOf(sum) <= min(exponentOf(t.Decimals), exponentOf(d)) {
		t.Decimals = sum
		return
	}
	t.Overflow = t.overflowPlus(t.Decimals.Rat()).RatString()
	t.Decimals = d
}

// overflowPlus adds Overflow to r, and returns r.
func (t *total) overflowPlus(r *big.Rat) *big.Rat {
	if overflow, ok := new(big.Rat).SetString(t.Overflow); ok {
		r.Add(r, overflow)
	}
	return r
}

func (t *total) merge(o total) {
	t.N += o.N
	t.addInteger(o.High, o.Low)
	t.addDecimal(o.Decimals)
	if o.Overflow != "" {
		t.Overflow = t.overflowPlus(o.overflowPlus(new(big.Rat))).RatString()
	}
	t.Floats += o.Floats
	t.Places = max(t.Places, o.Places)
	t.HasFloat, t.HasDecimal, t.HasDuration = t.HasFloat || o.HasFloat, t.HasDecimal || o.HasDecimal, t.HasDuration || o.HasDuration
}

// exact returns the whole sum as a decimal or, if one may not hold it, as a fraction.
func (t total) exact() (value.Decimal, *big.Rat) {
	high, low := uint64(t.High), t.Low
	if t.High < 0 {
		high, low = -high-min(low, 1), -low
	}
	integers, _ := value.DecimalOfParts(t.High < 0, high, low, 0) // 38 digits would take 5e18 tuples
	floats, _ := value.DecimalOfFloat(t.Floats)
	t.addDecimal(integers)
	t.addDecimal(floats)
	if t.Overflow == "" {
		return t.Decimals, nil
	}
	return value.Decimal{}, t.overflowPlus(t.Decimals.Rat())
}

func (t total) sum() any {
	d, fraction := t.exact()
	if fraction != nil {
		var err error
		d, err = nearestDecimal(fraction)
		if f, _ := fraction.Float64(); t.HasFloat || err != nil {
			return f
		}
	}
	n, isSigned := d.Int()
	u, isUnsigned := d.Uint()
	switch {
	case t.HasDuration && isSigned && !t.HasFloat:
		return time.Duration(n)
	case t.HasFloat:
		return d.Float()
	case t.HasDecimal:
		return withPlaces(d, int(t.Places))
	case isSigned:
		return n
	case isUnsigned:
		return u
	}
	return d.String()
}

// nearestDecimal rounds a sum to the digits that a decimal holds.
func nearestDecimal(sum *big.Rat) (value.Decimal, error) {
	const precision = 4096 // bits, which is more than lie between the largest and the smallest digit of any decimals
	return value.ParseDecimal(new(big.Float).SetPrec(precision).SetRat(sum).Text('e', value.MaxDigits-1))
}

// withPlaces writes a sum in one way, whatever exponent the order of its terms has left it with.
func withPlaces(d value.Decimal, places int) value.Decimal {
	d = d.Trim()
	if padded, err := d.Round(places, value.HalfUp); err == nil && exponentOf(padded) <= 0 {
		return padded
	}
	return d
}

func (t total) mean() any {
	d, fraction := t.exact()
	if fraction == nil && !t.HasDuration {
		return d.Ratio(value.NewDecimal(t.N, 0))
	}
	if fraction == nil {
		fraction = d.Rat()
	}
	fraction.Quo(fraction, big.NewRat(t.N, 1))
	if t.HasDuration {
		rounded, _ := value.ParseNumber(fraction.FloatString(0))
		if nanoseconds, ok := rounded.Int(); ok {
			return time.Duration(nanoseconds)
		}
	}
	f, _ := fraction.Float64()
	return f
}
