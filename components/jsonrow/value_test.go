package jsonrow

import (
	"fmt"
	"strings"
	"testing"

	"github.com/galestream/gale/topology/value"
)

func TestFieldsTakeTheirDeclaredTypes(t *testing.T) {
	for _, c := range []struct {
		declared   value.Type
		json, want string
	}{
		{"", `19.990`, "value.Decimal 19.990"},
		{"", `12345678901234567.89`, "value.Decimal 12345678901234567.89"},
		{"", `18446744073709551616`, "value.Decimal 18446744073709551616"},
		{"", `[0.10,{"b":1e-2}]`, "[]interface {} [0.10 map[b:0.01]]"},
		{"", `"NA"`, "<nil> <nil>"},
		{"", `"\\N"`, "<nil> <nil>"},
		{"", `["NA"]`, "[]interface {} [NA]"},
		{"", `""`, "string "},
		{"text", `1.50E+3`, "string 1.50E+3"},
		{"text", `1e999`, "string 1e999"},
		{"text", `true`, "string true"},
		{"text", `{"b": [1.0]}`, `string {"b": [1.0]}`},
		{"text", `" \u00e9"`, "string  é"},
		{"text", `null`, "<nil> <nil>"},
		{"int", `1.000`, "int64 1"},
		{"int", `"007"`, "int64 7"},
		{"int", `""`, "<nil> <nil>"},
		{"int", `"NA"`, "<nil> <nil>"},
		{"int", `1.5`, `field "a": 1.5 is not a whole number`},
		{"int", `[1]`, `field "a": a list is not of the type int`},
		{"int", `{}`, `field "a": a map is not of the type int`},
		{"decimal", `"12.50"`, "value.Decimal 12.50"},
		{"decimal", `3`, "value.Decimal 3"},
		{"float", `19.99`, "float64 19.99"},
		{"float", tooManyDigits, "float64 0.1"},
		{"float", `1e999`, `field "a": "1e999" is no float`},
		{"int", `-999`, "<nil> <nil>"},
		{"bool", `1`, "bool true"},
		{"bool", `"false"`, "bool false"},
		{"time", `"2030-01-31 12:00:00+0000"`, "time.Time 2030-01-31 12:00:00 +0000"},
		{"time", `1896091200000`, "time.Time 2030-01-31 12:00:00 +0000"},
	} {
		d, _ := NewDecoder([]string{"a"})
		d.SetTypes([]value.Converter{{Type: c.declared}})
		d.SetNulls([]string{"NA", `\N`, "-999"})
		values, err := parse(t, d, `{"a":`+c.json+`}`)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%T %[1]v", values[0])
		}
		if isExact := err == nil && c.declared != "time"; !strings.HasPrefix(got, c.want) || isExact && got != c.want {
			t.Errorf("%s as %q gave %s; want %s", c.json, c.declared, got, c.want)
		}
	}
}

func TestDecimalsAndTimesAreDecodedWithNoAllocation(t *testing.T) {
	d, _ := NewDecoder([]string{"price", "order.tax", "quoted", "at", "millis", "id"})
	d.SetTypes([]value.Converter{{}, {}, {Type: value.TypeDecimal}, {Type: value.TypeTime}, {Type: value.TypeTime}, {Type: value.TypeText}})
	data := []byte(`{"price":19.99,"order":{"tax":0.25},"quoted":"1.50","at":"2030-01-31T12:00:00+01:00","millis":1896091200000,"id":12}`)
	allocations := testing.AllocsPerRun(100, func() {
		if err := d.Parse(data); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations for a record", allocations)
	}
}
