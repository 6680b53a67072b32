package jsonrow_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/components/jsonrow"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// withTuple calls use with a tuple of one field, and returns its error.
func withTuple(t *testing.T, field string, v any, use func(topology.Tuple) error) error {
	t.Helper()
	d, err := jobtest.BoltFunc(func(in topology.Tuple, _ topology.Output) error { return use(in) }, jobtest.From("source", field))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	return d.Feed(v).Err()
}

func decimalOf(t *testing.T, text string) value.Decimal {
	t.Helper()
	d, err := value.ParseDecimal(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestValuesAreWrittenExactly(t *testing.T) {
	const wide = "12345678901234567890.123456789012345678"
	india := time.Date(2024, 3, 1, 9, 30, 0, 5000, time.FixedZone("IST", 19800))
	for want, v := range map[string]any{
		"1.50":                               value.NewDecimal(150, 2),
		"1.0":                                value.NewDecimal(10, 1),
		wide:                                 decimalOf(t, wide),
		"0.1":                                0.1,
		"1e-7":                               1e-7,
		"18446744073709551615":               uint64(math.MaxUint64),
		"1500000000":                         1500 * time.Millisecond,
		`"2024-03-01T09:30:00.000005+05:30"`: india,
		`"1970-01-01T00:00:01Z"`:             time.Unix(1, 0),
		`"/wA="`:                             []byte{255, 0},
		`"é\n<\"\u0001"`:                     "é\n<\"\x01",
		"true":                               true,
		"null":                               nil,
	} {
		nested := map[string]any{"b": []any{v, []any{}}, "a": map[string]any{}}
		for want, v := range map[string]any{want: v, `{"a":{},"b":[` + want + `,[]]}`: nested} {
			var got []byte
			err := withTuple(t, "v", v, func(in topology.Tuple) (err error) {
				got, err = jsonrow.AppendObject(nil, in)
				return err
			})
			if err != nil || string(got) != `{"v":`+want+"}" {
				t.Errorf("the tuple of %s was written as %s, %v", want, got, err)
			}
			if got, err := jsonrow.AppendAny(nil, v); err != nil || string(got) != want {
				t.Errorf("%s was written as %s, %v", want, got, err)
			}
		}
	}
}

func TestWhatJSONCannotHoldIsABadRecord(t *testing.T) {
	for _, v := range []any{math.NaN(), math.Inf(-1), "\xff", []any{1, "\xff"}, map[string]any{"\xff": 1}, time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)} {
		_ = withTuple(t, "v", v, func(in topology.Tuple) error {
			if got, err := jsonrow.AppendObject([]byte("before"), in); !topology.IsBadRecord(err) || string(got) != "before" {
				t.Errorf("%v gave %q, %v", v, got, err)
			}
			return nil
		})
	}
}

func TestAnEncoderWritesEachTupleAsIfItWereTheFirst(t *testing.T) {
	noon := time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)
	never := noon.AddDate(10000, 0, 0)
	var encoder jsonrow.Encoder
	for _, field := range []string{"v", `"w"`, "\xff", "v"} {
		for _, v := range []any{noon, noon, noon.In(value.FixedZone(3600)), noon.Add(1), never, never, noon.Add(1), nil, "\xff", []any{noon}, 1.5} {
			_ = withTuple(t, field, v, func(in topology.Tuple) error {
				want, wantErr := jsonrow.AppendObject([]byte("before"), in)
				got, err := encoder.AppendObject([]byte("before"), in)
				if !bytes.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
					t.Errorf("got %s, %v; want %s, %v", got, err, want, wantErr)
				}
				return nil
			})
		}
	}
}

func TestScalarsAreWrittenWithoutAllocating(t *testing.T) {
	long := strings.Repeat("é\"", 50)
	buf := make([]byte, 0, 1024)
	for _, v := range []any{value.NewDecimal(1999, 2), time.Unix(1, 5).In(value.FixedZone(3600)), time.Second, 0.25, 1 << 40, long, []byte(long)} {
		_ = withTuple(t, long, v, func(in topology.Tuple) error {
			if n := testing.AllocsPerRun(20, func() { _, _ = jsonrow.AppendObject(buf, in) }); n != 0 {
				t.Errorf("%T took %v allocations", v, n)
			}
			return nil
		})
	}
}

func FuzzTextIsQuotedAsByTheLibrary(f *testing.F) {
	f.Add("a\"\\\b\f\n\r\t\x00\x1f\x7f<é\u2028\u2029\ufffd😀")
	f.Add("a\xc3")
	f.Fuzz(func(t *testing.T, text string) {
		var want bytes.Buffer
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(text)
		got, err := jsonrow.AppendAny(nil, text)
		if (err == nil) != utf8.ValidString(text) || err == nil && string(got)+"\n" != want.String() {
			t.Fatalf("got %s, %v; want %s", got, err, &want)
		}
	})
}
