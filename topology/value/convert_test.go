package value_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/topology/value"
)

func TestDeclaredTypes(t *testing.T) {
	number := func(s string) value.Scalar { return value.OfDecimal(decimal(t, s)) }
	for _, c := range []struct {
		to    value.Type
		comma bool
		from  value.Scalar
		// want is the kind and the text, or after "!" a part of the error.
		want string
	}{
		{value.TypeInt, false, text(" 1.0 "), "an integer 1"}, {value.TypeInt, false, text("+007"), "an integer 7"}, {value.TypeInt, false, text("1e+05"), "an integer 100000"},
		{value.TypeInt, false, text("18446744073709551615"), "an integer 18446744073709551615"}, {value.TypeInt, true, text("-2,00"), "an integer -2"},
		{value.TypeInt, false, number("1.000"), "an integer 1"}, {value.TypeInt, false, value.OfFloat(3), "an integer 3"}, {value.TypeInt, false, text(" "), "nil nil"},
		{value.TypeInt, false, text("1.5"), "!not a whole number"}, {value.TypeInt, false, text("1.000"), "!thousands"}, {value.TypeInt, false, text("1,000"), "!comma"},
		{value.TypeInt, false, text("1.23457E+11"), "!spreadsheet"}, {value.TypeInt, false, text("18446744073709551616"), "!64 bits"}, {value.TypeInt, false, value.OfBool(true), "!not a number"},
		{value.TypeDecimal, false, text("12.50"), "a decimal 12.50"}, {value.TypeDecimal, true, text("12,50"), "a decimal 12.50"}, {value.TypeDecimal, false, value.OfFloat(0.1), "a decimal 0.1"},
		{value.TypeDecimal, true, text("1.234,50"), "!has a dot"}, {value.TypeDecimal, false, text("0." + strings.Repeat("3", 39)), "!use the type float"},
		{value.TypeDecimal, false, value.OfFloat(math.NaN()), "!not a number"}, {value.TypeDecimal, false, text("$5"), `!"$5" is not a number`},
		{value.TypeFloat, false, text("0." + strings.Repeat("3", 39)), "a float 0.3333333333333333"}, {value.TypeFloat, false, number("1.50"), "a float 1.5"},
		{value.TypeFloat, false, text("NaN"), "!not a number"}, {value.TypeFloat, false, text("1e999"), "!range"},
		{value.TypeBool, false, text("TRUE"), "a boolean true"}, {value.TypeBool, false, value.OfInt(0), "a boolean false"}, {value.TypeBool, false, value.OfInt(2), "!true, false"},
		{value.TypeTime, false, text("2025-03-01 09:00+02"), "a time 2025-03-01T09:00:00+02:00"}, {value.TypeTime, false, value.OfInt(1740819600), "!unit"}, {value.TypeTime, false, value.OfBool(true), "!not a time"},
		{value.TypeTime, false, text("45717.375"), "!spreadsheet"}, {value.TypeTime, false, value.OfInt(250301), "!1970"}, {value.TypeTime, false, text("1970-01-02"), "a time 1970-01-02T00:00:00Z"},
		{value.TypeTime, false, value.OfInt(202503010900), `!format: "200601021504"`}, {value.TypeTime, false, value.OfInt(202599990000), "a time 1976-06-02T21:46:30Z"},
		{value.TypeText, false, number("1.50"), `text "1.50"`}, {value.TypeText, false, text(" a "), `text " a "`}, {value.TypeText, false, value.Scalar{}, "nil nil"},
		{value.TypeText, false, value.OfKind(value.KindList), "!a list is not"}, {"", false, value.OfKind(value.KindList), "a list a list"},
	} {
		converted, err := value.Converter{Type: c.to, DecimalComma: c.comma}.Convert(c.from)
		part, fails := strings.CutPrefix(c.want, "!")
		if got := fmt.Sprint(converted.Kind(), " ", converted); fails != (err != nil) || fails && !strings.Contains(err.Error(), part) || !fails && got != c.want {
			t.Errorf("%v as %s is %s, %v; want %s", c.from, c.to, got, err, c.want)
		}
	}
}

func TestTextThatIsANumber(t *testing.T) {
	for input, want := range map[string]string{"\t12\n": "an integer 12", "-0": "an integer 0", "12.0": "a decimal 12.0", "1e2": "a decimal 100", "-9223372036854775809": "a decimal -9223372036854775809", "1,5": "", "": ""} {
		if got, ok := text(input).Number(); ok != (want != "") || ok && fmt.Sprint(got.Kind(), " ", got) != want {
			t.Errorf("%q is %v, %v", input, got, ok)
		}
	}
}

func TestTimesAndDecimalsAllocateNothing(t *testing.T) {
	buf := make([]byte, 0, 100)
	for _, c := range []struct {
		to     value.Type
		format value.TimeFormat
		input  string
	}{
		{value.TypeDecimal, value.TimeFormat{}, "19.99"}, {value.TypeDecimal, value.TimeFormat{}, "-0.0012345678901234567891"}, {value.TypeInt, value.TimeFormat{}, "1.0"},
		{value.TypeFloat, value.TimeFormat{}, "0.30000000000000004"}, {value.TypeTime, value.TimeFormat{}, "2025-03-01T09:00:00.123456789+05:30"}, {value.TypeTime, value.TimeFormat{}, "1740819600000"},
		{value.TypeTime, value.TimeFormat{}, "01/Mar/2025:09:00:00 +0530"}, {value.TypeTime, value.TimeFormat{}, "Sat, 01 Mar 2025 09:00:00 GMT"},
		{value.TypeTime, value.TimeFormat{Unit: "s"}, "1740819600.25"}, {value.TypeTime, value.TimeFormat{Zone: "Europe/Paris"}, "2025-10-26 02:30:00"},
		{value.TypeTime, value.TimeFormat{Layout: "02/01/2006 15:04 -0700"}, "01/03/2025 09:00 +0530"}, {value.TypeTime, value.TimeFormat{Layout: time.Stamp + " MST", Zone: "Europe/Paris"}, "Mar  1 09:00:00 CET"},
	} {
		converter, input := value.Converter{Type: c.to, Times: parser(t, c.format)}, text(c.input)
		allocations := testing.AllocsPerRun(20, func() {
			s, err := converter.Convert(input)
			if err != nil {
				t.Fatal(err)
			}
			d, _ := s.Decimal()
			d, _ = d.Add(d)
			d, _ = d.Mul(value.NewDecimal(125, 2))
			d, _ = d.Round(2, value.HalfUp)
			_, _ = value.Compare(s, value.OfDecimal(d))
			buf = d.Append(s.Append(buf[:0]))
		})
		if allocations > 0 {
			t.Errorf("%s takes %v allocations", c.input, allocations)
		}
	}
}
