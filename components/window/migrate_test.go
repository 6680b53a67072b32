package window_test

import (
	"strings"
	"testing"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
)

func TestAnAggregateThatIsRemovedLeavesNothingBehind(t *testing.T) {
	count := window.Aggregate{Op: window.Count}
	all := window.Bolt{Span: tens, Aggregates: []window.Aggregate{count, {Op: window.Sum, Field: "v"}, {Op: window.Top, Field: "v"}, {Op: window.Top, By: "v", As: "largest"}}}
	d := bolttest.Open(t, all, keyed)
	d.Feed("a", 1, 5)
	for _, next := range []window.Bolt{{Span: tens}, all} {
		saved, err := d.Checkpoint()
		must(t, err)
		d = bolttest.Open(t, next, keyed, jobtest.Restored(saved))
	}
	d.Feed("a", 2, 7)
	must(t, d.Finish())
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(10), 2, 7, []any{map[string]int{"v": 7, "count": 1}}, []any{map[string]int{"v": 7}}}})
}

func TestAFoldMigratesItsAccumulators(t *testing.T) {
	type cents struct{ Cents int64 }
	old := window.Fold[int64]{
		Span: tens, Fields: []string{"sum"}, Result: func(sum int64) []any { return []any{sum} },
		Add: func(sum *int64, in topology.Tuple) error { *sum += in.Int("v"); return nil },
	}
	next := window.Fold[cents]{
		Span: tens, Fields: []string{"sum"}, Result: func(sum cents) []any { return []any{sum.Cents} },
		Add: func(sum *cents, in topology.Tuple) error { sum.Cents += 100 * in.Int("v"); return nil },
	}
	d := bolttest.Open(t, old, keyed)
	d.Feed("a", 1, 5)
	saved, err := d.Checkpoint()
	must(t, err)
	for _, unfit := range []topology.BoltType{next, window.Bolt{Span: tens}} {
		if _, err := jobtest.UseBolt(unfit, keyed, jobtest.Restored(saved)); err == nil || !strings.Contains(err.Error(), "accumulators") {
			t.Fatalf("%T: got %v", unfit, err)
		}
	}
	next.Migrations = append(next.Migrations, window.MigrateFrom(func(sum int64) (cents, error) { return cents{100 * sum}, nil }))
	for range 2 {
		d = bolttest.Open(t, next, keyed, jobtest.Restored(saved))
		d.Feed("a", 2, 1)
		saved, err = d.Checkpoint()
		must(t, err)
	}
	must(t, d.Finish())
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{"a", at(0), at(10), 700}})
}
