package state_test

import (
	"testing"
	"time"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

func changes(t *testing.T, s *state.Store) (records, bytes int) {
	t.Helper()
	err := s.Changes(func(_ string, r state.Record) { records, bytes = records+1, bytes+len(r.Value) })
	if err != nil {
		t.Fatal(err)
	}
	return records, bytes
}

func TestReadingASliceNeitherCopiesItNorStoresItAgain(t *testing.T) {
	s, key := storeWith(nil), keyOf(nil, 1)
	cells := must(state.NewCells[[]string](s, "t", state.Options{}))
	cells.At(key, nil).Value = []string{"a", "b"}
	changes(t, s)
	allocations := testing.AllocsPerRun(10, func() {
		if got, _ := cells.Get(key, nil); len(got) != 2 || s.Written() {
			t.Fatalf("got %v, and it counts as a write: %v", got, s.Written())
		}
		s.Keep()
	})
	if records, _ := changes(t, s); records > 0 || allocations > 0 {
		t.Fatalf("%d records were stored again, after %v allocations", records, allocations)
	}
}

func TestAChangeThroughWhatGetReturnsIsStored(t *testing.T) {
	type value struct {
		Numbers []int
		Words   []string
		Times   []time.Time
		Map     map[string][]byte
		Next    *value
	}
	for name, change := range map[string]func(value){
		"a number":       func(v value) { v.Numbers[1]++ },
		"a swap":         func(v value) { v.Words[0], v.Words[1] = v.Words[1], v.Words[0] },
		"a time":         func(v value) { v.Times[0] = v.Times[0].Add(1) },
		"an offset":      func(v value) { v.Times[0] = v.Times[0].In(time.FixedZone("", 3600)) },
		"a new entry":    func(v value) { v.Map["c"] = nil },
		"a deletion":     func(v value) { delete(v.Map, "a") },
		"swapped values": func(v value) { v.Map["a"], v.Map["b"] = v.Map["b"], v.Map["a"] },
		"a byte":         func(v value) { v.Map["a"][0]++ },
		"a pointer":      func(v value) { v.Next.Next = new(value) },
		"nil to empty":   func(v value) { v.Next.Numbers = []int{} },
	} {
		s, key := storeWith(nil), keyOf(nil, 1)
		cells := must(state.NewCells[value](s, "t", state.Options{}))
		cells.At(key, nil).Value = value{[]int{1, 2}, []string{"a", "b"}, []time.Time{time.Unix(1, 0)}, map[string][]byte{"a": {1}, "b": {2}}, new(value)}
		changes(t, s)
		got, _ := cells.Get(key, nil)
		change(got)
		if records, _ := changes(t, s); records != 1 {
			t.Errorf("%s is not stored", name)
		}
	}
}

func TestAppendingToALongListStoresLittle(t *testing.T) {
	s, key := storeWith(nil), keyOf(nil, 1)
	lists := state.ListsIn(must(state.NewCells[struct{}](s, "t", must(state.ListOptions[int]()))))
	for n := range int64(10_000) {
		lists.Append(key, wire.AppendInt(nil, n))
		s.Keep()
	}
	changes(t, s)
	lists.Append(key, wire.AppendInt(nil, 1))
	if records, bytes := changes(t, s); records == 0 || bytes > 512 {
		t.Fatalf("it stored %d records, of %d bytes", records, bytes)
	}
}
