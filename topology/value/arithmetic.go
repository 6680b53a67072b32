package value

import (
	"cmp"
	"errors"
	"math"
	"math/big"
)

// ErrDivisionByZero is what Decimal.Rem fails with.
var ErrDivisionByZero = errors.New("division by zero")

// Neg returns -d.
func (d Decimal) Neg() Decimal {
	d.negative = d.Sign() > 0
	return d
}

// Abs returns d without its sign.
func (d Decimal) Abs() Decimal {
	d.negative = false
	return d
}

// align returns both coefficients at the lower exponent, if they fit.
func align(d, e Decimal) (x, y uint128, exponent int, ok bool) {
	x, y, ok = d.coefficient, e.coefficient, true
	if d.exponent > e.exponent {
		x, ok = x.shift(int(d.exponent - e.exponent))
	} else if d.exponent < e.exponent {
		y, ok = y.shift(int(e.exponent - d.exponent))
	}
	return x, y, int(min(d.exponent, e.exponent)), ok
}

// Cmp returns -1, 0 or 1 as d is less than, equal to or greater than e.
func (d Decimal) Cmp(e Decimal) int {
	if order := cmp.Compare(d.Sign(), e.Sign()); order != 0 {
		return order
	}
	x, y, _, ok := align(d, e)
	if !ok { // the one that was shifted has outgrown the other
		return d.Sign() * cmp.Compare(d.exponent, e.exponent)
	}
	return d.Sign() * x.cmp(y)
}

// Add returns d + e. Here and in Sub and Mul, a result of more than MaxDigits digits is rounded to that many, and
// the only error is ErrRange.
func (d Decimal) Add(e Decimal) (Decimal, error) {
	x, y, exponent, ok := align(d, e)
	negative := d.negative
	switch {
	case !ok:
	case d.negative == e.negative:
		x, ok = x.add(y)
	case x.cmp(y) >= 0:
		x = x.sub(y)
	default:
		x, negative = y.sub(x), e.negative
	}
	if ok {
		return checked(negative && !x.isZero(), x, exponent)
	}
	sum := d.scaled(exponent)
	return rounded(sum.Add(sum, e.scaled(exponent)), exponent)
}

// Sub returns d - e.
func (d Decimal) Sub(e Decimal) (Decimal, error) { return d.Add(e.Neg()) }

// Mul returns d * e.
func (d Decimal) Mul(e Decimal) (Decimal, error) {
	if e.coefficient.hi > 0 {
		d, e = e, d
	}
	exponent := int(d.exponent) + int(e.exponent)
	if product, ok := d.coefficient.mul(e.coefficient.lo); ok && e.coefficient.hi == 0 && exponent >= minExponent {
		return checked(d.Sign()*e.Sign() < 0, product, exponent)
	}
	product := d.scaled(int(d.exponent))
	return rounded(product.Mul(product, e.scaled(int(e.exponent))), exponent)
}

// Quo returns d / e if a decimal holds that exactly, as it does 19.99 / 100 but not 1 / 3. Otherwise use Ratio.
func (d Decimal) Quo(e Decimal) (_ Decimal, exact bool) {
	if e.IsZero() {
		return Decimal{}, false
	}
	// In lowest terms, the quotient ends if the divisor has no factors but 2 and 5.
	quotient, divisor := lowestTerms(d.coefficient, e.coefficient)
	exponent := int(d.exponent) - int(e.exponent)
	for _, factor := range [...]uint64{10, 5, 2} {
		for rest, remainder := divisor.divide(factor); remainder == 0; rest, remainder = divisor.divide(factor) {
			quotient, exact = quotient.mul(10 / factor)
			if !exact {
				return Decimal{}, false
			}
			divisor = rest
			exponent--
		}
	}
	result, err := checked(d.Sign()*e.Sign() < 0, quotient, exponent)
	return result, err == nil && divisor == powersOfTen[0]
}

