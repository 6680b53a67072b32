package record

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var skimmable = []Format{
	{Name: CSV, Fields: []string{"id", "name"}},
	{Name: CSV, Fields: []string{"id", "name"}, Header: new(false)},
	{Name: JSON, Fields: []string{"id"}},
	{Name: JSON, Fields: []string{"id"}, Records: "in"},
}

// recordsFrom describes the records that start at or after an offset, and then the error that ends them.
func recordsFrom(format Format, text string, from int64, pass func(*Reader) error) (records []string) {
	r, _ := NewReader(nil, format)
	err := r.Begin(strings.NewReader(text))
	for err == nil {
		err = r.Align()
		switch {
		case err != nil:
		case r.Place().Offset < from:
			err = pass(r)
		default:
			err = r.Next()
			records = append(records, fmt.Sprint(r.Place(), r.Blank(), r.problem))
			if r.table != nil && r.table.header != nil {
				records = append(records, fmt.Sprint(r.table.header.columns))
			}
		}
	}
	return append(records, fmt.Sprint(r.Place(), err))
}

func checkSkim(t interface{ Fatalf(string, ...any) }, text string) {
	for _, format := range skimmable {
		for from := int64(0); from <= int64(len(text)); from += 1 + from/32 {
			got := recordsFrom(format, text, from, func(r *Reader) error { return r.Skim(from) })
			if want := recordsFrom(format, text, from, (*Reader).Next); !slices.Equal(got, want) {
				t.Fatalf("%+v, in %q from %d: got %q, want %q", format, text, from, got, want)
			}
		}
	}
}

func TestSkimmingLeadsWhereReadingDoes(t *testing.T) {
	parts := rapid.SampledFrom([]string{
		"1,a\n", "2,b\r\n", "c,3\n", "d,e\n", "4,f", "\n", `"`, "\"g\n5,h\"", ",", "\x00", "\ufeff", "id,name\n", "name,id\n", "name,7,id\n",
		`{"id":1},`, `{"id":"]"}`, `{"in":[`, "[", "]", "}",
	})
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([]string{"id,name\n", "id,name\n", "id, name\n", "[", `{"in":[`}).Draw(t, "start")
		checkSkim(t, start+strings.Join(rapid.SliceOfN(parts, 0, 16).Draw(t, "parts"), ""))
	})
}

func FuzzSkim(f *testing.F) {
	f.Add("id,name\n1,a\n2,\"b\n3,c\"\nname,id\nd,4\ne,5id,name\n6,f")
	f.Add(`[{"id":1}, {"in":[{"id":"]"}]}]`)
	f.Fuzz(func(t *testing.T, text string) { checkSkim(t, text) })
}
