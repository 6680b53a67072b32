package expression

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"reflect"
	"time"
)

var errDivisionByZero = errors.New("division by zero")

// integer is a sign and a magnitude, which spans both int64 and uint64. Zero may have either sign.
type integer struct {
	negative  bool
	magnitude uint64
}

func signed(n int64) integer {
	if n < 0 {
		return integer{true, -uint64(n)}
	}
	return integer{false, uint64(n)}
}

// asInteger takes every integer type, such as time.Month, but for a duration.
func asInteger(value any) (integer, bool) {
	switch v := value.(type) {
	case int:
		return signed(int64(v)), true
	case nil, string, float64, time.Duration:
		return integer{}, false
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return signed(v.Int()), true
	case v.CanUint():
		return integer{false, v.Uint()}, true
	}
	return integer{}, false
}

// asFloat takes any number, and rounds an integer that a float cannot hold.
func asFloat(value any) (float64, bool) {
	if n, ok := asInteger(value); ok {
		return n.float(), true
	}
	f, ok := value.(float64)
	return f, ok
}

func (n integer) float() float64 {
	if n.negative && n.magnitude > 0 {
		return -float64(n.magnitude)
	}
	return float64(n.magnitude)
}

func (n integer) big() *big.Int {
	b := new(big.Int).SetUint64(n.magnitude)
	if n.negative {
		b.Neg(b)
	}
	return b
}

func (n integer) negated() integer { return integer{!n.negative, n.magnitude} }

// value returns the integer in the narrowest type that holds it, or nil if none does.
func (n integer) value() any {
	switch {
	case n.negative && n.magnitude > 1<<63:
		return nil
	case n.negative:
		return narrow(int64(-n.magnitude))
	case n.magnitude > math.MaxInt64:
		return n.magnitude
	}
	return narrow(int64(n.magnitude))
}

func narrow(n int64) any {
	if int64(int(n)) == n {
		return int(n)
	}
	return n
}

// The operations on integers return nil on overflow. The divisor is not zero.

func addIntegers(a, b integer) any {
	if a.negative == b.negative {
		sum, carry := bits.Add64(a.magnitude, b.magnitude, 0)
		if carry != 0 {
			return nil
		}
		return integer{a.negative, sum}.value()
	}
	if a.magnitude < b.magnitude {
		a, b = b, a
	}
	return integer{a.negative, a.magnitude - b.magnitude}.value()
}

func subtractIntegers(a, b integer) any { return addIntegers(a, b.negated()) }

func multiplyIntegers(a, b integer) any {
	high, low := bits.Mul64(a.magnitude, b.magnitude)
	if high != 0 {
		return nil
	}
	return integer{a.negative != b.negative, low}.value()
}

func truncateIntegers(a, b integer) any {
	return integer{a.negative != b.negative, a.magnitude / b.magnitude}.value()
}

func remainderOfIntegers(a, b integer) any {
	return integer{a.negative, a.magnitude % b.magnitude}.value()
}

// exactInFloat is the magnitude up to which a float holds every integer.
const exactInFloat = 1 << 53

func divideIntegers(a, b integer) any {
	switch {
	case a.magnitude%b.magnitude == 0:
		return truncateIntegers(a, b)
	case max(a.magnitude, b.magnitude) <= exactInFloat:
		return a.float() / b.float()
	}
	nearest, _ := new(big.Rat).SetFrac(a.big(), b.big()).Float64()
	return nearest
}

func raiseIntegers(base, exponent integer) any {
	if exponent.negative {
		return math.Pow(base.float(), exponent.float())
	}
	if base.magnitude > 1 && exponent.magnitude >= 64 {
		return nil
	}
	power := new(big.Int).Exp(integer{false, base.magnitude}.big(), exponent.big(), nil)
	if !power.IsUint64() {
		return nil
	}
	return integer{base.negative && exponent.magnitude%2 == 1, power.Uint64()}.value()
}

// compareNumbers orders two numbers by their exact values. It reports false for anything else, and for NaN.
func compareNumbers(a, b any) (order int, ok bool) {
	x, xOK := asFloat(a)
	y, yOK := asFloat(b)
	if !xOK || !yOK || math.IsNaN(x) || math.IsNaN(y) {
		return 0, false
	}
	if x != y || math.Abs(x) < exactInFloat { // rounding keeps the order, but can make a tie
		return cmp.Compare(x, y), true
	}
	m, mOK := asInteger(a)
	n, nOK := asInteger(b)
	switch {
	case mOK && nOK && m.negative:
		return cmp.Compare(n.magnitude, m.magnitude), true
	case mOK && nOK:
		return cmp.Compare(m.magnitude, n.magnitude), true
	case mOK:
		return new(big.Float).SetInt(m.big()).Cmp(big.NewFloat(y)), true
	case nOK:
		return big.NewFloat(x).Cmp(new(big.Float).SetInt(n.big())), true
	}
	return 0, true
}

func overflow(format string, args ...any) error {
	return fmt.Errorf("%s does not fit in 64 bits", fmt.Sprintf(format, args...))
}
