package workers

import (
	"bytes"
	"testing"

	"github.com/galestream/gale/internal/wire"
)

func TestKeysAreReadAsTuplesCarryThem(t *testing.T) {
	for text, values := range map[string][]any{
		"the": {"the"}, "007": {"007"}, "1 2": {"1 2"}, "": {""}, "42": {42, "42"}, `"42"`: {"42", `"42"`}, "2.0": {2, "2.0"}, "-1.5": {-1.5, "-1.5"},
		"18446744073709551615":  {uint64(1<<64 - 1), "18446744073709551615"},
		`{"b":[true],"a":null}`: {map[string]any{"a": nil, "b": []bool{true}}, `{"b":[true],"a":null}`},
	} {
		got := readings([]string{text})
		if len(got) != len(values) {
			t.Fatalf("%q is read as %v", text, got)
		}
		for i, value := range values {
			if encoded, err := wire.AppendAny(nil, value); err != nil || !bytes.Equal(got[i].canonical, wire.AppendKey(nil, encoded)) {
				t.Errorf("%q is read as %v, not as %#v (error %v)", text, got[i], value, err)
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
