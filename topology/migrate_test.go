package topology_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// version opens a task's states, and returns what to do with a tuple. What that returns is emitted.
type version func(topology.Task) func(topology.Tuple) any

func (v version) start(from *jobtest.Checkpoint) (*jobtest.BoltDriver, error) {
	options := slices.Clone(withBody)
	if from != nil {
		options = append(options, jobtest.Restored(from))
	}
	return jobtest.Bolt(func(task topology.Task) (topology.Bolt, error) {
		execute := v(task)
		return topology.BoltFunc(func(in topology.Tuple, out topology.Output) error {
			out.Emit(fmt.Sprint(execute(in)))
			return nil
		}), nil
	}, options...)
}

// step gives a version one tuple, and returns what it emitted and its checkpoint.
func (v version) step(t *testing.T, from *jobtest.Checkpoint) (string, *jobtest.Checkpoint) {
	t.Helper()
	d, err := v.start(from)
	if err == nil {
		err = d.Feed("a", "").Err()
	}
	if err != nil {
		t.Fatal(err)
	}
	return d.Take()[0].Values[0].(string), checkpoint(t, d)
}

func storing[V any](value V) version {
	return func(task topology.Task) func(topology.Tuple) any {
		s := topology.NewState[V](task, "s")
		return func(in topology.Tuple) any { s.Set(in, value); return nil }
	}
}

func reading[V any](options ...topology.StateOption) version { return readingFrom[V]("s", options...) }

func readingFrom[V any](name string, options ...topology.StateOption) version {
	return func(task topology.Task) func(topology.Tuple) any {
		s := topology.NewState[V](task, name, options...)
		return func(in topology.Tuple) any { value, _ := s.Get(in); return value }
	}
}

func storingEntry[K string | int](entry K) version {
	return func(task topology.Task) func(topology.Tuple) any {
		s := topology.NewTable[K, int](task, "s")
		return func(in topology.Tuple) any { s.Set(in, entry, 1); return nil }
	}
}

type (
	total            struct{ Total int64 }
	renamed          struct{ Sum int64 }
	narrowed         struct{ Total int8 }
	in[T any]        struct{ In T }
	positions[T any] struct {
		_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the library reads its tag
		Total    T
	}
)

func TestAChangeOfTypeThatWouldLoseDataIsRefusedByName(t *testing.T) {
	large := total{30000}
	for _, c := range []struct {
		old, next version
		want      string
	}{
		{storing(large), reading[renamed](), `for the key "a", the field Total holds 30000, but is gone`},
		{storing(large), reading[narrowed](), "the field Total holds 30000, which does not fit int8"},
		{storing(large), reading[struct{}](), "the field Total holds 30000"},
		{storing(large), reading[renamed](topology.DropField("Other")), "the field Total holds 30000"},
		{storing(in[total]{large}), reading[in[*renamed]](), "the field In.Total holds 30000"},
		{storing(in[[]total]{[]total{{1}, large}}), reading[in[[]narrowed]](), "the field In.Total holds 30000"},
		{storing(map[string]total{"x": large}), reading[map[string]renamed](), "the field Total holds 30000"},
		{storing(struct{ total }{large}), reading[struct{ narrowed }](), "the field Total holds 30000"},
		{storing(positions[int]{Total: 300}), reading[positions[int8]](), "the field Total holds 300"},
		{storing(in[map[int]bool]{map[int]bool{300: true}}), reading[in[map[uint8]bool]](), "the field In holds 300, which does not fit uint8"},
		{storing(30000), reading[int8](), "the value holds 30000, which does not fit int8"},
		{storing(-1), reading[uint64](), "holds -1, which does not fit uint64"},
		{storing(uint64(math.MaxUint64)), reading[int64](), "does not fit int64"},
		{storing(1<<53 + 1), reading[float64](), "does not fit float64"},
		{storing(1<<24 + 1), reading[float32](), "does not fit float32"},
		{storing(1.5), reading[int](), "holds 1.5, which does not fit int"},
		{storing(in[float64]{1.5}), reading[in[int]](), "the field In holds 1.5, which does not fit int"},
		{storing(in[float64]{0.1}), reading[in[float32]](), "the field In holds 0.1, which does not fit float32"},
		{storing(in[[]int]{[]int{1, 2}}), reading[in[[1]int]](), "the field In holds [1 2]"},
		{storing(in[string]{"abc"}), reading[in[[2]byte]](), `the field In holds "abc"`},
		{storing(in[string]{"x"}), reading[in[time.Time]](), `the field In holds "x"`},
		{storing(in[time.Time]{time.Unix(1, 0)}), reading[in[int64]](), "the field In holds 1970"},
		{storingEntry("x"), storingEntry(1), `the table's key "x" is a string, and not an integer`},
		{storingEntry(1), storingEntry("x"), "the table's key 1 is an integer, and not a string"},
		{storingEntry(1), reading[int](), "it has a table's entries"},
		{storing(1), storingEntry(1), "it has one value"},
		{storing(1), readingFrom[int]("other"), `the state "s" is stored, but this version does not open it`},
	} {
		_, saved := c.old.step(t, nil)
		_, err := c.next.start(saved)
		wantFatal(t, err, c.want)
	}
}

