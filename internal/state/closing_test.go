package state_test

import (
	"bytes"
	"testing"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/state/statetest"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology/value"
)

// oneWindow holds every pane, and ends at 1,000,000.
func oneWindow(_, after int64) (start, end int64, ok bool) { return 0, 1e6, after < 1e6 }

func keyedStore(budget *state.Budget) *state.Store {
	s := storeWith(budget)
	s.Keys = &host.Stream{Keyed: true, Key: []int{0}}
	return s
}

// finish ends the input, and returns how many calls that leads to. It gives up after a limit.
func finish(t *testing.T, s *state.Store, limit int) (calls int) {
	t.Helper()
	s.Watermark = state.Forever
	s.Expedite(true)
	for ; calls < limit && s.Due() != nil; calls++ {
		if err := s.Due().Fire(host.Output{}, func() bool { return false }); err != nil {
			t.Fatal(err)
		}
		s.Keep()
	}
	return calls
}

func TestALongListKeepsTheDigitsOfItsKey(t *testing.T) {
	s := keyedStore(budgetOn(new(statetest.Disk), 8<<10))
	price := wire.AppendDecimal(nil, must(value.ParseDecimal("1.50")))
	var got []byte
	schedule := must(state.NewSchedule(s, "w", true, oneWindow, func(key host.Tuple, _, _ int64, _ host.Output) error {
		got = bytes.Clone(key.Input().Values[0])
		return nil
	}))
	rows := must(state.NewPanes[struct{}](schedule, "t", must(state.ListOptions[int]())))
	for n := range int64(10_000) {
		state.ListsIn(rows.Open(0)).Append(s.Key(&host.Input{Stream: s.Keys, Values: [][]byte{price}}), wire.AppendInt(nil, n))
		s.Keep()
	}
	finish(t, s, 10_000)
	if !bytes.Equal(got, price) {
		t.Fatalf("the key is %x, want %x", got, price)
	}
}

func TestAScanGoesOnWhenItsKeyGainsDigits(t *testing.T) {
	s := keyedStore(nil)
	schedule := must(state.NewSchedule(s, "w", true, oneWindow, nil))
	cells := must(state.NewPanes[int](schedule, "t", state.Options{Subs: true, Entries: wire.Int})).Open(0)
	key := func(price []byte) []byte { return s.Key(&host.Input{Stream: s.Keys, Values: [][]byte{price}}) }
	const entries = 20
	for n := range int64(entries) {
		cells.At(key(wire.AppendFloat(nil, 1.5)), wire.AppendInt(nil, n))
		s.Keep()
	}
	changes(t, s)
	price, want := wire.AppendDecimal(nil, must(value.ParseDecimal("1.50"))), int64(0)
	for sub := range cells.Scan(key(price), nil, false) {
		if n, _ := wire.ToInt(sub); n != want {
			t.Fatalf("the entry %d came in place of %d", n, want)
		}
		cells.At(key(price), wire.AppendInt(nil, want)).Value++
		want++
	}
	if want != entries {
		t.Fatalf("it saw %d entries", want)
	}
}

func TestOneKeysWindowClosesWithinTheBudget(t *testing.T) {
	const n, limit = 100_000, 64 << 10
	s := storeWith(budgetOn(new(statetest.Disk), limit))
	var rows *state.Panes[struct{}]
	var entries *state.Panes[int]
	var seen int
	var grown int64
	item := wire.AppendString(nil, string(make([]byte, 100)))
	schedule := must(state.NewSchedule(s, "w", true, oneWindow, func(host.Tuple, int64, int64, host.Output) error {
		state.ClosingItems(rows, func([]byte) bool { seen++; return true })
		for range entries.Pane(0).Scan(nil, nil, false) {
			seen++
		}
		grown += liveHeap()
		return nil
	}))
	rows = must(state.NewPanes[struct{}](schedule, "rows", must(state.ListOptions[string]())))
	entries = must(state.NewPanes[int](schedule, "entries", state.Options{Subs: true, Entries: wire.Int}))
	for i := range int64(n) {
		state.ListsIn(rows.Open(0)).Append(nil, item)
		entries.Open(0).At(nil, wire.AppendInt(nil, i))
		s.Keep()
	}
	grown = -liveHeap()
	finish(t, s, 10_000)
	if seen != 2*n || grown > 2<<20 {
		t.Fatalf("it saw %d items and entries, with %d more bytes", seen, grown)
	}
}

func TestATimerThatAClosingWindowSetsFiresAtTheEnd(t *testing.T) {
	s, fired := keyedStore(nil), 0
	timers := must(state.NewTimers(s, "later", true, func(host.Tuple, int64, host.Output) error { fired++; return nil }))
	schedule := must(state.NewSchedule(s, "w", true, oneWindow, func(key host.Tuple, _, end int64, _ host.Output) error {
		timers.Set(s.Key(key.Input()), end+1000)
		return nil
	}))
	must(state.NewPanes[int](schedule, "t", state.Options{})).Open(0).At(keyOf(nil, 1), nil)
	s.Keep()
	finish(t, s, 10_000)
	if fired != 1 {
		t.Fatalf("it fired %d times", fired)
	}
}

