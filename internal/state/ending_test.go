package state

import (
	"iter"
	"slices"
	"testing"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

// endBeats ends the input of so many keys, each with a timer that only sets itself again. It returns how often they
// fired, and the most cells that their table had in memory. The table has so many waits left.
func endBeats(t *testing.T, keys, waits int) (calls, cells int) {
	s := NewStore(&host.Stream{}, 0, 1, func(string) iter.Seq[Record] { return slices.Values([]Record{}) })
	var timers *Timers
	timers, err := NewTimers(s, "beats", true, func(_ host.Tuple, at int64, _ host.Output) error {
		calls, cells = calls+1, max(cells, timers.cells.count)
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
	timers.ending.waits = maxWaits - waits
	for s.Due() != nil {
		if err := timers.Fire(host.Output{}, func() bool { return false }); err != nil {
			t.Fatal(err)
		}
		s.Keep()
	}
	return calls, cells
}

func TestTimersThatHaveFiredAtTheEndAreFreed(t *testing.T) {
	const keys = 100
	if _, cells := endBeats(t, keys, maxWaits); cells > 3*keys {
		t.Fatalf("%d timers took %d cells", keys, cells)
	}
}

func TestTheKeysOfATableShareItsWaits(t *testing.T) {
	const keys, waits = 10, 500
	if calls, _ := endBeats(t, keys, waits); calls != keys*(1+maxFollowUps)+waits {
		t.Fatalf("%d timers fired %d times", keys, calls)
	}
}
