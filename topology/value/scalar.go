// Package value defines the values in a tuple: exact decimals, times and durations, how text is read as each, how
// values compare, and how they are written. Every reader, expression, aggregate, key and sink goes through it.
//
// No result depends on the machine's time zone or on its zone files.
package value

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"
	"unsafe"
)

// Kind is the sort of a value.
type Kind uint8

// The kinds. A Scalar of the last three has no contents.
const (
	KindNil Kind = iota
	KindBool
	KindInt
	KindDecimal
	KindFloat
	KindDuration
	KindTime
	KindText
	KindBytes
	KindList
	KindMap
	// KindOther is a msgpack extension of the program's own.
	KindOther
)

// String names the kind for a message, as in "an integer".
func (k Kind) String() string {
	return [...]string{"nil", "a boolean", "an integer", "a decimal", "a float", "a duration", "a time", "text", "bytes", "a list", "a map", "an extension"}[k]
}

// IsNumber reports whether the kind is an integer, a decimal, a float or a duration, which counts as its nanoseconds.
func (k Kind) IsNumber() bool { return k >= KindInt && k <= KindDuration }

// Scalar is one value, held with no allocation. The zero Scalar is nil. Its text or bytes are a view of what it was
// made from.
type Scalar struct {
	// The fields take four words, which is the most that the compiler keeps in registers.
	//
	// bits has the coefficient of an integer, a decimal or a duration. A boolean, a float or the length of text is in its
	// low half. A time has its seconds there, and its offset and nanoseconds in the high half.
	bits uint128
	data *byte
	tag
}

type tag struct {
	exponent int16
	negative bool
	kind     Kind
}

func (s Scalar) number() Decimal { return Decimal{s.bits, s.exponent, s.negative} }

// text is nil unless the value is text or bytes.
func (s Scalar) text() []byte {
	if s.data == nil {
		return nil
	}
	return unsafe.Slice(s.data, s.bits.lo)
}

func ofNumber(kind Kind, d Decimal) Scalar {
	return Scalar{bits: d.coefficient, tag: tag{d.exponent, d.negative, kind}}
}

func ofView(kind Kind, view []byte) Scalar {
	return Scalar{uint128{lo: uint64(len(view))}, unsafe.SliceData(view), tag{kind: kind}}
}

// OfKind returns a Scalar that stands for a list, a map or an extension.
func OfKind(kind Kind) Scalar { return ofBits(kind, 0, 0) }

func ofBits(kind Kind, hi, lo uint64) Scalar {
	return Scalar{bits: uint128{hi, lo}, tag: tag{kind: kind}}
}

// OfBool returns a boolean.
func OfBool(b bool) Scalar {
	if b {
		return ofBits(KindBool, 0, 1)
	}
	return ofBits(KindBool, 0, 0)
}

// OfInt returns an integer.
func OfInt(n int64) Scalar { return ofNumber(KindInt, NewDecimal(n, 0)) }

// OfUint returns an integer.
func OfUint(n uint64) Scalar { return ofBits(KindInt, 0, n) }

// OfDecimal returns a decimal.
func OfDecimal(d Decimal) Scalar { return ofNumber(KindDecimal, d) }

// OfFloat returns a float.
func OfFloat(f float64) Scalar { return ofBits(KindFloat, 0, math.Float64bits(f)) }

// OfDuration returns a duration.
func OfDuration(d time.Duration) Scalar {
	return ofNumber(KindDuration, NewDecimal(int64(d), 0))
}

// OfTime returns a time with its offset, as Offset gives that.
func OfTime(t time.Time) Scalar {
	return ofBits(KindTime, uint64(Offset(t))<<32|uint64(t.Nanosecond()), uint64(t.Unix()))
}

// OfText returns text.
func OfText(text []byte) Scalar { return ofView(KindText, text) }

// OfBytes returns binary data.
func OfBytes(data []byte) Scalar { return ofView(KindBytes, data) }

