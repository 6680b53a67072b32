package expression

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/galestream/gale/topology/value"
)

// These errors follow the operation in a sentence.
var (
	errNotFinite = errors.New("is not a finite number")
	errTooLarge  = errors.New("is beyond the range of a decimal")
	errTooLong   = errors.New("does not fit in a duration, which is at most 292 years")
)

// errInexact is what an operation on decimals returns if the result must be a float.
var errInexact = errors.New("no decimal holds the result")

var (
	add = &arithmetic{
		symbol: "+", durations: 2, others: addOthers,
		small: func(m, n int64) (int64, bool) { return m + n, true },
		exact: value.Decimal.Add,
		float: func(x, y float64) float64 { return x + y },
	}
	subtract = &arithmetic{
		symbol: "-", durations: 2, others: subtractTimes,
		small: func(m, n int64) (int64, bool) { return m - n, true },
		exact: value.Decimal.Sub,
		float: func(x, y float64) float64 { return x - y },
	}
	multiply = &arithmetic{
		symbol: "*", durations: 1,
		small: func(m, n int64) (int64, bool) { return m * n, true },
		exact: value.Decimal.Mul,
		float: func(x, y float64) float64 { return x * y },
	}
	divide = &arithmetic{
		symbol: "/", divides: true, nearest: value.Decimal.Ratio,
		small: func(m, n int64) (int64, bool) { return m / n, m%n == 0 },
		exact: exactQuotient,
		float: func(x, y float64) float64 { return x / y },
	}
	remainder = &arithmetic{
		symbol: "%", divides: true, durations: 2,
		small: func(m, n int64) (int64, bool) { return m % n, true },
		exact: value.Decimal.Rem,
		float: math.Mod,
	}
	quotient = &arithmetic{
		symbol: "div", divides: true,
		small: func(m, n int64) (int64, bool) { return m / n, true },
		exact: wholeQuotient,
	}
)

// arithmetic is an operator, by the kind of its operands. A duration counts as an integer of nanoseconds.
type arithmetic struct {
	symbol  string
	divides bool
	// durations is how many operands must be durations for a whole result to be one. With 0 it never is.
	durations int
	// small is a shortcut for integers of 32 bits. It reports false if the result is no integer.
	small func(m, n int64) (int64, bool)
	// exact is for integers and decimals. If it returns errInexact, nearest gives the result.
	exact   func(d, e value.Decimal) (value.Decimal, error)
	nearest func(d, e value.Decimal) float64
	// float is nil for an operator that takes only integers.
	float func(x, y float64) float64
	// others is for text and times. It returns nil for operands that it does not take.
	others func(a, b any) (any, error)
}

func (o *arithmetic) apply(a, b any) (result any, err error) {
	x, xOK := asNumber(a)
	y, yOK := asNumber(b)
	switch {
	case xOK && yOK && o.divides && isZero(y):
		return nil, value.ErrDivisionByZero
	case xOK && yOK:
		var number value.Scalar
		number, err = o.ofNumbers(x, y)
		result = box(number)
	case o.others != nil:
		result, err = o.others(bytesAsText(a), bytesAsText(b))
	}
	return outcome(a, o.symbol, b, result, err)
}

