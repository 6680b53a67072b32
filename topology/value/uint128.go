package value

import (
	"cmp"
	"math/big"
	"math/bits"
	"strconv"
)

// uint128 is a decimal's coefficient. The methods that can overflow report whether the result has at most MaxDigits digits.
type uint128 struct{ hi, lo uint64 }

// maxPower is the highest power of ten in 64 bits.
const maxPower = 19

var powersOfTen = func() (powers [MaxDigits + 1]uint128) {
	powers[0].lo = 1
	for i := 1; i < len(powers); i++ {
		carry, lo := bits.Mul64(powers[i-1].lo, 10)
		powers[i] = uint128{powers[i-1].hi*10 + carry, lo}
	}
	return powers
}()

func (u uint128) isZero() bool { return u == uint128{} }

func (u uint128) cmp(v uint128) int {
	if u.hi != v.hi {
		return cmp.Compare(u.hi, v.hi)
	}
	return cmp.Compare(u.lo, v.lo)
}

func (u uint128) fits() bool { return u.hi == 0 || u.cmp(powersOfTen[MaxDigits]) < 0 }

// add takes two coefficients that fit.
func (u uint128) add(v uint128) (uint128, bool) {
	lo, carry := bits.Add64(u.lo, v.lo, 0)
	sum := uint128{u.hi + v.hi + carry, lo}
	return sum, sum.fits()
}

// sub takes a v that is at most u.
func (u uint128) sub(v uint128) uint128 {
	lo, borrow := bits.Sub64(u.lo, v.lo, 0)
	return uint128{u.hi - v.hi - borrow, lo}
}

func (u uint128) mul(n uint64) (uint128, bool) {
	middle, lo := bits.Mul64(u.lo, n)
	top, hi := bits.Mul64(u.hi, n)
	hi, carry := bits.Add64(hi, middle, 0)
	product := uint128{hi, lo}
	return product, top == 0 && carry == 0 && product.fits()
}

// shift multiplies by 10^places.
func (u uint128) shift(places int) (_ uint128, ok bool) {
	for ok = true; ok && places > 0 && !u.isZero(); places -= maxPower {
		u, ok = u.mul(powersOfTen[min(places, maxPower)].lo)
	}
	return u, ok
}

func (u uint128) divide(n uint64) (quotient uint128, remainder uint64) {
	quotient.hi = u.hi / n
	quotient.lo, remainder = bits.Div64(u.hi%n, u.lo, n)
	return quotient, remainder
}

// digits is 0 for zero.
func (u uint128) digits() (n int) {
	for n < MaxDigits && u.cmp(powersOfTen[n]) >= 0 {
		n++
	}
	return n
}

func (u uint128) appendTo(dst []byte) []byte {
	if u.hi == 0 {
		return strconv.AppendUint(dst, u.lo, 10)
	}
	upper, lower := u.divide(powersOfTen[maxPower].lo)
	dst = appendZeros(strconv.AppendUint(dst, upper.lo, 10), maxPower-max(uint128{lo: lower}.digits(), 1))
	return strconv.AppendUint(dst, lower, 10)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

func (u uint128) big() *big.Int {
	n := new(big.Int).SetUint64(u.hi)
	return n.Or(n.Lsh(n, 64), new(big.Int).SetUint64(u.lo))
}
