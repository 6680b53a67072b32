package window_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

// A pane of a session is one gap long. Within one, a Fold has its tuples in order of arrival.
func TestAFoldHasTheSessionsPanesInOrderOfTime(t *testing.T) {
	const gap = 10
	fold := window.Fold[[]int64]{
		Span: window.Session(gap * time.Millisecond).By("ts"), Fields: []string{"tuples", "sorted"},
		Add:    func(panes *[]int64, in topology.Tuple) error { *panes = append(*panes, in.Int("ts")/gap); return nil },
		Merge:  func(panes *[]int64, later []int64) { *panes = append(*panes, later...) },
		Result: func(panes []int64) []any { return []any{len(panes), slices.IsSorted(panes)} },
	}
	d, random, tuples := bolttest.Open(t, fold, keyed), rand.New(rand.NewPCG(5, 5)), int64(0)
	for now := int64(100); now < 2100; now += 2 {
		must(t, d.SetWatermark(at(now)))
		must(t, d.Feed("a", now, 0).Err())
		must(t, d.Feed("a", now-gap+1+random.Int64N(60), 0).Err())
	}
	must(t, d.Finish())
	for _, result := range jobtest.Values(d.Take()) {
		tuples += result[3].(int64)
		if result[4] != true {
			t.Errorf("%v is out of order", result)
		}
	}
	if tuples != 2000 {
		t.Errorf("the sessions have %d tuples", tuples)
	}
}

func TestALongSessionKeepsLittleState(t *testing.T) {
	d := bolttest.Open(t, everything(window.Session(10*time.Millisecond).By("ts")), bolttest.Keyed("in", "key", "id", "ts", "v"))
	for now := range int64(5000) {
		must(t, d.Feed("a", now, now, now%2).Err())
		must(t, d.SetWatermark(at(now)))
	}
	saved, err := d.Checkpoint()
	must(t, err)
	if saved.Records() > 50 {
		t.Errorf("it has %d records", saved.Records())
	}
}

// Timers that keep setting themselves again are stopped at the end of the input. Those of sessions must not be.
func TestTheEndOfTheInputClosesAnyNumberOfSessions(t *testing.T) {
	d := bolttest.Open(t, window.Bolt{Span: window.Session(10 * time.Millisecond).By("ts")}, keyed)
	var want [][]any
	for _, n := range rand.New(rand.NewPCG(6, 6)).Perm(300) {
		start := int64(100 * n)
		for _, offset := range []int64{0, 16, 8} {
			must(t, d.Feed("a", start+offset, 0).Err())
		}
		want = append(want, []any{"a", at(start), at(start + 26), 3})
	}
	must(t, d.Finish())
	bolttest.Same(t, "results", jobtest.Values(d.Take()), want)
}
