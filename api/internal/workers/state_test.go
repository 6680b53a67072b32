package workers

import (
	"bytes"
	"testing"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func TestKeysAreReadAsTuplesCarryThem(t *testing.T) {
	noon := time.Date(2026, 7, 1, 10, 0, 0, 0, time.UTC)
	for text, values := range map[string][]any{
		"the": {"the"}, "007": {"007"}, "1 2": {"1 2"}, "": {""}, "42": {42, "42"}, `"42"`: {"42", `"42"`}, "2.0": {2, "2.0"}, "-1.5": {-1.5, "-1.5"},
		"1.50": {1.5, "1.50"}, "0.12345678901234567890": {value.NewDecimal(1234567890123456789, 19), "0.12345678901234567890"},
		"2026-07-01T12:00:00+02:00": {"2026-07-01T12:00:00+02:00", noon}, "2026-07-01 10:00:00": {"2026-07-01 10:00:00", noon}, "90s": {"90s", 90 * time.Second},
		"18446744073709551615":  {uint64(1<<64 - 1), "18446744073709551615"},
		`{"b":[true],"a":null}`: {map[string]any{"a": nil, "b": []bool{true}}, `{"b":[true],"a":null}`},
	} {
		got := readings([]string{text})
		if len(got) != len(values) {
			t.Fatalf("%q is read as %v", text, got)
		}
		for i, want := range values {
			if encoded, err := wire.AppendAny(nil, want); err != nil || !bytes.Equal(got[i].canonical, wire.AppendKey(nil, encoded)) {
				t.Errorf("%q is read as %v, not as %#v (error %v)", text, got[i], want, err)
			}
		}
	}
}

func FuzzReadings(f *testing.F) {
	f.Add(`[1,{"a":1e999}]`, "word")
	f.Fuzz(func(t *testing.T, a, b string) {
		for _, r := range readings([]string{a, b}) {
			if !wire.Holds(r.canonical, 2) {
				t.Fatalf("%v is malformed", r)
			}
		}
	})
}
