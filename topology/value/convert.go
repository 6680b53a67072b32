package value

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Type is a type that a field can be declared to have.
type Type string

// The types.
const (
	TypeText    Type = "text"
	TypeInt     Type = "int"
	TypeDecimal Type = "decimal"
	TypeFloat   Type = "float"
	TypeBool    Type = "bool"
	TypeTime    Type = "time"
)

// Types lists the types.
var Types = []Type{TypeText, TypeInt, TypeDecimal, TypeFloat, TypeBool, TypeTime}

// ParseType returns the type of a name. It takes string for text.
func ParseType(name string) (Type, error) {
	if name == "string" {
		return TypeText, nil
	}
	if !slices.Contains(Types, Type(name)) {
		return "", fmt.Errorf("unknown type %.40q; the types are %q", name, Types)
	}
	return Type(name), nil
}

// Converter gives values a declared type. With no Type it leaves them as they are.
type Converter struct {
	Type Type
	// Times reads the values of TypeTime. It may be nil.
	Times *TimeParser
	// DecimalComma says that numbers in text are written as 1,5.
	DecimalComma bool
}

// Convert returns a value as the converter's type, or an error that quotes it. Nil stays nil. For any type but
// text, text may be between spaces, and blank text is nil. Only a conversion to float rounds.
func (c Converter) Convert(s Scalar) (Scalar, error) {
	if c.Type == TypeInt && s.kind == KindText {
		if n, ok := parseDigits(s.text()); ok {
			return OfUint(n), nil
		}
	}
	if s.kind == KindNil || c.Type == "" || c.Type == TypeInt && s.kind == KindInt {
		return s, nil
	}
	return c.convert(s)
}

func (c Converter) convert(s Scalar) (Scalar, error) {
	text, isText := s.Text()
	switch {
	case s.kind >= KindList:
		return s, fmt.Errorf("%s is not of the type %s", s.kind, c.Type)
	case c.Type == TypeText && isText:
		return OfText(text), nil
	case c.Type == TypeText:
		return OfText(s.Append(nil)), nil
	}
	text = bytes.TrimSpace(text)
	if isText && len(text) == 0 {
		return Scalar{}, nil
	}
	if c.Type == TypeTime {
		return c.toTime(s)
	}
	var converted Scalar
	var err error
	switch {
	case c.Type == TypeBool:
		converted, err = toBool(s, text)
	case isText:
		converted, err = c.parseNumber(text)
	default:
		converted, err = c.toNumber(s)
	}
	if err != nil {
		return s, fmt.Errorf("%s %w", s.String(), err)
	}
	return converted, nil
}

// These errors follow the value in a sentence.
var (
	errNotBool     = errors.New("is not true, false, 1 or 0")
	errNotNumber   = errors.New("is not a number")
	errNotInteger  = errors.New("is not a whole number of up to 64 bits; use the type decimal")
	errSmallTime   = errors.New(`would be a time in 1970; if it is a spreadsheet's date, export it as text; otherwise set unit or format in event_time, or read it with date(x, "ms")`)
	errDot         = errors.New("has a dot although decimal_comma is set; write numbers with no thousands separator")
	errComma       = errors.New("has a comma; write numbers with a dot and no thousands separator, or for CSV set decimal_comma: true if the comma marks the fraction")
	errThousands   = errors.New("could have a thousands separator or a fraction; write it without, or use the type decimal")
	errSpreadsheet = errors.New("is how a spreadsheet shortens a long number, so its last digits may be lost; export it in full, or use the type decimal")
)

// toTime is stricter than a TimeParser, which must take the small numbers of a clock that starts at 0. In a column of
// times, one within a week of 1970 is a spreadsheet's day or a date with no separators.
func (c Converter) toTime(s Scalar) (Scalar, error) {
	t, err := c.Times.Parse(s)
	if ms := t.UnixMilli(); err == nil && ms != 0 && max(ms, -ms) < plausibleFrom && (c.Times == nil || c.Times.unit == 0 && c.Times.layout == nil) {
		if _, isNumber := s.Number(); isNumber {
			return s, fmt.Errorf("%s %w", s.String(), errSmallTime)
		}
	}
	return OfTime(t), err
}

func toBool(s Scalar, text []byte) (Scalar, error) {
	n, isNumber := s.Uint()
	switch {
	case s.kind == KindBool:
		return s, nil
	case isNumber && n <= 1:
		return OfBool(n == 1), nil
	}
	b, err := strconv.ParseBool(string(text))
	if err != nil {
		return s, errNotBool
	}
	return OfBool(b), nil
}

func (c Converter) parseNumber(text []byte) (Scalar, error) {
	var buf [64]byte
	switch comma := bytes.IndexByte(text, ','); {
	case c.DecimalComma && bytes.IndexByte(text, '.') >= 0:
		return Scalar{}, errDot
	case comma >= 0 && !c.DecimalComma:
		return Scalar{}, errComma
	case comma >= 0:
		text = append(buf[:0], text...)
		text[comma] = '.'
	}
	d, err := ParseDecimal(text)
	switch {
	case err != nil && errors.Is(err, ErrNotNumber):
		return Scalar{}, errNotNumber
	case err != nil && c.Type == TypeFloat:
		f, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			return Scalar{}, fmt.Errorf("is no float: %w", ErrRange)
		}
		return OfFloat(f), nil
	case err != nil:
		return Scalar{}, fmt.Errorf("is no %s: %w; use the type float or text", c.Type, err)
	case c.Type == TypeInt && d.exponent == -3 && !d.IsZero() && d.coefficient.digits() <= 6:
		return Scalar{}, errThousands
	case c.Type == TypeInt && d.exponent > 0 && bytes.Contains(text, []byte("E+")) && d.coefficient.digits() > 1:
		return Scalar{}, errSpreadsheet
	}
	return c.toNumber(OfDecimal(d))
}

func (c Converter) toNumber(s Scalar) (Scalar, error) {
	if c.Type == TypeFloat && s.kind.IsNumber() {
		f, _ := s.Float()
		return OfFloat(f), nil
	}
	d, ok := s.Decimal()
	switch {
	case !ok:
		return Scalar{}, errNotNumber
	case c.Type == TypeDecimal:
		return OfDecimal(d), nil
	}
	if n, ok := d.Int(); ok {
		return OfInt(n), nil
	}
	if n, ok := d.Uint(); ok {
		return OfUint(n), nil
	}
	return Scalar{}, errNotInteger
}