func TestALoopEndsWhenItsListIsCleared(t *testing.T) {
	s, key := storeWith(nil), keyOf(nil, 1)
	lists := state.ListsIn(must(state.NewCells[struct{}](s, "t", must(state.ListOptions[int]()))))
	for _, fresh := range []int64{-1, -1 << 40} {
		lists.Clear(key)
		for range 1000 {
			lists.Append(key, wire.AppendInt(nil, 1))
		}
		lists.Each(key, func(item []byte) bool {
			if n, _ := wire.ToInt(item); n != 1 {
				t.Fatalf("the loop was given %d, which it has added", n)
			}
			lists.Clear(key)
			for range 1000 {
				lists.Append(key, wire.AppendInt(nil, fresh))
			}
			return true
		})
	}
}

func TestParkedTimersSpillAndAreDueAgainAfterMoreInput(t *testing.T) {
	const keys, limit = 20_000, 128 << 10
	s := keyedStore(budgetOn(new(statetest.Disk), limit))
	var timers *state.Timers
	timers = must(state.NewTimers(s, "t", true, func(key host.Tuple, at int64, _ host.Output) error {
		timers.Set(s.Key(key.Input()), at+keys)
		return nil
	}))
	for n := range keys {
		timers.Set(keyOf(nil, n), int64(n))
		s.Keep()
	}
	s.Watermark = state.Forever
	for range 2 {
		s.Expedite(true)
		calls := 0
		for ; calls <= keys && s.Due() != nil; calls++ {
			if err := s.Due().Fire(host.Output{}, func() bool { return true }); err != nil {
				t.Fatal(err)
			}
			s.Keep()
		}
		if u := s.Usage(); calls != keys || u.Records != keys || u.Memory > limit*5/4 {
			t.Fatalf("they fired %d times, and left %+v", calls, u)
		}
	}
}

func TestPeriodicTimersEndAlikeOnDisk(t *testing.T) {
	const keys = 50
	calls := func(budget *state.Budget) int {
		s := keyedStore(budget)
		beats := must(state.NewCells[int](s, "beats", state.Options{}))
		var timers *state.Timers
		timers = must(state.NewTimers(s, "t", true, func(key host.Tuple, at int64, _ host.Output) error {
			beats.At(s.Key(key.Input()), nil).Value++
			timers.Set(s.Key(key.Input()), at+1000)
			return nil
		}))
		for n := range keys {
			timers.Set(keyOf(nil, n), int64(n))
			s.Keep()
		}
		return finish(t, s, 100*keys)
	}
	if got, want := calls(budgetOn(new(statetest.Disk), 1)), calls(nil); got != want {
		t.Fatalf("they fired %d times, and %d in memory", got, want)
	}
}

func TestSessionsEndWithinTheBudget(t *testing.T) {
	const keys, limit = 50_000, 256 << 10
	s := keyedStore(budgetOn(new(statetest.Disk), limit))
	var timers *state.Timers
	timers = must(state.NewTimers(s, "t", true, func(key host.Tuple, at int64, _ host.Output) error {
		if at < keys {
			timers.Set(s.Key(key.Input()), at+keys)
		}
		return nil
	}))
	for n := range keys {
		timers.Set(keyOf(nil, n), int64(n))
		s.Keep()
	}
	if calls := finish(t, s, 3*keys); calls != 2*keys {
		t.Fatalf("they fired %d times", calls)
	}
	if records, _ := changes(t, s); records > 0 || !s.Empty() || s.Usage().Memory > limit {
		t.Fatalf("%d records are stored, of %+v", records, s.Usage())
	}
}

func TestTimersOfOneTimeAreNotReadAgainAndAgain(t *testing.T) {
	const keys = 3000
	for _, limit := range []int64{8 << 10, 64 << 10} {
		disk := new(statetest.Disk)
		s := keyedStore(budgetOn(disk, limit))
		timers := must(state.NewTimers(s, "t", true, func(host.Tuple, int64, host.Output) error { return nil }))
		for n := range keys {
			timers.Set(keyOf(nil, n), 1)
			s.Keep()
		}
		if calls := finish(t, s, 2*keys); calls != keys || disk.Reads > 10*keys {
			t.Errorf("with %d bytes, they fired %d times, after %d reads", limit, calls, disk.Reads)
		}
	}
}

// BenchmarkClosingSmallPanes closes a window of 1,000 panes, each with 100 keys of its own.
func BenchmarkClosingSmallPanes(b *testing.B) { benchmarkClosing(b, 1000, 100, 100) }

// BenchmarkClosingLargePanes closes a window of 5 panes, which share most of their 100,000 keys.
func BenchmarkClosingLargePanes(b *testing.B) { benchmarkClosing(b, 5, 100_000, 10_000) }

func benchmarkClosing(b *testing.B, panes, keys, newKeys int) {
	s := keyedStore(nil)
	endless := func(_, after int64) (int64, int64, bool) { return 0, max(after+1, 1e6), true }
	schedule := must(state.NewSchedule(s, "w", true, endless, func(host.Tuple, int64, int64, host.Output) error { return nil }))
	counts := must(state.NewPanes[int](schedule, "t", state.Options{}))
	for n := range panes * keys {
		counts.Open(int64(n/keys)).At(keyOf(nil, n/keys*newKeys+n%keys), nil)
		s.Keep()
	}
	for s.Watermark = 1e6; b.Loop(); s.Watermark++ {
		for s.Due() != nil && s.Due().Fire(host.Output{}, nil) == nil {
			s.Keep()
		}
	}
}
