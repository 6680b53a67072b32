package survey

import (
	"testing"
	"time"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"pgregory.net/rapid"
)

// Two workers each report to two of three nodes, whose clocks differ. Any one node may be lost.
func TestHistoryCountsEachWorkerOnceWhicheverNodeIsLost(t *testing.T) {
	report := &control.Report{
		Executors:  []metrics.Executor{{Component: "in", Spout: true, Tasks: []metrics.Task{{EmitRate: 10}}}, {Component: "in", Spout: true}},
		Components: map[string]metrics.Component{"in": {Counts: metrics.Counts{Gauges: map[string]float64{metrics.LagGauge: 3}}}},
	}
	rapid.Check(t, func(t *rapid.T) {
		start := time.Unix(1_800_000_000, 0)
		every := rapid.SampledFrom([]time.Duration{250 * time.Millisecond, step, step + 100*time.Millisecond}).Draw(t, "every")
		lasts := time.Duration(rapid.IntRange(1, 400).Draw(t, "seconds")) * time.Second
		lost := rapid.IntRange(0, 3).Draw(t, "lost")
		var all []nodeHistory
		for node := range 3 {
			skew := time.Duration(rapid.IntRange(-100, 100).Draw(t, "skew")) * step
			r := nodeHistory{Now: start.Add(lasts + skew), Series: map[int]series{}}
			for worker := max(node-1, 0); worker <= min(node, 1); worker++ {
				for at := time.Duration(0); at <= lasts; at += every {
					r.Series[worker] = r.Series[worker].with(report, start.Add(at+skew))
				}
				if n := len(r.Series[worker]); n > int(span/step)+1 {
					t.Fatalf("a trail has %d moments", n)
				}
			}
			if node != lost {
				all = append(all, r)
			}
		}
		history := combine(all, start.Add(lasts))
		if want := int(min(lasts, span) / step); len(history) < want-1 {
			t.Fatalf("there are %d moments, not %d", len(history), want)
		}
		for i, m := range history {
			if m.InputRate != 20 || *m.Lag != 6 || i > 0 && m.Time.Sub(history[i-1].Time) != step {
				t.Fatalf("moment %d is %+v", i, m)
			}
		}
	})
}
