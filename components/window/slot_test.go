package window_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/window"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology/value"
)

var spans = []window.Span{
	window.Sliding(20*time.Millisecond, 5*time.Millisecond).By("ts"), window.Session(4 * time.Millisecond).By("ts"), window.Counted(8, 3).By("ts"),
}

func randomNumber(random *rand.Rand) any {
	n := random.Int64() >> []int{0, 1, 4, 55, 61, 63}[random.IntN(6)] * int64(1-2*random.IntN(2))
	d := value.NewDecimal(n, uint8([]int{0, 1, 2, 18, 19}[random.IntN(5)]))
	return []any{n, n, d, d, d.String(), fmt.Sprint("0", n), float64(n) / 8, math.Copysign(0, -1), dec("-0.0"), dec("1e2"), uint64(n), time.Duration(n), nil, " "}[random.IntN(14)]
}

func randomTime(random *rand.Rand) any {
	t := nine(random.IntN(3), random.IntN(3)-1).Add(time.Duration(random.IntN(2)))
	return []any{t, t, t.AddDate(-100, 0, 0), t.AddDate(300, 0, 0), t.AddDate(-500, 0, 0), t.Format(time.RFC3339), nil}[random.IntN(7)]
}

// Only the first six aggregates have slots, so a bolt that starts with six others computes the rest in their tables.
func TestAnAggregateGivesTheSameWithASlotAsWithout(t *testing.T) {
	input := bolttest.Keyed("in", "key", "ts", "v", "when")
	others := []window.Aggregate{
		{Op: window.Count}, {Op: window.Count, Field: "key"}, {Op: window.Count, Field: "ts"}, {Op: window.Sum, Field: "ts"}, {Op: window.Min, Field: "ts"}, {Op: window.Max, Field: "ts"},
	}
	tested := []window.Aggregate{sum, mean, least, most, {Op: window.Min, Field: "when"}, {Op: window.Max, Field: "when"}}
	for seed := range uint64(60) {
		random, span := rand.New(rand.NewPCG(seed, 3)), spans[seed%3]
		with := bolttest.Open(t, window.Bolt{Span: span, Aggregates: tested}, input, jobtest.Exact())
		without := bolttest.Open(t, window.Bolt{Span: span, Aggregates: append(others[:6:6], tested...)}, input, jobtest.Exact())
		for range 100 {
			values := []any{random.IntN(8), random.IntN(40), randomNumber(random), randomTime(random)}
			if a, b := with.Feed(values...).Err(), without.Feed(values...).Err(); fmt.Sprint(a) != fmt.Sprint(b) {
				t.Fatalf("%v gave %v with slots, and %v without", values, a, b)
			}
		}
		must(t, with.Finish())
		must(t, without.Finish())
		bolttest.Same(t, fmt.Sprint("seed ", seed), spelled(with, 3), spelled(without, 3+len(others)))
	}
}

// spelled returns each result's key and times, and its fields from one on.
func spelled(d *jobtest.BoltDriver, from int) (rows [][]any) {
	for _, values := range jobtest.Values(d.Take()) {
		rows = append(rows, []any{values[:3], values[from:], spell(values[from:])})
	}
	return rows
}

func TestAnUpdateKeepsTheAggregatesThatStay(t *testing.T) {
	count := window.Aggregate{Op: window.Count}
	versions := [][]window.Aggregate{
		{sum, most}, {count, most, least, sum}, {commonest, most, sum},
		{count, mean, least, {Op: window.Count, Field: "v"}, {Op: window.Min, Field: "ts"}, {Op: window.Max, Field: "ts"}, most, sum}, {count, sum, most},
	}
	for _, span := range spans {
		random := rand.New(rand.NewPCG(4, 4))
		unchanged := bolttest.Open(t, window.Bolt{Span: span, Aggregates: []window.Aggregate{sum, most}}, keyed, jobtest.Exact())
		var saved *jobtest.Checkpoint
		var got [][]any
		for version, aggregates := range versions {
			d := bolttest.Open(t, window.Bolt{Span: span, Aggregates: aggregates}, keyed, jobtest.Exact(), jobtest.Restored(saved))
			for range 20 {
				values := []any{random.IntN(3), 20*version + random.IntN(40), value.NewDecimal(random.Int64N(100), 1)}
				must(t, d.Feed(values...).Err())
				must(t, unchanged.Feed(values...).Err())
			}
			must(t, d.SetWatermark(at(int64(20*version+15))))
			must(t, unchanged.SetWatermark(at(int64(20*version+15))))
			if version == len(versions)-1 {
				must(t, d.Finish())
				must(t, unchanged.Finish())
			}
			var err error
			saved, err = d.Checkpoint()
			must(t, err)
			for _, v := range jobtest.Values(d.Take()) {
				got = append(got, append(v[:3:3], v[3+slices.Index(aggregates, sum)], v[3+slices.Index(aggregates, most)]))
			}
		}
		bolttest.Same(t, fmt.Sprint(span), got, jobtest.Values(unchanged.Take()))
		if saved.Records() > 0 {
			t.Errorf("%v: %d records are left", span, saved.Records())
		}
	}
}
