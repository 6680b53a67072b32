package join_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/galestream/gale/components/internal/bolttest"
	"github.com/galestream/gale/components/join"
	"github.com/galestream/gale/job/jobtest"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

func ms(n int64) topology.Duration { return topology.Duration(n) * topology.Duration(time.Millisecond) }

type row struct {
	key      any
	id, time int64
}

// nestedLoop joins the rows of one window.
func nestedLoop(kind join.Kind, start, end int64, lefts, rights []row) (results [][]any) {
	for _, l := range lefts {
		head, before := []any{l.key, bolttest.At(start), bolttest.At(end), l.id, l.time}, len(results)
		for _, r := range rights {
			if l.key != nil && l.key == r.key {
				results = append(results, slices.Concat(head, []any{r.time, r.id}))
			}
		}
		if kind == join.Left && len(results) == before {
			results = append(results, append(head, nil, nil))
		}
	}
	return results
}

func TestJoinsAgreeWithABatchComputation(t *testing.T) {
	var pairs, alone, late int
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		size := 1 + random.Int64N(30)
		slide := min(size, 1+random.Int64N(2*size))
		// These have so many panes that the join keeps an index of them.
		if seed%10 > 6 {
			size, slide = size+20, 1+slide%3
		}
		if seed%50 > 47 {
			size, slide = 530, 1
		}
		bolt := join.Bolt{Kind: []join.Kind{join.Inner, join.Left}[seed%2], Size: ms(size), Slide: ms(slide)}
		script := bolttest.Script{Clock: seed%3 > 0, Options: []jobtest.Option{bolttest.Keyed("l", "key", "id", "ts"), bolttest.Keyed("r", "ref", "at", "id")}}
		if script.Clock == topology.Watermarks {
			bolt.Time, bolt.RightTime = "ts", "at"
		}
		script.Bolt = bolttest.ReadOn(bolt, join.Late)

		var results, lates [][]any
		windows := map[int64][2][]row{}
		times, nows := bolttest.Arrivals(random, script.Clock, int(min(80, 8000/size)))
		for i := range times {
			r, side := row{[]any{nil, "a", "b", 7}[random.IntN(4)], int64(i), times[i]}, random.IntN(2)
			step, whenLate := bolttest.Step{Now: nows[i], From: "l", Values: []any{r.key, r.id, r.time}}, []any{r.key, r.id, r.time, nil, nil}
			if side == 1 {
				step.From, step.Values, whenLate = "r", []any{r.key, r.time, r.id}, []any{r.key, nil, nil, r.time, r.id}
			}
			script.Steps = append(script.Steps, step)
			starts := bolttest.Starts(r.time, nows[i], size, slide)
			if len(starts) == 0 {
				lates = append(lates, whenLate)
			}
			for _, start := range starts {
				sides := windows[start]
				sides[side] = append(sides[side], r)
				windows[start] = sides
			}
		}
		for start, sides := range windows {
			results = append(results, nestedLoop(bolt.Kind, start, start+size, sides[0], sides[1])...)
		}
		if random.IntN(2) == 0 {
			script.Settle = slices.Max(times) + 10_000
		}

		got, what := script.Play(t, random), fmt.Sprintf("seed %d, %+v", seed, bolt)
		bolttest.Same(t, what+": results", got[topology.DefaultStream], results)
		bolttest.Same(t, what+": late", got[join.Late], lates)
		matched := len(slices.DeleteFunc(slices.Clone(results), func(r []any) bool { return r[len(r)-1] == nil }))
		pairs, alone, late = pairs+matched, alone+len(results)-matched, late+len(lates)
	}
	if min(pairs, alone, late) < 100 {
		t.Errorf("the input gave only %d pairs, %d rows with no match and %d late ones", pairs, alone, late)
	}
}

func source(keys int, fields ...string) topology.Source {
	return topology.Source{Input: topology.Input{From: "in", Grouping: topology.ByFields, Fields: fields[:keys]}, Available: fields}
}

