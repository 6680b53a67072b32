package wire_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func encodeAll(t *testing.T, values ...any) (encoded []byte) {
	t.Helper()
	for _, v := range values {
		var err error
		encoded, err = wire.AppendAny(encoded, v)
		if err != nil {
			t.Fatal(err)
		}
	}
	return encoded
}

func TestTheFirstFormatHasNoDecimalsDurationsOrOffsets(t *testing.T) {
	noon := time.Date(2026, 7, 1, 12, 0, 0, 0, time.FixedZone("", 7200))
	wide, _ := value.ParseDecimal("0.12345678901234567890123")
	for newer, first := range map[any]any{value.NewDecimal(1990, 2): 19.9, wide: wide.Float(), time.Second: 1_000_000_000, noon: noon.UTC()} {
		nested := func(v any) []byte { return encodeAll(t, "a", v, map[string]any{"k": []any{1, v}}) }
		if got := wire.AppendFirstFormat(nil, nested(newer)); !bytes.Equal(got, nested(first)) {
			t.Errorf("%v becomes %x", newer, got)
		}
		packed := func(v any) []byte { return encodeAll(t, []string{string(encodeAll(t, 7, v))}) }
		for want, v := range map[int]any{1: first, 2: newer} {
			if wire.FormatOf(nested(v)) != want || wire.FormatOf(packed(v)) != want {
				t.Errorf("%v does not have format %d", v, want)
			}
		}
	}
	if wire.FormatOf(encodeAll(t, "ללמוד", 0xd79c)) != 1 {
		t.Error("text or a number was taken for a decimal")
	}
}

func TestAFractionInAKeyComesBackAsADecimal(t *testing.T) {
	for key, want := range map[any]string{
		value.NewDecimal(1999, 2): "value.Decimal 19.99", 0.1: "value.Decimal 0.1", 2.0: "int64 2", 1e-7: "float64 1e-07", math.Inf(1): "float64 +Inf", "a": "string a",
	} {
		got := wire.ToExact(wire.AppendFromKey(nil, wire.AppendKey(nil, encodeAll(t, key))))
		if text := fmt.Sprintf("%T %[1]v", got); text != want {
			t.Errorf("%v comes back as %s", key, text)
		}
	}
}

func FuzzFirstFormat(f *testing.F) {
	f.Add(wire.AppendDecimal(wire.AppendArrayHeader(nil, 1), value.NewDecimal(15, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		wire.FormatOf(data)
		if wire.Holds(data, 1) && !wire.Holds(wire.AppendFirstFormat(nil, data), 1) {
			t.Fatal("the value is now malformed")
		}
	})
}
