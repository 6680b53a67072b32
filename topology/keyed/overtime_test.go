package keyed

import (
	"iter"
	"slices"
	"testing"

	"github.com/galestream/gale/topology/host"
	"github.com/galestream/gale/topology/wire"
)

// endBeats ends the input of so many keys, each with a timer that only sets itself again. It returns how often they
// fired, and the most cells that their table had in memory.
func endBeats(t testing.TB, keys int) (calls, cells int) {
	s := NewStore(&host.Stream{}, 0, 1, func(string) iter.Seq[Record] { return slices.Values([]Record{}) })
	var timers *Timers
	timers, err := NewTimers(s, "beats", true, func(_ host.Tuple, at int64, _ host.Output) error {
		calls, cells = calls+1, max(cells, len(timers.cells.cells))
		timers.Set(timers.key.Values[0], at+1000)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for key := range int64(keys) {
		timers.Set(wire.AppendInt(nil, key), 1000)
		s.Keep()
	}
	s.Watermark = Forever
	s.Expedite(true)
	for s.Due() != nil {
		if err := timers.Fire(host.Output{}, func() bool { return false }); err != nil {
			t.Fatal(err)
		}
		s.Keep()
	}
	return calls, cells
}

func TestTimersThatHaveFiredAtTheEndAreFreed(t *testing.T) {
	const keys = 10
	if _, cells := endBeats(t, keys); cells > 3*keys {
		t.Fatalf("%d timers took %d cells", keys, cells)
	}
}

func BenchmarkEndOfBeats(b *testing.B) {
	for b.Loop() {
		calls, cells := endBeats(b, 100_000)
		b.ReportMetric(float64(calls), "calls")
		b.ReportMetric(float64(cells), "cells")
	}
}