func TestANameThatIsTakenGetsAPrefix(t *testing.T) {
	for want, inputs := range map[string][]topology.Source{
		"[id start end price left_ts right_ts right_id]":  {source(1, "id", "price", "ts"), source(1, "order", "ts", "id")},
		"[k left_end start end left_start right_start n]": {source(2, "k", "end", "start"), source(2, "k", "end", "start", "n")},
		"[k start end left_left_x left_x right_x]":        {source(1, "k", "x", "left_x"), source(1, "k", "x")},
	} {
		d, err := join.Bolt{Size: ms(10)}.Declare(inputs)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(d.Streams[0].Fields); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANilAnywhereInAKeyMatchesNothing(t *testing.T) {
	input := func(from string) jobtest.Option {
		return jobtest.Read(topology.Input{From: from, Grouping: topology.ByFields, Fields: []string{"a", "b"}}, "a", "b", "ts")
	}
	d := bolttest.Open(t, join.Bolt{Kind: join.Left, Size: ms(10), Time: "ts"}, input("l"), input("r"))
	d.FeedFrom("r", topology.DefaultStream, 1, nil, 3)
	d.FeedFrom("l", topology.DefaultStream, 1, nil, 4)
	if err := d.Finish(); err != nil {
		t.Fatal(err)
	}
	bolttest.Same(t, "results", jobtest.Values(d.Take()), [][]any{{1, nil, bolttest.At(0), bolttest.At(10), 4, nil}})
}

func TestAResultHasTheKeyAsItsLeftTupleWroteIt(t *testing.T) {
	two, noon := value.NewDecimal(200, 2), time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)
	for _, equal := range [][]any{
		{2, 2.0, two, value.NewDecimal(20, 1)},
		{1.5, value.NewDecimal(150, 2)},
		{uint64(1 << 63), float64(1 << 63)},
		{noon, noon.In(time.FixedZone("", 3600))},
		{[]any{2, "a"}, []any{two, "a"}},
	} {
		for _, order := range [][]string{{"l", "r"}, {"r", "l"}, {"l"}} {
			d := bolttest.Open(t, join.Bolt{Kind: join.Left, Size: ms(10)}, bolttest.Keyed("l", "key", "same"), bolttest.Keyed("r", "key"), jobtest.Exact())
			for _, from := range order {
				for _, key := range equal {
					must(t, d.FeedFrom(from, topology.DefaultStream, []any{key, key}[:map[string]int{"l": 2, "r": 1}[from]]...).Err())
				}
				slices.Reverse(equal)
			}
			must(t, d.Advance(time.Second))
			results := jobtest.Values(d.Take())
			for _, r := range results {
				if fmt.Sprintf("%T %[1]v", r[0]) != fmt.Sprintf("%T %[1]v", r[3]) {
					t.Errorf("%v: got the key %T %[2]v, want %T %[3]v", order, r[0], r[3])
				}
			}
			if want := []int{len(equal), len(equal) * len(equal)}[len(order)-1]; len(results) != want {
				t.Errorf("%v of %v: got %d results, want %d", order, equal, len(results), want)
			}
		}
	}
}

func TestAHotKeyKeepsItsRowsInOrderThroughARestore(t *testing.T) {
	const rows = 3000
	bolt, inputs := join.Bolt{Kind: join.Left, Size: ms(20), Slide: ms(10), Time: "ts"}, []jobtest.Option{bolttest.Keyed("l", "key", "n", "ts"), bolttest.Keyed("r", "key", "ts")}
	d := bolttest.Open(t, bolt, inputs...)
	for n := range rows {
		must(t, d.FeedFrom("l", topology.DefaultStream, "hot", n, 15).Err())
	}
	saved, err := d.Checkpoint()
	must(t, err)
	if saved.Records() > rows/10 {
		t.Errorf("%d rows take %d records", rows, saved.Records())
	}
	d = bolttest.Open(t, bolt, append(inputs, jobtest.Restored(saved))...)
	must(t, d.FeedFrom("r", topology.DefaultStream, "hot", 25).Err())
	must(t, d.Finish())
	// The later window has the pairs, and then the earlier one closes with no match.
	results := jobtest.Values(d.Take())
	for i, got := range results {
		want := []any{"hot", bolttest.At(10), bolttest.At(30), i, 15, 25}
		if i >= rows {
			want = []any{"hot", bolttest.At(0), bolttest.At(20), i - rows, 15, nil}
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("result %d is %v, want %v", i, got, want)
		}
	}
	if len(results) != 2*rows {
		t.Errorf("got %d results", len(results))
	}
}

func TestAFaultNamesItsSetting(t *testing.T) {
	l, r, shuffled := source(1, "k", "ts"), source(1, "k", "at"), source(0, "k")
	shuffled.Grouping = topology.Shuffle
	for path, c := range map[string]struct {
		bolt   join.Bolt
		inputs []topology.Source
	}{
		"with.kind":          {join.Bolt{Size: ms(1), Kind: "outer"}, []topology.Source{l, r}},
		"with.size":          {join.Bolt{}, []topology.Source{l, r}},
		"with.slide":         {join.Bolt{Size: ms(1), Slide: ms(2)}, []topology.Source{l, r}},
		"with.time":          {join.Bolt{Size: ms(1), RightTime: "at"}, []topology.Source{l, r}},
		"with.right_time":    {join.Bolt{Size: ms(1), Time: "ts"}, []topology.Source{l, r}},
		"inputs":             {join.Bolt{Size: ms(1)}, []topology.Source{l}},
		"inputs[1].grouping": {join.Bolt{Size: ms(1)}, []topology.Source{l, shuffled}},
		"inputs[1].fields":   {join.Bolt{Size: ms(1)}, []topology.Source{l, source(2, "k", "at")}},
	} {
		_, err := c.bolt.Declare(c.inputs)
		if fault := (*topology.SpecError)(nil); !errors.As(err, &fault) || fault.Path != path {
			t.Errorf("got %v, want a fault at %s", err, path)
		}
	}
}
