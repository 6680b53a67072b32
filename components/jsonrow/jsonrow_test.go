package jsonrow

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/galestream/gale/topology/value"
)

const tooManyDigits = "0.1000000000000000055511151231257827021181583404541015625"

func decode(t testing.TB, data string, fields ...string) ([]any, error) {
	t.Helper()
	d, err := NewDecoder(fields)
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, d, data)
}

func parse(t testing.TB, d *Decoder, data string) ([]any, error) {
	t.Helper()
	d.ReportTo(&notes{})
	_ = d.Parse([]byte(`{"a":"left over","b":{"c":1},"a.b":`))
	input := []byte(data)
	if err := d.Parse(input); err != nil {
		return nil, err
	}
	if string(input) != data {
		t.Fatalf("Parse changed its input to %q", input)
	}
	clear(input)
	var values []any
	for _, f := range d.fields {
		if f.scalar.Kind() >= value.KindList {
			values = append(values, f.tree)
		} else {
			values = append(values, f.scalar.Any())
		}
	}
	return values, nil
}

func TestFieldsAreDecodedExactly(t *testing.T) {
	for data, want := range map[string][]any{
		`{}`:                      {nil, nil},
		"\uFEFF {\"a\":true}\r\n": {true, nil},
		`{"a":-9223372036854775808,"b":{"c":{"d":18446744073709551615}}}`: {int64(math.MinInt64), uint64(math.MaxUint64)},
		`{"\u0061":"\u00e9\n","b":{"c.d":1.5}}`:                           {"é\n", value.NewDecimal(15, 1)},
		`{"b.c.d":null,"b":{"c":{"d":1}}}`:                                {nil, nil},
		`{"b.c":{"d":"near"},"b":{"c":{"d":"far"}}}`:                      {nil, "near"},
		`{"a":1,"a":[{"x":[]},"y"],"b":7}`:                                {[]any{map[string]any{"x": []any{}}, "y"}, nil},
		`{"unread":[1e999,"\ud800",99999999999999999999]}`:                {nil, nil},
	} {
		if got, err := decode(t, data, "a", "b.c.d"); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %#v, %v; want %#v", data, got, err, want)
		}
	}
}

func TestErrorsSayWhatAndWhere(t *testing.T) {
	for data, want := range map[string]string{
		" ":                             "it is empty",
		`[1]`:                           "found an array",
		`{"a":1`:                        "ends before",
		`{"a":1}{}`:                     "byte 8: more follows",
		`{"z":01}`:                      "byte 7: invalid character '1'",
		`{"z":NaN}`:                     "byte 6",
		"{\"z\":\"\xff\"}":              "byte 7: it is not UTF-8",
		`{"a":"\ud800"}`:                "surrogate",
		`{"a":[` + tooManyDigits + `]}`: `field "a": cannot read the number ` + tooManyDigits + ": it has more than 38 significant digits; in types, declare the field text",
		`{"a":` + tooManyDigits + `}`:   "in types, declare the field float",
		`{"a":1e999}`:                   "beyond the range",
		`{"a":` + strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1) + "}": "nests more than",
		`{"z":` + strings.Repeat("[", 1<<20):                                              "max depth",
	} {
		if _, err := decode(t, data, "a"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v; want %q", data, err, want)
		}
	}
	for _, fields := range [][]string{nil, {""}, {"a", "a"}} {
		if _, err := NewDecoder(fields); err == nil {
			t.Errorf("the fields %q were accepted", fields)
		}
	}
}

// exact replaces the standard library's numbers with those of a tuple.
func exact(tree any) any {
	switch v := tree.(type) {
	case json.Number:
		if n, err := value.ParseNumber(string(v)); err == nil {
			return n.Any()
		}
	case []any:
		for i := range v {
			v[i] = exact(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = exact(v[key])
		}
	}
	return tree
}

func FuzzAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e3,{"k":"\u00e9\ud83d\ude00"}],"b":{"c":null}}`, `{"b.c":18446744073709551615} `, `{"a":1,}`, `[{"a"}]`} {
		f.Add(seed)
	}
	beyondLimits := regexp.MustCompile(`^field .*(64.bit|significant|surrogate|nests)`)
	f.Fuzz(func(t *testing.T, data string) {
		got, err := decode(t, data, "a", "b.c")
		data = strings.TrimPrefix(data, "\uFEFF")
		valid := json.Valid([]byte(data)) && utf8.ValidString(data)
		if _, err := ParseValue([]byte(data)); err == nil && !valid {
			t.Fatal("ParseValue took invalid JSON")
		}
		var object map[string]any
		reference := json.NewDecoder(strings.NewReader(data))
		reference.UseNumber()
		if !valid || reference.Decode(&object) != nil || object == nil {
			if err == nil {
				t.Fatal("Parse took what is not a JSON object")
			}
			return
		}
		if beyondLimits.MatchString(fmt.Sprint(err)) {
			return
		}
		nested, ok := object["b.c"]
		if b, isObject := object["b"].(map[string]any); !ok && isObject {
			nested = b["c"]
		}
		if want := exact([]any{object["a"], nested}); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v; want %#v", got, err, want)
		}
		if written, err := AppendAny(nil, got[0]); err != nil || !json.Valid(written) {
			t.Fatalf("wrote %s, %v", written, err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	data := []byte(`{"user_id":"7c9e6679-7425-40de-944b-e07fc1f90ae7","campaign":42,"ad_type":"banner","event_type":"view","event_time":1893456000000,"ip":"10.1.2.3"}`)
	d, _ := NewDecoder([]string{"campaign", "event_type", "event_time"})
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		if err := d.Parse(data); err != nil {
			b.Fatal(err)
		}
	}
}