// unboxed is apply for integers, decimals and floats. It reports false for others, and if apply has to say why it fails.
func (o *arithmetic) unboxed(x, y value.Scalar) (value.Scalar, bool) {
	if !x.Kind().IsNumber() || !y.Kind().IsNumber() || o.divides && isZero(y) {
		return value.Scalar{}, false
	}
	result, err := o.ofNumbers(x, y)
	if result.Kind() == value.KindFloat {
		f, _ := result.Float()
		return result, isFinite(f)
	}
	return result, err == nil && result.Kind() != value.KindNil
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// outcome puts an operation in front of its error. With neither a result nor an error, the operands were of the wrong kinds.
func outcome(a any, symbol string, b, result any, err error) (any, error) {
	if f, ok := result.(float64); ok && !isFinite(f) {
		err = errNotFinite
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%v %s %v %w", a, symbol, b, err)
	case result == nil:
		return nil, mismatch("apply "+symbol+" to", a, b)
	}
	return result, nil
}

func isZero(n value.Scalar) bool {
	order, ok := value.Compare(n, value.OfInt(0))
	return ok && order == 0
}

// ofNumbers takes no zero to divide by. It gives nil for kinds that the operator does not take.
func (o *arithmetic) ofNumbers(x, y value.Scalar) (result value.Scalar, err error) {
	m, mOK := smallInteger(x)
	n, nOK := smallInteger(y)
	if mOK && nOK && m == int64(int32(m)) && n == int64(int32(n)) {
		if whole, ok := o.small(m, n); ok {
			return value.OfInt(whole), nil
		}
	}
	integers := isInteger(x) && isInteger(y)
	if !integers && o.float == nil {
		return result, nil
	}
	if x.Kind() == value.KindFloat || y.Kind() == value.KindFloat {
		f, _ := x.Float()
		g, _ := y.Float()
		result = value.OfFloat(o.float(f, g))
	} else {
		d, _ := x.Decimal()
		e, _ := y.Decimal()
		result, err = o.ofDecimals(d, e, integers)
	}
	if !o.givesDuration(x, y) {
		return result, err
	}
	if nanos, ok := result.Int(); ok {
		return value.OfDuration(time.Duration(nanos)), nil
	}
	if integers {
		return value.Scalar{}, errTooLong
	}
	return result, err
}

// ofDecimals gives an integer if both operands are integers and the result is whole.
func (o *arithmetic) ofDecimals(d, e value.Decimal, integers bool) (value.Scalar, error) {
	result, err := o.exact(d, e)
	switch {
	case err == nil:
	case errors.Is(err, errInexact):
		return value.OfFloat(o.nearest(d, e)), nil
	default:
		return value.Scalar{}, errTooLarge
	}
	if _, _, _, exponent := result.Parts(); !integers || exponent < 0 {
		return value.OfDecimal(result), nil
	}
	if whole := asInteger(result); whole.Kind() == value.KindInt {
		return whole, nil
	}
	return value.Scalar{}, errOverflow
}

func (o *arithmetic) givesDuration(x, y value.Scalar) bool {
	left, right := x.Kind() == value.KindDuration, y.Kind() == value.KindDuration
	return o.durations == 2 && left && right || o.durations == 1 && left != right
}

func exactQuotient(d, e value.Decimal) (value.Decimal, error) {
	if _, _, _, exponent := e.Parts(); exponent > 0 { // or x / 1e9 would always have nine places
		e, _ = e.Round(0, value.TowardZero)
	}
	result, exact := d.Quo(e)
	if !exact {
		return result, errInexact
	}
	return result, nil
}

// wholeQuotient takes integers, with which no step can fail.
func wholeQuotient(d, e value.Decimal) (value.Decimal, error) {
	rest, _ := d.Rem(e)
	multiple, _ := d.Sub(rest)
	return exactQuotient(multiple, e)
}

// raise is exact for an integer power that is not negative, of an integer or of a decimal that can hold the result.
func raise(a, b any) (any, error) {
	x, xOK := asNumber(a)
	y, yOK := asNumber(b)
	if !xOK || !yOK {
		return nil, mismatch("apply ** to", a, b)
	}
	if n, ok := y.Uint(); ok && isInteger(y) && x.Kind() != value.KindFloat {
		base, _ := x.Decimal()
		result, exact := power(base.Trim(), n)
		whole := integerOf(result)
		switch {
		case isInteger(x) && exact && whole != nil:
			return whole, nil
		case isInteger(x):
			return outcome(a, "**", b, nil, errOverflow)
		case exact:
			return result, nil
		}
	}
	f, _ := x.Float()
	g, _ := y.Float()
	return outcome(a, "**", b, math.Pow(f, g), nil)
}

func power(base value.Decimal, n uint64) (result value.Decimal, exact bool) {
	result, exact = value.NewDecimal(1, 0), true
	for ; n > 0 && exact; n >>= 1 {
		if n&1 == 1 {
			result, exact = exactProduct(result, base)
		}
		if n > 1 && exact {
			base, exact = exactProduct(base, base)
		}
	}
	return result, exact
}

// exactProduct tells that digits were dropped by the exponent, which then is not the sum of the two.
func exactProduct(d, e value.Decimal) (_ value.Decimal, exact bool) {
	product, err := d.Mul(e)
	_, _, _, left := d.Parts()
	_, _, _, right := e.Parts()
	_, _, _, exponent := product.Parts()
	return product, err == nil && exponent == left+right
}

func negate(v any) (any, error) {
	switch v := v.(type) {
	case float64:
		return -v, nil
	case value.Decimal:
		return v.Neg(), nil
	case time.Duration:
		return subtract.apply(time.Duration(0), v)
	}
	return subtract.apply(0, v)
}

func addOthers(a, b any) (any, error) {
	switch x := a.(type) {
	case string:
		if y, ok := b.(string); ok {
			return x + y, nil
		}
	case time.Time:
		if y, ok := b.(time.Duration); ok {
			return x.Add(y), nil
		}
	case time.Duration:
		if y, ok := b.(time.Time); ok {
			return y.Add(x), nil
		}
	}
	return nil, nil
}

func subtractTimes(a, b any) (any, error) {
	x, ok := a.(time.Time)
	if !ok {
		return nil, nil
	}
	switch y := b.(type) {
	case time.Duration:
		return x.Add(-y), nil
	case time.Time:
		if isTimeOfDay(x) != isTimeOfDay(y) {
			return nil, nil
		}
		if d := x.Sub(y); y.Add(d).Equal(x) {
			return d, nil
		}
		return nil, errTooLong
	}
	return nil, nil
}