func TestAChangeOfTypeThatLosesNothingIsTaken(t *testing.T) {
	type shadowed struct {
		Total string
		total
	}
	type interned struct {
		From, To string `msgpack:",intern"`
	}
	for _, c := range []struct {
		old, next version
		want      string
	}{
		{storing(narrowed{7}), reading[total](), "{7}"},
		{storing(total{7}), reading[narrowed](), "{7}"},
		{storing(total{7}), reading[struct{ Total, Added float64 }](), "{7 0}"},
		{storing(total{7}), reading[struct{ total }](), "{{7}}"},
		{storing(total{0}), reading[renamed](), "{0}"},
		{storing(total{7}), reading[struct {
			Sum int `json:"Total"`
		}](), "{7}"},
		{storing(total{7}), reading[struct {
			Sum int `msgpack:"sum,alias:Total"`
		}](), "{7}"},
		{storing(shadowed{"x", total{7}}), reading[shadowed](), "{x {7}}"},
		{storing(positions[int8]{Total: 7}), reading[positions[int]](), "{{} 7}"},
		{storing(interned{"Oslo", "Oslo"}), reading[interned](), "{Oslo Oslo}"},
		{storing(float32(0.5)), reading[float64](), "0.5"},
		{storing(2.0), reading[int](), "2"},
		{storing([2]int{1, 2}), reading[[]uint16](), "[1 2]"},
		{storing([]byte("x")), reading[string](), "x"},
	} {
		_, saved := c.old.step(t, nil)
		if got, _ := c.next.step(t, saved); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestAnyValueFitsItsOwnType(t *testing.T) {
	type leaves struct {
		I8    int8
		U64   uint64
		F32   float32
		F64   float64 `json:"f,omitempty"`
		Text  string
		Bytes []byte
		Fixed [3]byte
		Flag  *bool
	}
	type tree struct {
		Leaves leaves
		List   []leaves
		Map    map[int16]*leaves
		Grid   [2][]int32
	}
	rapid.Check(t, func(rt *rapid.T) {
		value := rapid.Make[tree]().Draw(rt, "value")
		d, err := storing(value).start(nil)
		if err != nil {
			rt.Fatal(err)
		}
		d.Feed("a", "")
		if _, err := reading[tree]().start(checkpoint(t, d)); err != nil {
			rt.Fatal(err)
		}
	})
}

func TestWhatIsDroppedOnPurposeIsGoneForGood(t *testing.T) {
	type both struct{ Total, Sum int64 }
	_, saved := storing(in[[]both]{[]both{{1, 2}}}).step(t, nil)
	d, err := reading[in[[]renamed]](topology.DropField("In.Total")).start(saved)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := reading[in[[]both]]().step(t, checkpoint(t, d)); got != "{[{0 2}]}" {
		t.Errorf("got %s", got)
	}

	dropping := version(func(task topology.Task) func(topology.Tuple) any {
		before := topology.UnopenedStates(task)
		topology.DropState(task, "s")
		after := topology.UnopenedStates(task)
		return func(topology.Tuple) any { return fmt.Sprint(before, after) }
	})
	if got, saved := dropping.step(t, saved); got != "[s] []" || saved.Records() != 0 {
		t.Errorf("got %s, and %d records", got, saved.Records())
	}
}

func toCents(old int64) (int64, error) { return 100 * old, nil }

func TestAValueIsMigratedOnce(t *testing.T) {
	_, old := storing(int64(7)).step(t, nil)
	next := readingFrom[int64]("cents", topology.MigrateFrom("older", toCents), topology.MigrateFrom("s", toCents))
	got, migrated := next.step(t, old)
	afterCrash, _ := next.step(t, old)
	afterRestore, _ := next.step(t, migrated)
	withoutOption, _ := readingFrom[int64]("cents").step(t, migrated)
	if all := fmt.Sprintln(got, afterCrash, afterRestore, withoutOption, migrated.Records()); all != "700 700 700 700 1\n" {
		t.Fatalf("got %s", all)
	}
}

func TestATableMigratesWithItsEntries(t *testing.T) {
	_, old := storingEntry(5).step(t, nil)
	for want, option := range map[string]topology.StateOption{
		"[5 100]": topology.MigrateFrom("s", toCents),
		"[6 2]":   topology.MigrateTableFrom("s", func(entry, n int) (int, int64, error) { return entry + 1, int64(2 * n), nil }),
	} {
		next := version(func(task topology.Task) func(topology.Tuple) any {
			table := topology.NewTable[int, int64](task, "next", option)
			return func(in topology.Tuple) (all any) {
				for entry, n := range table.All(in) {
					all = []any{entry, n}
				}
				return all
			}
		})
		got, saved := next.step(t, old)
		if again, _ := next.step(t, saved); got != want || again != want || saved.Records() != 1 {
			t.Errorf("got %s and %s, want %s", got, again, want)
		}
	}
}

func TestAMigrationThatWouldGoWrongIsRefused(t *testing.T) {
	_, old := storing(int64(300)).step(t, nil)
	for want, next := range map[string]version{
		"needs a new name":                   reading[int64](topology.MigrateFrom("s", toCents)),
		"returns int64, but the state holds": readingFrom[string]("next", topology.MigrateFrom("s", toCents)),
		"holds 300, which does not fit int8": readingFrom[int]("next", topology.MigrateFrom("s", func(n int8) (int, error) { return int(n), nil })),
		`for the key "a": too much`:          readingFrom[int]("next", topology.MigrateFrom("s", func(int) (int, error) { return 0, errors.New("too much") })),
		"there would be two values":          readingFrom[int64]("next", topology.MigrateFrom("s", toCents), topology.MigrateFrom("s", toCents)),
		"not of the kind that the state has": readingFrom[int]("next", topology.MigrateTableFrom("s", func(k, n int) (int, int, error) { return k, n, nil })),
		"two states called": func(task topology.Task) func(topology.Tuple) any {
			topology.DropState(task, "s")
			return reading[int]()(task)
		},
	} {
		_, err := next.start(old)
		wantFatal(t, err, want)
	}
}
