package control

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

func letterOf(t *testing.T, v any) Letter {
	t.Helper()
	encoded, err := wire.AppendAny(nil, v)
	if err != nil {
		t.Fatal(err)
	}
	return Letter{Fields: []string{"v"}, Values: encoded}
}

func TestPeopleSeeEveryDigitAndTheOffset(t *testing.T) {
	wide, _ := value.ParseDecimal("12345678901234567890.1234567890")
	for want, v := range map[string]any{
		`12345678901234567890.1234567890`: wide,
		`[{"a":1.50},1500000000]`:         []any{map[string]any{"a": value.NewDecimal(150, 2)}, 1500 * time.Millisecond},
		`"2026-07-01T12:00:00+05:45"`:     time.Date(2026, 7, 1, 12, 0, 0, 0, value.FixedZone(20700)),
		`"1900-01-01T11:50:39Z"`:          time.Date(1900, 1, 1, 12, 0, 0, 0, value.FixedZone(561)),
		`"57134-01-01T00:00:00Z"`:         time.Date(57134, 1, 1, 0, 0, 0, 0, time.UTC),
	} {
		letter, values := letterOf(t, v), Values{}
		values.Add("v", state.Record{Value: wire.AppendDecimal(slices.Clone(letter.Values), wide)})
		for _, byName := range []any{letter.ByField(), values} {
			if got, err := json.Marshal(byName); string(got) != `{"v":`+want+`}` {
				t.Errorf("%s is shown as %s (error %v)", want, got, err)
			}
		}
		if got := ValueText(letter.Values, 80); got != want {
			t.Errorf("%s is tapped as %s", want, got)
		}
	}
}

func TestOlderCodeNeverTakesALettersDecimalForBytes(t *testing.T) {
	float, decimal := letterOf(t, 1.5), letterOf(t, value.NewDecimal(150, 2))
	for format, letters := range map[int][]Letter{1: {float}, 2: {float, decimal}} {
		blob, _ := EncodeLetters("origin", letters)
		read, err := DecodeLetters(blob)
		if !strings.Contains(string(blob), fmt.Sprint(`"format":`, format)) || len(read) != len(letters) {
			t.Errorf("%s gives %v (error %v)", blob, read, err)
		}
	}
	if !slices.Equal(decimal.InFormat(0).Values, float.Values) || !slices.Equal(decimal.InFormat(wire.Format).Values, decimal.Values) {
		t.Error("a worker is given the wrong format")
	}
}