// Of is the inverse of Scalar.Any, and takes an int too. It reports false for any other type. Text is copied.
func Of(v any) (Scalar, bool) {
	switch v := v.(type) {
	case nil:
		return Scalar{}, true
	case bool:
		return OfBool(v), true
	case int:
		return OfInt(int64(v)), true
	case int64:
		return OfInt(v), true
	case uint64:
		return OfUint(v), true
	case Decimal:
		return OfDecimal(v), true
	case float64:
		return OfFloat(v), true
	case time.Duration:
		return OfDuration(v), true
	case time.Time:
		return OfTime(v), true
	case string:
		return OfText([]byte(v)), true
	case []byte:
		return OfBytes(v), true
	}
	return Scalar{}, false
}

// ParseNumber reads digits as an integer if they fit an int64 or a uint64, and any other number as a decimal. It
// fails as ParseDecimal does.
func ParseNumber[T string | []byte](text T) (Scalar, error) {
	if n, ok := parseDigits(text); ok {
		return OfUint(n), nil
	}
	d, err := ParseDecimal(text)
	if err != nil {
		return Scalar{}, err
	}
	whole := d.exponent == 0 && d.coefficient.hi == 0 && (!d.negative || d.coefficient.lo <= 1<<63)
	for i := 1; whole && i < len(text); i++ {
		whole = isDigit(text[i])
	}
	if whole {
		d.negative = d.Sign() < 0
		return ofNumber(KindInt, d), nil
	}
	return OfDecimal(d), nil
}

// parseDigits is a shortcut for the commonest numbers: too few digits to overflow, and nothing else.
func parseDigits[T string | []byte](text T) (n uint64, ok bool) {
	if len(text) == 0 || len(text) > maxPower {
		return 0, false
	}
	for ; len(text) >= 4; text = text[4:] {
		// A digit becomes 0 to 9, and only those stay below 0x80 when 0x76 is added.
		four := (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24) ^ 0x30303030
		if (four+0x76767676|four)&0x80808080 != 0 {
			return 0, false
		}
		pairs := four*10 + four>>8
		n = n*10000 + uint64(pairs&0xff*100+pairs>>16&0xff)
	}
	for i := range len(text) {
		if !isDigit(text[i]) {
			return 0, false
		}
		n = n*10 + uint64(text[i]-'0')
	}
	return n, true
}

// Kind returns the value's kind.
func (s Scalar) Kind() Kind { return s.kind }

// Number returns a number as it is, and text that is a number, perhaps between spaces, as that number.
func (s Scalar) Number() (Scalar, bool) {
	if s.kind != KindText {
		return s, s.kind.IsNumber()
	}
	number, err := ParseNumber(bytes.TrimSpace(s.text()))
	return number, err == nil
}

// Bool returns a boolean.
func (s Scalar) Bool() (b, ok bool) { return s.bits.lo == 1, s.kind == KindBool }

// Decimal returns any finite number. A float is read as by DecimalOfFloat.
func (s Scalar) Decimal() (Decimal, bool) {
	switch {
	case s.kind == KindFloat:
		return DecimalOfFloat(math.Float64frombits(s.bits.lo))
	case s.kind.IsNumber():
		return s.number(), true
	}
	return Decimal{}, false
}

// Int returns any number that is exactly an int64.
func (s Scalar) Int() (int64, bool) {
	if s.kind == KindInt && !s.negative {
		return int64(s.bits.lo), s.bits.lo <= math.MaxInt64
	}
	d, isNumber := s.Decimal()
	n, ok := d.Int()
	return n, ok && isNumber
}

// Uint returns any number that is exactly a uint64.
func (s Scalar) Uint() (uint64, bool) {
	d, isNumber := s.Decimal()
	n, ok := d.Uint()
	return n, ok && isNumber
}

// Float returns the float that is nearest to any number.
func (s Scalar) Float() (float64, bool) {
	switch {
	case s.kind == KindFloat:
		return math.Float64frombits(s.bits.lo), true
	case s.kind.IsNumber():
		return s.number().Float(), true
	}
	return 0, false
}

