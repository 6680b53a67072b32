package value

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
)

// MaxDigits is how many significant digits a Decimal holds.
const MaxDigits = 38

// A decimal has the range of a float64, so that every one can be read as a float.
const (
	maxExponent = 308
	minExponent = -400
)

// The errors of decimals.
var (
	ErrNotNumber = errors.New("it is not a number")
	ErrDigits    = fmt.Errorf("it has more than %d significant digits", MaxDigits)
	ErrRange     = errors.New("it is beyond the range of a 64-bit float")
)

// Decimal is an exact decimal number, which remembers its trailing zeros: 1.50 is written as 1.50. So compare two
// with Cmp, and not with ==. The zero value is 0.
//
// It can be emitted, decoded into and kept in managed state, also as a field of a struct.
type Decimal struct {
	coefficient uint128
	exponent    int16
	negative    bool
}

// NewDecimal returns n with its last scale digits after the point: NewDecimal(1999, 2) is 19.99.
func NewDecimal(n int64, scale uint8) Decimal {
	magnitude := uint64(n)
	if n < 0 {
		magnitude = -magnitude
	}
	return Decimal{uint128{lo: magnitude}, -int16(scale), n < 0}
}

// DecimalOfParts is the inverse of Decimal.Parts.
func DecimalOfParts(negative bool, hi, lo uint64, exponent int) (Decimal, error) {
	if !(uint128{hi, lo}).fits() {
		return Decimal{}, ErrDigits
	}
	return checked(negative, uint128{hi, lo}, exponent)
}

// Parts returns the sign, the two halves of the 128-bit coefficient, and the power of ten that it is multiplied by.
func (d Decimal) Parts() (negative bool, hi, lo uint64, exponent int) {
	return d.negative, d.coefficient.hi, d.coefficient.lo, int(d.exponent)
}

// checked takes a coefficient that fits.
func checked(negative bool, coefficient uint128, exponent int) (Decimal, error) {
	d := Decimal{coefficient, int16(exponent), negative}
	switch {
	case coefficient.isZero():
		d.exponent = int16(max(min(exponent, 0), -MaxDigits))
	case exponent < minExponent || exponent > maxExponent:
		return Decimal{}, ErrRange
	case exponent > maxExponent-MaxDigits && math.IsInf(d.Float(), 0):
		return Decimal{}, ErrRange
	}
	return d, nil
}

// DecimalOfFloat returns the shortest decimal that reads back as f, which is what f prints as. A whole number
// within 64 bits gives that very integer. It reports false for NaN and the infinities.
func DecimalOfFloat(f float64) (Decimal, bool) {
	if f == math.Trunc(f) && math.Abs(f) < 1<<64 {
		return Decimal{uint128{lo: uint64(math.Abs(f))}, 0, f < 0}, true
	}
	var buf [32]byte
	d, err := ParseDecimal(strconv.AppendFloat(buf[:0], f, 'e', -1, 64))
	return d, err == nil
}

// ParseDecimal reads digits with an optional sign, point and exponent, as in -19.99 or 1.5e-7. It fails with
// ErrNotNumber, ErrDigits or ErrRange.
func ParseDecimal[T string | []byte](text T) (Decimal, error) {
	negative, text := cutSign(text)
	var coefficient uint128
	var exponent, digits int
	var point, tooLong bool
	for ; len(text) > 0 && text[0]|0x20 != 'e'; text = text[1:] {
		digit := uint64(text[0] - '0')
		switch {
		case text[0] == '.' && !point:
			point = true
			continue
		case digit > 9:
			return Decimal{}, ErrNotNumber
		case digits < maxPower:
			coefficient.lo = coefficient.lo*10 + digit
		case coefficient.cmp(powersOfTen[MaxDigits-1]) < 0:
			coefficient, _ = coefficient.mul(10)
			coefficient, _ = coefficient.add(uint128{lo: digit})
		default:
			tooLong = tooLong || digit != 0
			exponent++
		}
		digits++
		if point {
			exponent--
		}
	}
	power, ok := parseExponent(text)
	switch {
	case digits == 0 || !ok:
		return Decimal{}, ErrNotNumber
	case tooLong:
		return Decimal{}, ErrDigits
	}
	return checked(negative, coefficient, exponent+power)
}

func cutSign[T string | []byte](text T) (negative bool, rest T) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

