package window

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/galestream/gale/topology"
)

// ranked is an entry of a top list.
type ranked struct {
	Value scalar `json:"value"`
	Score scalar `json:"score"`
}

// compare puts the higher score first, and of equal ones the lesser value.
func (e ranked) compare(o ranked) int {
	return cmp.Or(o.Score.compare(e.Score), e.Value.compare(o.Value))
}

func (e ranked) beats(o ranked) bool { return e.compare(o) < 0 }

// list returns the n best entries as they are emitted. With no field they have only their score.
func list(entries []ranked, n int, field, score string) []map[string]any {
	slices.SortFunc(entries, ranked.compare)
	entries = entries[:min(len(entries), n)]
	objects := make([]map[string]any, len(entries))
	for i, e := range entries {
		objects[i] = map[string]any{score: e.Score.value()}
		if field != "" {
			objects[i][field] = e.Value.value()
		}
	}
	return objects
}

func entryName(pane int64, value string) string { return strconv.FormatInt(pane, 10) + ":" + value }

// largest keeps the n best tuples of each pane, as a heap with the worst at its root. Every place in the heap is an
// entry of its own, so that a tuple changes few.
type largest struct {
	field, by string
	n         int
	sizes     *topology.Table[int64, int]
	heaps     *topology.Table[string, ranked]
}

func newLargest(task topology.Task, name string, a Aggregate, n int) largest {
	return largest{a.Field, a.By, n, topology.NewTable[int64, int](task, name+"-sizes"), topology.NewTable[string, ranked](task, name)}
}

func placeName(pane int64, place int) string { return entryName(pane, strconv.Itoa(place)) }

func (l largest) at(key topology.Tuple, pane int64, place int) ranked {
	e, _ := l.heaps.Get(key, placeName(pane, place))
	return e
}

func (l largest) add(in topology.Tuple, pane int64) error {
	score, err := ordered(Top, in, l.by)
	if err != nil || score.Kind == nothing {
		return err
	}
	e := ranked{Score: score}
	if l.field != "" {
		e.Value = scalarOf(in.Field(l.field))
	}
	l.offer(in, pane, e)
	return nil
}

// offer adds an entry, in place of the worst if the heap is full.
func (l largest) offer(key topology.Tuple, pane int64, e ranked) {
	place, _ := l.sizes.Get(key, pane)
	switch {
	case place < l.n:
		l.sizes.Set(key, pane, place+1)
		for ; place > 0; place = (place - 1) / 2 {
			parent := l.at(key, pane, (place-1)/2)
			if !parent.beats(e) {
				break
			}
			l.heaps.Set(key, placeName(pane, place), parent)
		}
	case e.beats(l.at(key, pane, 0)):
		for place = 0; 2*place+1 < l.n; {
			child := 2*place + 1
			if child+1 < l.n && l.at(key, pane, child).beats(l.at(key, pane, child+1)) {
				child++
			}
			worse := l.at(key, pane, child)
			if !e.beats(worse) {
				break
			}
			l.heaps.Set(key, placeName(pane, place), worse)
			place = child
		}
	default:
		return
	}
	l.heaps.Set(key, placeName(pane, place), e)
}

func (l largest) entries(key topology.Tuple, panes ...int64) (entries []ranked) {
	for _, pane := range panes {
		size, _ := l.sizes.Get(key, pane)
		for place := range size {
			entries = append(entries, l.at(key, pane, place))
		}
	}
	return entries
}

func (l largest) move(key topology.Tuple, from, to int64) {
	for _, e := range l.entries(key, from) {
		l.offer(key, to, e)
	}
	l.drop(key, from)
}

func (l largest) drop(key topology.Tuple, pane int64) {
	size, _ := l.sizes.Get(key, pane)
	for place := range size {
		l.heaps.Delete(key, placeName(pane, place))
	}
	l.sizes.Delete(key, pane)
}

func (l largest) result(values []any, key topology.Tuple, panes []int64) []any {
	return append(values, list(l.entries(key, panes...), l.n, l.field, l.by))
}

// frequent counts each value of a field. Every count is an entry of its own, so that a tuple costs the same
// however many values there are. A pane's entries are chained, from the value that it saw last.
type frequent struct {
	field   string
	n       int
	newest  *topology.Table[int64, string]
	tallies *topology.Table[string, tally]
}

type tally struct {
	N     int64  `json:"n"`
	Older string `json:"older,omitempty"`
}

func newFrequent(task topology.Task, name, field string, n int) frequent {
	return frequent{field, n, topology.NewTable[int64, string](task, name+"-newest"), topology.NewTable[string, tally](task, name)}
}

func (f frequent) add(in topology.Tuple, pane int64) error {
	if value := in.Field(f.field); !value.IsNil() {
		f.count(in, pane, string(value.AppendKey(nil)), 1)
	}
	return nil
}

func (f frequent) count(key topology.Tuple, pane int64, value string, n int64) {
	t := f.tallies.At(key, entryName(pane, value))
	if t.N == 0 {
		newest := f.newest.At(key, pane)
		t.Older, *newest = *newest, value
	}
	t.N += n
}

// counts yields a pane's values and their counts. The loop may delete them.
func (f frequent) counts(key topology.Tuple, pane int64) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for value, _ := f.newest.Get(key, pane); value != ""; {
			t, _ := f.tallies.Get(key, entryName(pane, value))
			if !yield(value, t.N) {
				return
			}
			value = t.Older
		}
	}
}

func (f frequent) move(key topology.Tuple, from, to int64) {
	for value, n := range f.counts(key, from) {
		f.count(key, to, value, n)
	}
	f.drop(key, from)
}

func (f frequent) drop(key topology.Tuple, pane int64) {
	for value := range f.counts(key, pane) {
		f.tallies.Delete(key, entryName(pane, value))
	}
	f.newest.Delete(key, pane)
}

func (f frequent) result(values []any, key topology.Tuple, panes []int64) []any {
	totals := map[string]int64{}
	for _, pane := range panes {
		for value, n := range f.counts(key, pane) {
			totals[value] += n
		}
	}
	entries := make([]ranked, 0, len(totals))
	for value, n := range totals {
		entries = append(entries, ranked{scalarOf(unkey(value)), scalar{Kind: signed, Int: n}})
	}
	field := f.field
	if field == string(Count) {
		field = "value"
	}
	return append(values, list(entries, f.n, field, string(Count)))
}