// Time returns a time, at its offset. To read text or a number as a time, use a TimeParser.
func (s Scalar) Time() (time.Time, bool) {
	if s.kind != KindTime {
		return time.Time{}, false
	}
	bits := s.bits
	return time.Unix(int64(bits.lo), int64(uint32(bits.hi))).In(FixedZone(int(int32(bits.hi >> 32)))), true
}

// Text returns a view of text or bytes.
func (s Scalar) Text() ([]byte, bool) { return s.text(), s.kind == KindText || s.kind == KindBytes }

// Any returns a copy as nil, bool, int64, uint64 (above the int64 range only), Decimal, float64, time.Duration,
// time.Time, string or []byte. It is nil for a list, a map or an extension.
func (s Scalar) Any() (v any) {
	switch s.kind {
	case KindBool:
		v, _ = s.Bool()
	case KindInt:
		if n, ok := s.number().Int(); ok {
			return n
		}
		return s.bits.lo
	case KindDecimal:
		return s.number()
	case KindFloat:
		v, _ = s.Float()
	case KindDuration:
		n, _ := s.number().Int()
		return time.Duration(n)
	case KindTime:
		v, _ = s.Time()
	case KindText:
		return string(s.text())
	case KindBytes:
		return append([]byte{}, s.text()...)
	}
	return v
}

// Append appends the value's text, with no quotes: a number as in JSON, a duration as its nanoseconds, and a time in
// RFC 3339 with its offset. It appends nothing for nil, a list, a map or an extension.
func (s Scalar) Append(dst []byte) []byte {
	switch s.kind {
	case KindBool:
		b, _ := s.Bool()
		return strconv.AppendBool(dst, b)
	case KindInt, KindDuration:
		if s.negative {
			dst = append(dst, '-')
		}
		return strconv.AppendUint(dst, s.bits.lo, 10)
	case KindDecimal:
		return s.number().Append(dst)
	case KindFloat:
		f, _ := s.Float()
		if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
			return appendWithExponent(dst, f)
		}
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	case KindTime:
		t, _ := s.Time()
		if Offset(t)%60 != 0 { // RFC 3339 has no way to write it
			t = t.UTC()
		}
		return t.AppendFormat(dst, time.RFC3339Nano)
	}
	return append(dst, s.text()...)
}

// appendWithExponent writes 1e-7 where strconv has 1e-07.
func appendWithExponent(dst []byte, f float64) []byte {
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if n := len(dst); dst[n-3] == '-' && dst[n-2] == '0' {
		return append(dst[:n-2], dst[n-1])
	}
	return dst
}

// String describes the value for a message. Text is quoted and cut short.
func (s Scalar) String() string {
	switch s.kind {
	case KindText, KindBytes:
		return fmt.Sprintf("%.60q", string(s.text()))
	case KindNil, KindList, KindMap, KindOther:
		return s.kind.String()
	}
	return string(s.Append(nil))
}

// Compare orders two numbers of any kinds, two times, or two texts. It reports false for any other pair, and for NaN.
// A float counts as its DecimalOfFloat, so the float 0.1 equals the decimal 0.1, and two numbers are equal exactly
// when they are the same key.
func Compare(a, b Scalar) (order int, ok bool) {
	switch {
	case a.kind.IsNumber() && b.kind.IsNumber():
		return compareNumbers(a, b)
	case a.kind == KindTime && b.kind == KindTime:
		x, y := a.bits, b.bits
		return cmp.Or(cmp.Compare(int64(x.lo), int64(y.lo)), cmp.Compare(uint32(x.hi), uint32(y.hi))), true
	}
	x, xOK := a.Text()
	y, yOK := b.Text()
	return bytes.Compare(x, y), xOK && yOK
}

func compareNumbers(a, b Scalar) (order int, ok bool) {
	if a.kind != KindFloat && b.kind != KindFloat {
		return a.number().Cmp(b.number()), true
	}
	x, _ := a.Float()
	y, _ := b.Float()
	if x != y || a.kind == b.kind { // rounding keeps the order, but can make a tie
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	}
	d, _ := a.Decimal()
	e, _ := b.Decimal()
	return d.Cmp(e), true
}
