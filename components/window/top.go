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

// best returns the n highest scores. Of equal ones, the least value comes first.
func best(entries []ranked, n int) []ranked {
	slices.SortFunc(entries, func(a, b ranked) int { return cmp.Or(b.Score.compare(a.Score), a.Value.compare(b.Value)) })
	return entries[:min(len(entries), n)]
}

// list is a top list as it is emitted. With no field its entries have only their score.
func list(entries []ranked, field, score string) []map[string]any {
	objects := make([]map[string]any, len(entries))
	for i, e := range entries {
		if objects[i] = map[string]any{score: e.Score.value()}; field != "" {
			objects[i][field] = e.Value.value()
		}
	}
	return objects
}

// largest keeps the n best tuples of each pane.
type largest struct {
	folded[[]ranked]
	by string
	n  int
	// bars has the lowest score of each full list. It turns most tuples away without the cost of copying the list.
	bars *topology.Table[int64, scalar]
}

func newLargest(task topology.Task, name string, a Aggregate, n int) largest {
	fold := Fold[[]ranked]{
		Add: func(entries *[]ranked, in topology.Tuple) error {
			e := ranked{Score: scalarOf(in.Field(a.By))}
			if a.Field != "" {
				e.Value = scalarOf(in.Field(a.Field))
			}
			*entries = best(append(*entries, e), n)
			return nil
		},
		Merge:  func(entries *[]ranked, later []ranked) { *entries = best(append(*entries, later...), n) },
		Result: func(entries []ranked) []any { return []any{list(entries, a.Field, a.By)} },
	}
	return largest{fold.column(task, name), a.By, n, topology.NewTable[int64, scalar](task, name+"-bars")}
}

func (l largest) add(in topology.Tuple, pane int64) error {
	score, err := ordered(Top, in, l.by)
	if bar, _ := l.bars.Get(in, pane); err != nil || score.Kind == nothing || score.compare(bar) < 0 {
		return err
	}
	entries := l.panes.At(in, pane)
	if err = l.Add(entries, in); len(*entries) == l.n {
		l.bars.Set(in, pane, (*entries)[l.n-1].Score)
	}
	return err
}

func (l largest) move(key topology.Tuple, from, to int64) {
	l.folded.move(key, from, to)
	l.bars.Delete(key, from)
}

func (l largest) drop(key topology.Tuple, pane int64) {
	l.folded.drop(key, pane)
	l.bars.Delete(key, pane)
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

func tallyName(pane int64, value string) string { return strconv.FormatInt(pane, 10) + ":" + value }

func (f frequent) add(in topology.Tuple, pane int64) error {
	if value := in.Field(f.field); !value.IsNil() {
		f.count(in, pane, string(value.AppendKey(nil)), 1)
	}
	return nil
}

func (f frequent) count(key topology.Tuple, pane int64, value string, n int64) {
	t := f.tallies.At(key, tallyName(pane, value))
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
			t, _ := f.tallies.Get(key, tallyName(pane, value))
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
		f.tallies.Delete(key, tallyName(pane, value))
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
	return append(values, list(best(entries, f.n), field, string(Count)))
}
