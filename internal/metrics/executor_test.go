package metrics_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/wire"
	"pgregory.net/rapid"
)

func TestMergedHistogramsGiveTheQuantilesOfTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(rapid.Int64Range(0, int64(time.Hour)), 1, 200).Draw(t, "durations")
		parts := []metrics.Histogram{{}, {}}
		for i, d := range all {
			parts[i%2][metrics.Bucket(time.Duration(d))]++
		}
		slices.Sort(all)
		share := rapid.Float64Range(0.01, 1).Draw(t, "share")
		want, got := time.Duration(all[int(math.Ceil(share*float64(len(all))))-1]), parts[0].Plus(parts[1]).Quantile(share)
		if (got - want).Abs() > max(want/16, time.Microsecond) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestValueTextIsBoundedJSONThatATerminalOnlyPrints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a\\\"\x1b\x7f\u009b\u202e\U000e0001é\n")))).Draw(t, "text")
		limit := rapid.IntRange(1, 60).Draw(t, "limit")
		shown := control.ValueText(wire.AppendString(nil, []byte(text)), limit)
		var back string
		if err := json.Unmarshal([]byte(shown), &back); err != nil || back != text && !strings.HasPrefix(text, strings.TrimSuffix(back, "…")) {
			t.Fatalf("%s is not %q or its start: %v", shown, text, err)
		}
		if len(shown) > limit+16 || strings.ContainsFunc(shown, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%q is too long, or not all printable", shown)
		}
	})
	for want, value := range map[string][]byte{"18446744073709551615": wire.AppendUint(nil, math.MaxUint64), `"NaN"`: wire.AppendFloat(nil, math.NaN())} {
		if got := control.ValueText(value, 80); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
