package window_test

import (
	"cmp"
	"fmt"
	"maps"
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

const seeds = 20

// record is an input tuple, and the time when it arrives.
type record struct {
	key           string
	id, time, now int64
	value         any
}

func (r record) values() []any { return []any{r.key, r.id, r.time, r.value} }

// group is the tuples of one window, as a batch computation finds them.
type group struct {
	start, end int64
	records    []record
}

// batch finds the windows and the late tuples among those of one key, which are in order of arrival.
type batch func(records []record) (groups []group, late []record)

func slidingBatch(size, slide int64) batch {
	return func(records []record) (groups []group, late []record) {
		byStart := map[int64][]record{}
		for _, r := range records {
			starts := bolttest.Starts(r.time, r.now, size, slide)
			if len(starts) == 0 {
				late = append(late, r)
			}
			for _, start := range starts {
				byStart[start] = append(byStart[start], r)
			}
		}
		for start, records := range byStart {
			groups = append(groups, group{start, start + size, records})
		}
		return groups, late
	}
}

func sessionsOf(records []record, gap int64) (groups []group) {
	for _, r := range slices.SortedFunc(slices.Values(records), func(a, b record) int { return cmp.Compare(a.time, b.time) }) {
		if len(groups) == 0 || r.time >= groups[len(groups)-1].end {
			groups = append(groups, group{start: r.time})
		}
		last := &groups[len(groups)-1]
		last.end, last.records = r.time+gap, append(last.records, r)
	}
	return groups
}

// sessionBatch takes a tuple that lies in an open session, or whose own is open and overlaps none that has closed.
func sessionBatch(gap int64) batch {
	return func(records []record) (_ []group, late []record) {
		var taken []record
		for _, r := range records {
			sessions := sessionsOf(taken, gap)
			within := slices.ContainsFunc(sessions, func(g group) bool { return g.end > r.now && g.start <= r.time && r.time < g.end })
			overlaps := slices.ContainsFunc(sessions, func(g group) bool { return g.end <= r.now && g.start < r.time+gap && r.time < g.end })
			if within || r.time+gap > r.now && !overlaps {
				taken = append(taken, r)
			} else {
				late = append(late, r)
			}
		}
		return sessionsOf(taken, gap), late
	}
}

func countedBatch(n, every int) batch {
	return func(records []record) (groups []group, _ []record) {
		for first := 0; first < len(records); first += every {
			g := group{records[first].time, records[first].time + 1, records[first:min(first+n, len(records))]}
			for _, r := range g.records {
				g.start, g.end = min(g.start, r.time), max(g.end, r.time+1)
			}
			groups = append(groups, g)
		}
		return groups, nil
	}
}

// idleBatch starts a key afresh at a tuple that comes idle or more after all before it. One that is behind the watermark
// counts as coming at the watermark.
func idleBatch(n, every int, idle int64) batch {
	return func(records []record) (groups []group, _ []record) {
		for len(records) > 0 {
			run, last := 0, max(records[0].time, records[0].now)
			most := len(records)
			if n == every {
				most = min(most, n) // a full window that overlaps none leaves nothing open
			}
			for ; run < most && max(records[run].time, records[run].now) < last+idle; run++ {
				last = max(last, records[run].time, records[run].now)
			}
			more, _ := countedBatch(n, every)(records[:run])
			groups, records = append(groups, more...), records[run:]
		}
		return groups, nil
	}
}

// members lists the ids in each window.
func members(span window.Span) topology.BoltType {
	return window.Fold[[]int64]{
		Span: span, Fields: []string{"ids"},
		Add: func(ids *[]int64, in topology.Tuple) error {
			*ids = append(*ids, in.Int("id"))
			return nil
		},
		Merge:  func(ids *[]int64, later []int64) { *ids = append(*ids, later...) },
		Result: func(ids []int64) []any { return []any{slices.Sorted(slices.Values(ids))} },
	}
}

func membersOf(records []record) []any {
	var ids []int64
	for _, r := range records {
		ids = append(ids, r.id)
	}
	slices.Sort(ids)
	return []any{ids}
}

func everything(span window.Span) topology.BoltType {
	return window.Bolt{Span: span, Aggregates: []window.Aggregate{
		{Op: window.Count}, {Op: window.Count, Field: "v"}, {Op: window.Sum, Field: "v"}, {Op: window.Min, Field: "v"}, {Op: window.Max, Field: "v"},
		{Op: window.Mean, Field: "v"}, {Op: window.Top, Field: "v", N: 2}, {Op: window.Top, Field: "id", By: "v", N: 4},
	}}
}

func everythingOf(records []record) []any {
	var sum int64
	var values []int64
	var frequent, largest []map[string]int64
	counts := map[int64]int64{}
	for _, r := range records {
		if v, ok := r.value.(int64); ok {
			sum, values, largest = sum+v, append(values, v), append(largest, map[string]int64{"id": r.id, "v": v})
			counts[v]++
		}
	}
	if len(values) == 0 {
		return []any{len(records), 0, nil, nil, nil, nil, frequent, largest}
	}
	for v, n := range counts {
		frequent = append(frequent, map[string]int64{"v": v, "count": n})
	}
	top := func(list []map[string]int64, n int, field, by string) []map[string]int64 {
		slices.SortFunc(list, func(a, b map[string]int64) int {
			return cmp.Or(cmp.Compare(b[by], a[by]), cmp.Compare(a[field], b[field]))
		})
		return list[:min(n, len(list))]
	}
	return []any{
		len(records), len(values), sum, slices.Min(values), slices.Max(values), float64(sum) / float64(len(values)),
		top(frequent, 2, "v", "count"), top(largest, 4, "id", "v"),
	}
}

func TestWindowsAgreeWithABatchComputation(t *testing.T) {
	ms := func(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
	kinds := map[string]func(size, slide int64) (window.Span, batch){
		"tumbling": func(size, _ int64) (window.Span, batch) { return window.Tumbling(ms(size)), slidingBatch(size, size) },
		"sliding": func(size, slide int64) (window.Span, batch) {
			return window.Sliding(ms(size), ms(slide)), slidingBatch(size, slide)
		},
		"session": func(gap, _ int64) (window.Span, batch) { return window.Session(ms(gap)), sessionBatch(gap) },
		"counted": func(n, every int64) (window.Span, batch) {
			return window.Counted(n, every), countedBatch(int(n), int(every))
		},
		"counted with idle keys": func(n, every int64) (window.Span, batch) {
			idle := 5 + 3*every
			return window.Span{Tuples: n, Every: every, Idle: topology.Duration(ms(idle))}, idleBatch(int(n), int(every), idle)
		},
	}
	for name, kind := range kinds {
		for clockName, clock := range map[string]topology.Clock{"event": topology.Watermarks, "processing": topology.ProcessingTime} {
			t.Run(name+" in "+clockName+" time", func(t *testing.T) {
				late := 0
				for seed := range uint64(seeds) {
					random := rand.New(rand.NewPCG(seed, 1))
					size := 1 + random.Int64N(30)
					span, batch := kind(size, 1+random.Int64N(size))
					late += agree(t, fmt.Sprintf("seed %d, %+v", seed, span), random, clock, span, batch)
				}
				if canBeLate := clock == topology.Watermarks && !strings.HasPrefix(name, "counted"); canBeLate != (late > 0) {
					t.Errorf("%d tuples were late", late)
				}
			})
		}
	}
}

// agree plays random input, and returns how much of it was late.
func agree(t *testing.T, what string, random *rand.Rand, clock topology.Clock, span window.Span, batch batch) int {
	script := bolttest.Script{Clock: clock, Options: []jobtest.Option{bolttest.Keyed("in", "key", "id", "ts", "v")}}
	byKey := map[string][]record{}
	times, nows := bolttest.Arrivals(random, clock, 100)
	for i := range times {
		r := record{key: fmt.Sprint("k", random.IntN(3)), id: int64(i), time: times[i], now: nows[i]}
		if random.IntN(6) > 0 {
			r.value = random.Int64N(9) - 4
		}
		byKey[r.key] = append(byKey[r.key], r)
		script.Steps = append(script.Steps, bolttest.Step{Now: r.now, From: "in", Values: r.values()})
	}
	if clock == topology.Watermarks {
		span = span.By("ts")
	}
	if (span.Tuples == 0 || span.Idle != 0) && random.IntN(2) == 0 {
		script.Settle = slices.Max(times) + 10_000
	}
	bolt, aggregate := members, membersOf
	if random.IntN(2) == 0 {
		bolt, aggregate = everything, everythingOf
	}
	var results, lates [][]any
	found := map[int64]bool{}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		groups, late := batch(byKey[key])
		for _, g := range groups {
			results = append(results, append([]any{key, bolttest.At(g.start), bolttest.At(g.end)}, aggregate(g.records)...))
			for _, r := range g.records {
				found[r.id] = true
			}
		}
		for _, r := range late {
			lates = append(lates, r.values())
		}
	}
	if len(found)+len(lates) != len(times) {
		t.Fatalf("%s: of %d tuples, %d are in a window and %d late", what, len(times), len(found), len(lates))
	}
	script.Bolt = bolttest.ReadOn(bolt(span), window.Late)
	got := script.Play(t, random)
	bolttest.Same(t, what+": results", got[topology.DefaultStream], results)
	bolttest.Same(t, what+": late", got[window.Late], lates)
	return len(lates)
}
