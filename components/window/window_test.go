package window_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

var (
	at    = bolttest.At
	keyed = bolttest.Keyed("in", "key", "ts", "v")
	tens  = window.Tumbling(10 * time.Millisecond).By("ts")
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAWindowHasItsStartAndNotItsEndAndClosesOnTime(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens}, keyed)
	d.Feed("a", 0, nil)
	d.Feed("a", at(10), nil)
	must(t, d.SetWatermark(at(9)))
	bolttest.Same(t, "before the end", jobtest.Values(d.Take()), nil)
	must(t, d.Feed("a", "1970-01-01T01:00:00.003+01:00", nil).Err()) // behind the watermark, but its window is open
	must(t, d.SetWatermark(at(10)))
	bolttest.Same(t, "at the end", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(10), 2}})
}

func TestALateTupleThatNothingReadsIsADeadLetter(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens}, keyed)
	must(t, d.SetWatermark(at(2503)))
	err := d.Feed("a", 3, nil).Err()
	for _, want := range []string{"2.5s behind", "lag", `"late"`} {
		if !topology.IsBadRecord(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a bad record that mentions %s", err, want)
		}
	}
	if n := d.Task().Counter("late").Value(); n != 1 {
		t.Errorf("%d tuples are counted late, want 1", n)
	}
}

func TestInputsWithDifferentFieldsShareWindowsAndTheLateStream(t *testing.T) {
	d := bolttest.Open(t, bolttest.ReadOn(window.Bolt{Span: tens}, window.Late), keyed, bolttest.Keyed("more", "name", "extra", "ts"))
	d.Feed("a", 1, nil)
	d.FeedFrom("more", topology.DefaultStream, "a", true, 2)
	must(t, d.SetWatermark(at(10)))
	d.FeedFrom("more", topology.DefaultStream, "a", true, 3)
	bolttest.Same(t, "emits", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(10), 2}, {nil, 3, nil, "a", true}})
}

func TestATupleIsAddedOnceHoweverManyWindowsItIsIn(t *testing.T) {
	adds := 0
	d := bolttest.Open(t, window.Fold[struct{}]{
		Span:   window.Sliding(time.Minute, time.Second).By("ts"),
		Add:    func(*struct{}, topology.Tuple) error { adds++; return nil },
		Merge:  func(*struct{}, struct{}) {},
		Result: func(struct{}) []any { return nil },
	}, keyed)
	d.Feed("a", 500, nil)
	must(t, d.Finish())
	if results := len(d.Take()); adds != 1 || results != 60 {
		t.Errorf("%d adds gave %d results, want 1 and 60", adds, results)
	}
}

func TestAnEndlessSessionKeepsLittleState(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: window.Session(10 * time.Millisecond).By("ts")}, keyed)
	for ts := int64(0); ts < 5000; ts += 5 {
		d.Feed("a", ts, nil)
		must(t, d.SetWatermark(at(ts)))
	}
	saved, err := d.Checkpoint()
	must(t, err)
	if saved.Records() > 6 {
		t.Errorf("the session takes %d records", saved.Records())
	}
	must(t, d.Finish())
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(5005), 1000}})
}

func TestAFullCountWindowLeavesNoState(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: window.Counted(2, 2).By("ts")}, keyed)
	d.Feed("a", 7, nil)
	d.Feed("a", 4, nil)
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(4), at(8), 2}})
	saved, err := d.Checkpoint()
	must(t, err)
	if saved.Records() > 0 {
		t.Errorf("%d records are left", saved.Records())
	}
}

func TestAggregatesAreExactAndDefinedForEveryValue(t *testing.T) {
	const big = int64(math.MaxInt64)
	for _, c := range []struct {
		op     window.Op
		values []any
		want   any
	}{
		{window.Sum, []any{1 << 53, 1}, int64(1<<53 + 1)},
		{window.Sum, []any{big, big, -big}, big},
		{window.Sum, []any{big, 1}, uint64(1 << 63)},
		{window.Sum, []any{uint64(math.MaxUint64), 1}, "18446744073709551616"},
		{window.Sum, []any{-big, -big}, "-18446744073709551614"},
		{window.Sum, []any{1, 0.5, nil}, 1.5},
		{window.Sum, []any{nil}, nil},
		{window.Mean, []any{big, big, nil}, float64(big)},
		{window.Max, []any{float64(1 << 53), 1<<53 + 1}, int64(1<<53 + 1)},
		{window.Max, []any{-1, uint64(1 << 63), uint64(math.MaxUint64)}, uint64(math.MaxUint64)},
		{window.Min, []any{2, -0.5, nil}, -0.5},
		{window.Min, []any{"pear", "apple"}, "apple"},
		{window.Max, []any{at(-5), at(1), at(2)}, at(2)},
		{window.Min, []any{"text", at(1), 9}, int64(9)},
	} {
		for range 2 {
			d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{{Op: c.op, Field: "v"}}}, keyed)
			for _, v := range c.values {
				must(t, d.Feed("a", 0, v).Err())
			}
			must(t, d.Finish())
			if got := d.Take()[0].Values[3]; got != c.want {
				t.Errorf("the %s of %v is %#v, want %#v", c.op, c.values, got, c.want)
			}
			slices.Reverse(c.values)
		}
	}
}

