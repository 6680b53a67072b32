package state_test

import (
	"errors"
	"iter"
	"runtime"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/state/statetest"
	"github.com/galestream/gale/internal/wire"
)

func budgetOn(disk *statetest.Disk, limit int64) *state.Budget {
	return state.NewBudget(limit, func() (state.Disk, error) { return disk, nil })
}

func storeWith(budget *state.Budget) *state.Store {
	s := state.NewStore(&host.Stream{}, 0, 1, nothing)
	s.Budget = budget
	return s
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// kinds has a way to add a key for each way that memory is taken.
var kinds = map[string]func(*state.Store) func(key []byte){
	"integers": func(s *state.Store) func([]byte) {
		cells := must(state.NewCells[int64](s, "t", state.Options{}))
		return func(key []byte) { cells.At(key, nil).Value++ }
	},
	"unread changes": func(s *state.Store) func([]byte) {
		cells := must(state.NewCells[int64](s, "t", state.Options{TrackChanges: true}))
		return func(key []byte) { cells.At(key, nil).Value++ }
	},
	"text": func(s *state.Store) func([]byte) {
		cells := must(state.NewCells[string](s, "t", state.Options{}))
		return func(key []byte) { cells.At(key, nil).Value = strings.Repeat(string(key), 20) }
	},
	"maps": func(s *state.Store) func([]byte) {
		cells := must(state.NewCells[map[string]int](s, "t", state.Options{}))
		return func(key []byte) { cells.At(key, nil).Value = map[string]int{string(key): 1} }
	},
	"lists": func(s *state.Store) func([]byte) {
		lists := state.ListsIn(must(state.NewCells[struct{}](s, "t", must(state.ListOptions[string]()))))
		return func(key []byte) { lists.Append(key, key) }
	},
	"timers": func(s *state.Store) func([]byte) {
		timers := must(state.NewTimers(s, "t", true, nil))
		return func(key []byte) { timers.Set(key, 1e12+int64(state.Hash(key)%1000)) }
	},
	"panes": func(s *state.Store) func([]byte) {
		schedule := must(state.NewSchedule(s, "w", true, func(pane, after int64) (int64, int64, bool) { return pane, pane + 1, pane >= after }, nil))
		panes := must(state.NewPanes[int64](schedule, "t", state.Options{}))
		return func(key []byte) { panes.Open(int64(state.Hash(key)%7)).At(key, nil).Value++ }
	},
}

func TestTheBudgetIsChargedWithAboutWhatIsTaken(t *testing.T) {
	for name, open := range kinds {
		const keys = 30_000
		before, s := liveHeap(), storeWith(nil)
		add := open(s)
		for n := range keys {
			add(keyOf(nil, n))
			s.Keep()
		}
		s.Tidy()
		taken, charged := liveHeap()-before, s.Usage().Memory
		if charged < taken*3/4 || charged > taken*4/3 {
			t.Errorf("%s take %d bytes, and are charged %d", name, taken, charged)
		}
		if name == "integers" && taken > 60*keys {
			t.Errorf("a key and an integer take %d bytes", taken/keys)
		}
		runtime.KeepAlive(add)
	}
}

func TestEveryKindOfStateStaysWithinItsBudget(t *testing.T) {
	for name, open := range kinds {
		const keys, limit = 30_000, 256 << 10
		budget := budgetOn(new(statetest.Disk), limit)
		s := storeWith(budget)
		add := open(s)
		for n := range keys {
			add(keyOf(nil, n))
			s.Keep()
			if budget.Used() > limit*5/4 {
				t.Fatalf("%d %s take %d bytes", n, name, budget.Used())
			}
		}
		if u := s.Usage(); u.Records != keys || u.Spilled < keys/2*13 {
			t.Errorf("%s: %+v", name, u)
		}
	}
}

func TestStateThatFitsNeverOpensTheDisk(t *testing.T) {
	s := storeWith(state.NewBudget(256<<10, func() (state.Disk, error) { return nil, errors.New("it was opened") }))
	cells := must(state.NewCells[[]byte](s, "t", state.Options{}))
	for n := range 50_000 {
		cells.At(keyOf(nil, n), nil).Value = make([]byte, 100)
		cells.Delete(keyOf(nil, n-100), nil)
		s.Keep()
	}
	if err := s.Changes(func(string, state.Record) {}); err != nil {
		t.Fatal(err)
	}
}

func TestAStoreThatHasStoppedGrowingGivesWayToAnother(t *testing.T) {
	const limit = 1 << 20
	budget := state.NewBudget(limit, func() (state.Disk, error) { return new(statetest.Disk), nil })
	first, second := storeWith(budget), storeWith(budget)
	for _, s := range []*state.Store{first, second} {
		add := kinds["integers"](s)
		for n := range 40_000 {
			add(keyOf(nil, n))
			s.Keep()
			if n%1000 == 0 {
				first.Tidy()
			}
		}
	}
	first.Tidy()
	if a, b := first.Usage().Memory, second.Usage().Memory; a+b > limit || min(a, b) < limit/3 {
		t.Fatalf("they have %d and %d bytes", a, b)
	}
}

func TestARestoreSpillsAsItLoads(t *testing.T) {
	const keys, limit = 50_000, 256 << 10
	budget, most := budgetOn(new(statetest.Disk), limit), int64(0)
	s := state.NewStore(nil, 0, 1, func(string) iter.Seq[state.Record] {
		return func(yield func(state.Record) bool) {
			for n := 0; n < keys && yield(state.Record{Key: keyOf(nil, n), Value: wire.AppendInt(nil, int64(n))}); n++ {
				most = max(most, budget.Used())
			}
		}
	})
	s.Budget = budget
	cells := must(state.NewCells[int](s, "t", state.Options{}))
	for n := range keys {
		if got, _ := cells.Get(keyOf(nil, n), nil); got != n {
			t.Fatalf("key %d has %d", n, got)
		}
		s.Keep()
		most = max(most, budget.Used())
	}
	if most > limit*5/4 {
		t.Fatalf("it took %d bytes", most)
	}
}

func TestExpiredValuesLeaveTheDisk(t *testing.T) {
	disk := new(statetest.Disk)
	s := storeWith(budgetOn(disk, 64<<10))
	cells := must(state.NewCells[int](s, "t", state.Options{TTL: 2000}))
	for n := range 200_000 {
		cells.At(keyOf(nil, n), nil).Value++
		s.Keep()
		if n%10_000 == 0 {
			s.Now += 1000
			s.Tidy()
		}
	}
	if cells.Len() > 60_000 || disk.Len() > 60_000 {
		t.Fatalf("20,000 are alive, but it has %d, and the disk %d", cells.Len(), disk.Len())
	}
}

func TestAFailedWriteLosesNothingAndStopsCheckpoints(t *testing.T) {
	full := errors.New("no room")
	s := storeWith(budgetOn(&statetest.Disk{Err: full}, 1))
	cells := must(state.NewCells[int](s, "t", state.Options{}))
	for n := range 200 {
		cells.At(keyOf(nil, n%100), nil).Value++
		s.Keep()
	}
	for n := range 100 {
		if got, _ := cells.Get(keyOf(nil, n), nil); got != 2 {
			t.Fatalf("key %d has %d", n, got)
		}
	}
	if err := s.Changes(func(string, state.Record) {}); !errors.Is(err, full) {
		t.Fatalf("got %v", err)
	}
}

func TestAFailedReadIsNotTakenForAMissingKey(t *testing.T) {
	disk := new(statetest.Disk)
	s := storeWith(budgetOn(disk, 1))
	cells := must(state.NewCells[int](s, "t", state.Options{}))
	cells.At(keyOf(nil, 1), nil).Value++
	s.Keep()
	disk.Err = errors.New("bad sector")
	defer func() {
		if cause, _ := recover().(host.Misuse); !errors.Is(cause.Err, disk.Err) || !errors.Is(s.Changes(func(string, state.Record) {}), disk.Err) {
			t.Fatalf("got %v", cause)
		}
	}()
	cells.At(keyOf(nil, 1), nil).Value++
}

func TestAScanDoesNotGoThroughWhatMemoryHides(t *testing.T) {
	const entries = 4000
	key := keyOf(nil, 1)
	// Each leaves a table, which starts on disk, to be scanned for its nth entry.
	for name, use := range map[string]func(cells *state.Cells[int], n int64) (from []byte, backward bool, want int64){
		"a queue": func(cells *state.Cells[int], n int64) ([]byte, bool, int64) {
			cells.Delete(key, wire.AppendInt(nil, n-1))
			return nil, false, n
		},
		"a stack": func(cells *state.Cells[int], n int64) ([]byte, bool, int64) {
			cells.Delete(key, wire.AppendInt(nil, entries-n))
			return wire.AppendInt(nil, entries), true, entries - n - 1
		},
		"look-ups": func(cells *state.Cells[int], n int64) ([]byte, bool, int64) {
			for i := int64(0); n == 0 && i < entries; i++ {
				cells.Peek(key, wire.AppendInt(nil, i))
			}
			return wire.AppendInt(nil, n*997%entries), n%2 == 1, n*997%entries - n%2
		},
	} {
		disk := new(statetest.Disk)
		s := storeWith(budgetOn(disk, 1))
		cells := must(state.NewCells[int](s, "t", state.Options{Subs: true, Entries: wire.Int}))
		for n := range int64(entries + 1) {
			cells.At(key, wire.AppendInt(nil, n)).Value = int(n)
		}
		cells.At(keyOf(nil, 2), wire.AppendInt(nil, 0))
		s.Keep()
		for n := range int64(entries) {
			from, backward, want := use(cells, n)
			got := -1
			for _, got = range cells.Scan(key, from, backward) {
				break
			}
			if int64(got) != want {
				t.Fatalf("%s: got %d, want %d", name, got, want)
			}
		}
		if disk.Reads > 30*entries {
			t.Errorf("%s: %d scans read %d records", name, entries, disk.Reads)
		}
	}
}