func lowestTerms(x, y uint128) (_, _ uint128) {
	if x.hi > 0 || y.hi > 0 {
		fraction := new(big.Rat).SetFrac(x.big(), y.big())
		return ofBig(fraction.Num()), ofBig(fraction.Denom())
	}
	common, rest := x.lo, y.lo
	for rest > 0 {
		common, rest = rest, common%rest
	}
	return uint128{lo: x.lo / common}, uint128{lo: y.lo / common}
}

// Ratio returns the float that is nearest to d / e. It is NaN if e is zero.
func (d Decimal) Ratio(e Decimal) float64 {
	x, y, _, ok := align(d, e)
	switch {
	case e.IsZero():
		return math.NaN()
	case ok && x.hi == 0 && y.hi == 0 && max(x.lo, y.lo) <= exactInFloat:
		return float64(int64(d.Sign()*e.Sign())*int64(x.lo)) / float64(y.lo)
	}
	nearest, _ := new(big.Rat).Quo(d.Rat(), e.Rat()).Float64()
	return nearest
}

// Rem returns what is left of d after whole multiples of e, with the sign of d.
func (d Decimal) Rem(e Decimal) (Decimal, error) {
	x, y, exponent, ok := align(d, e)
	switch {
	case e.IsZero():
		return Decimal{}, ErrDivisionByZero
	case ok && y.hi == 0:
		_, remainder := x.divide(y.lo)
		return checked(d.negative && remainder > 0, uint128{lo: remainder}, exponent)
	}
	remainder := d.scaled(exponent)
	return rounded(remainder.Rem(remainder, e.scaled(exponent)), exponent)
}

// Rounding says which way Decimal.Round goes.
type Rounding int

// The ways to round. HalfUp takes a half away from zero, as in school and in SQL.
const (
	HalfUp Rounding = iota
	TowardZero
	Floor
	Ceiling
)

// Round returns d with so many digits after the point, or with all that fit in MaxDigits: 2.5 to two places is 2.50.
// Negative places round to tens, hundreds and so on. The only error is ErrRange.
func (d Decimal) Round(places int, way Rounding) (Decimal, error) {
	target := -max(min(places, -minExponent), -maxExponent-2)
	coefficient, exponent := d.coefficient, int(d.exponent)
	if exponent > target {
		zeros := exponent - target
		if !coefficient.isZero() {
			zeros = min(zeros, MaxDigits-coefficient.digits())
		}
		coefficient, _ = coefficient.shift(zeros)
		return checked(d.Sign() < 0, coefficient, exponent-zeros)
	}
	var last, dropped uint64
	for ; exponent < target; exponent++ {
		coefficient, last = coefficient.divide(10)
		dropped |= last
	}
	if way == HalfUp && last >= 5 || dropped > 0 && (way == Floor && d.negative || way == Ceiling && !d.negative) {
		coefficient, _ = coefficient.add(powersOfTen[0])
	}
	return checked(d.negative && !coefficient.isZero(), coefficient, target)
}

func bigPower(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// ofBig takes a magnitude that fits.
func ofBig(n *big.Int) uint128 {
	return uint128{new(big.Int).Rsh(n, 64).Uint64(), new(big.Int).And(n, new(big.Int).SetUint64(math.MaxUint64)).Uint64()}
}

// scaled returns the signed coefficient at an exponent that is at most d's.
func (d Decimal) scaled(exponent int) *big.Int {
	n := d.coefficient.big()
	if d.negative {
		n.Neg(n)
	}
	return n.Mul(n, bigPower(int(d.exponent)-exponent))
}

// rounded returns n * 10^exponent to MaxDigits digits. It modifies n.
func rounded(n *big.Int, exponent int) (Decimal, error) {
	negative := n.Sign() < 0
	excess := max(len(n.Abs(n).Text(10))-MaxDigits, minExponent-exponent, 0)
	unit := bigPower(excess)
	n.Add(n, new(big.Int).Rsh(unit, 1))
	coefficient := ofBig(n.Quo(n, unit))
	if !coefficient.fits() { // 99…9 was rounded up
		coefficient = powersOfTen[MaxDigits-1]
		excess++
	}
	return checked(negative && !coefficient.isZero(), coefficient, exponent+excess)
}