// parseExponent takes nothing, or text that starts with an e.
func parseExponent[T string | []byte](text T) (power int, ok bool) {
	if len(text) == 0 {
		return 0, true
	}
	negative, text := cutSign(text[1:])
	for i := range len(text) {
		if !isDigit(text[i]) {
			return 0, false
		}
		power = min(power*10+int(text[i]-'0'), math.MaxInt32/16)
	}
	if negative {
		power = -power
	}
	return power, len(text) > 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// Append appends the decimal as a JSON number. Only one that is huge or tiny gets an exponent.
func (d Decimal) Append(dst []byte) []byte {
	if d.negative {
		dst = append(dst, '-')
	}
	var buf [MaxDigits]byte
	digits := d.coefficient.appendTo(buf[:0])
	// point is how many digits stand before the point.
	switch point := len(digits) + int(d.exponent); {
	case d.exponent > 0 && point > 21, d.exponent < -MaxDigits && point < -5:
		dst = append(dst, digits[0])
		if len(digits) > 1 {
			dst = append(append(dst, '.'), digits[1:]...)
		}
		dst = append(dst, 'e')
		if point > 0 {
			dst = append(dst, '+')
		}
		return strconv.AppendInt(dst, int64(point-1), 10)
	case d.exponent >= 0:
		return appendZeros(append(dst, digits...), int(d.exponent))
	case point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	default:
		return append(appendZeros(append(dst, "0."...), -point), digits...)
	}
}

func (d Decimal) String() string { return string(d.Append(nil)) }

// MarshalText implements encoding.TextMarshaler.
func (d Decimal) MarshalText() ([]byte, error) { return d.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Decimal) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDecimal(text)
	if err != nil {
		return fmt.Errorf("%.60q is no decimal: %w", text, err)
	}
	return nil
}

// MarshalJSON writes a number.
func (d Decimal) MarshalJSON() ([]byte, error) { return d.Append(nil), nil }

// UnmarshalJSON reads a number, which may be in quotes.
func (d *Decimal) UnmarshalJSON(text []byte) error {
	switch {
	case string(text) == "null":
		return nil
	case len(text) > 1 && text[0] == '"':
		text = text[1 : len(text)-1]
	}
	return d.UnmarshalText(text)
}

// A float64 holds the integers up to exactInFloat, and the powers of ten up to exactPower, exactly.
const (
	exactInFloat = 1 << 53
	exactPower   = 22
)

// Float returns the nearest float.
func (d Decimal) Float() (f float64) {
	switch exponent := int(d.exponent); {
	case d.coefficient.hi > 0 || d.coefficient.lo > exactInFloat || max(exponent, -exponent) > exactPower:
		var buf [MaxDigits + 8]byte
		text := strconv.AppendInt(append(d.coefficient.appendTo(buf[:0]), 'e'), int64(exponent), 10)
		f, _ = strconv.ParseFloat(string(text), 64)
	case exponent < 0:
		f = float64(d.coefficient.lo) / math.Pow10(-exponent)
	default:
		f = float64(d.coefficient.lo) * math.Pow10(exponent)
	}
	if d.negative {
		return -f
	}
	return f
}

// magnitude returns the absolute value of a whole number that fits 64 bits.
func (d Decimal) magnitude() (uint64, bool) {
	if d.exponent < 0 {
		d = d.Trim()
	}
	whole, ok := d.coefficient.shift(int(d.exponent))
	return whole.lo, ok && whole.hi == 0 && d.exponent >= 0
}

// Int returns a decimal that is exactly an int64.
func (d Decimal) Int() (int64, bool) {
	n, ok := d.magnitude()
	if d.negative {
		return int64(-n), ok && n <= 1<<63
	}
	return int64(n), ok && n < 1<<63
}

// Uint returns a decimal that is exactly a uint64.
func (d Decimal) Uint() (uint64, bool) {
	n, ok := d.magnitude()
	return n, ok && d.Sign() >= 0
}

// Rat returns the decimal as a fraction.
func (d Decimal) Rat() *big.Rat {
	lowest := min(int(d.exponent), 0)
	return new(big.Rat).SetFrac(d.scaled(lowest), bigPower(-lowest))
}

// Trim removes trailing zeros, so that equal numbers are ==.
func (d Decimal) Trim() Decimal {
	if d.IsZero() {
		return Decimal{}
	}
	for {
		shorter, last := d.coefficient.divide(10)
		if last != 0 {
			return d
		}
		d.coefficient = shorter
		d.exponent++
	}
}

// IsZero reports whether the decimal equals 0.
func (d Decimal) IsZero() bool { return d.coefficient.isZero() }

// Sign returns -1, 0 or 1.
func (d Decimal) Sign() int {
	switch {
	case d.IsZero():
		return 0
	case d.negative:
		return -1
	}
	return 1
}