func TestTopCountsValuesOfAnyTypeAndBreaksTiesByValue(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{{Op: window.Top, Field: "v"}}}, keyed)
	for _, v := range []any{"b", []int{1}, "", 10, 9, 1.0, 1, true, nil, "aa", []int{1}} {
		must(t, d.Feed("a", 0, v).Err())
	}
	must(t, d.Finish())
	want := "[map[count:2 v:1] map[count:2 v:[1]] map[count:1 v:9] map[count:1 v:10] map[count:1 v:] map[count:1 v:aa] map[count:1 v:b] map[count:1 v:true]]"
	if got := fmt.Sprint(d.Take()[0].Values[3]); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestAValueOfTheWrongTypeIsRefusedAndCountsNowhere(t *testing.T) {
	for a, value := range map[window.Aggregate]any{
		{Op: window.Sum, Field: "v"}: "twelve", {Op: window.Mean, Field: "v"}: math.NaN(), {Op: window.Max, Field: "v"}: math.Inf(1), {Op: window.Top, By: "v"}: true,
	} {
		d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{{Op: window.Count}, a}}, keyed)
		if err := d.Feed("a", 0, value).Err(); !topology.IsBadRecord(err) || !strings.Contains(err.Error(), `field "v" holds`) {
			t.Errorf("%s of %v: got %v", a.Op, value, err)
		}
		must(t, d.Finish())
		bolttest.Same(t, string(a.Op), jobtest.Values(d.Take()), nil)
	}
}

func TestResultsAreNamedAfterTheirAggregates(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{
		{Op: window.Count}, {Op: window.Sum, Field: "v"}, {Op: window.Top, By: "v"}, {Op: window.Max, Field: "v", As: "peak"},
	}}, keyed)
	want := "[{default [key start end count sum_v top_v peak]} {late [key ts v]}]"
	if got := fmt.Sprint(d.Task().Spec().Bolts[0].Declared.Streams); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAFaultNamesItsSetting(t *testing.T) {
	second := topology.Duration(time.Second)
	with := func(a ...window.Aggregate) window.Bolt { return window.Bolt{Span: tens, Aggregates: a} }
	source := topology.Source{Input: topology.Input{From: "in", Grouping: topology.Global}, Available: []string{"ts", "v"}}
	check := func(path string, bolt window.Bolt, source topology.Source) {
		_, err := bolt.Declare([]topology.Source{source})
		if fault := (*topology.SpecError)(nil); !errors.As(err, &fault) || fault.Path != path {
			t.Errorf("%+v: got %v, want a fault at %s", bolt, err, path)
		}
	}
	for path, spans := range map[string][]window.Span{
		"with.size":   {{}, {Size: -second}, window.Tumbling(1500 * time.Microsecond)},
		"with.slide":  {{Slide: second}, window.Sliding(time.Second, time.Minute), window.Sliding(time.Hour, 999*time.Millisecond)},
		"with.gap":    {{Gap: -second}, {Gap: second, Size: second}},
		"with.tuples": {{Tuples: -1}, {Tuples: math.MaxInt64}, {Tuples: 1, Gap: second}},
		"with.every":  {{Every: 1, Size: second}, window.Counted(2, 3), window.Counted(2, -1), window.Counted(1e6, 1)},
		"with.idle":   {{Idle: second, Size: second}, {Tuples: 2, Idle: -second}},
		"with.time":   {tens.By("when"), tens.By(window.Results)},
	} {
		for _, span := range spans {
			check(path, window.Bolt{Span: span}, source)
		}
	}
	for key, list := range map[string][]window.Aggregate{
		"":       {{Op: window.Count, As: "again"}},
		".op":    {{}, {Op: "median"}},
		".field": {{Op: window.Sum}, {Op: window.Top}, {Op: window.Min, Field: "x"}},
		".by":    {{Op: window.Sum, Field: "v", By: "ts"}, {Op: window.Top, By: "x"}},
		".n":     {{Op: window.Sum, Field: "v", N: 1}, {Op: window.Top, Field: "v", N: 1001}},
		".order": {{Op: window.Sum, Field: "v", Order: window.TextOrder}, {Op: window.Max, Field: "v", Order: "up"}},
		".as":    {{Op: window.Sum, Field: "v", As: "end"}, {Op: window.Sum, Field: "v", As: "count"}},
	} {
		for _, a := range list {
			check("with.aggregates[1]"+key, with(window.Aggregate{Op: window.Count}, a), source)
		}
	}
	source.Grouping = topology.Shuffle
	check("inputs[0].grouping", with(), source)
	source.Grouping, source.Fields = topology.ByFields, []string{"end"}
	check("inputs[0].fields", with(), source)
}

func TestALongTopListHasTheLargestInOrder(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{{Op: window.Top, By: "v", N: 100}}}, keyed)
	var want []map[string]int
	for i, v := range rand.New(rand.NewPCG(1, 1)).Perm(1000) {
		d.Feed("a", 0, v)
		if i < 100 {
			want = append(want, map[string]int{"v": 999 - i})
		}
	}
	must(t, d.Finish())
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(10), want}})
}

func TestChangedSettingsKeepTheStateThatStillMakesSense(t *testing.T) {
	count, sum := window.Aggregate{Op: window.Count}, window.Aggregate{Op: window.Sum, Field: "v"}
	d := bolttest.Open(t, window.Bolt{Span: tens, Aggregates: []window.Aggregate{count}}, keyed)
	d.Feed("a", 1, 5)
	saved, err := d.Checkpoint()
	must(t, err)
	count.As = "tuples"
	for span, want := range map[window.Span][]any{
		tens: {"a", at(0), at(10), 7, 2},
		window.Tumbling(4 * time.Millisecond).By("ts"): {"a", at(0), at(4), 7, 1},
	} {
		d = bolttest.Open(t, window.Bolt{Span: span, Aggregates: []window.Aggregate{sum, count}}, keyed, jobtest.Restored(saved))
		d.Feed("a", 2, 7)
		must(t, d.Finish())
		bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{want})
	}
}
