package window

import (
	"iter"
	"strings"

	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
)

// frequent counts each value of a field. Values are the same if they are the same key, so "007" is not "7". Every count
// is an entry of its own, so that a tuple costs the same however many values there are. A pane's entries are chained,
// from the value that it saw last.
type frequent struct {
	ranking
	newest  *topology.Table[int64, string]
	tallies *topology.Table[string, tally]
	key     []byte // scratch
}

type tally struct {
	N     int64  `json:"n"`
	Older string `json:"older,omitempty"`
	// Spelling is the value as it is given back, if that has digits or an offset which its key lacks.
	Spelling scalar `json:"spelling,omitempty"`
}

func (t *tally) merge(o tally) {
	t.N += o.N
	if o.Spelling.compareSpelling(&t.Spelling) < 0 {
		t.Spelling = o.Spelling.clone()
	}
}

func newFrequent(task topology.Task, name string, a Aggregate, n int) *frequent {
	return &frequent{
		ranking: ranking{ordering: newOrdering(task, a), n: n},
		newest:  topology.NewTable[int64, string](task, name+"-newest"), tallies: topology.NewTable[string, tally](task, name),
	}
}

func (f *frequent) add(in topology.Tuple, pane int64) error {
	field, one := in.Field(f.field), tally{N: 1}
	switch field.Scalar().Kind() {
	case value.KindNil:
		return nil
	case value.KindDecimal, value.KindDuration, value.KindTime, value.KindList, value.KindMap:
		one.Spelling = scalarOf(field)
	}
	f.key = field.AppendKey(f.key[:0])
	f.count(in, pane, view(f.key), one)
	return nil
}

// count does not keep entry, which may be a view.
func (f *frequent) count(key topology.Tuple, pane int64, entry string, more tally) {
	t := f.tallies.At(key, f.entryName(pane, entry))
	if t.N == 0 {
		newest := f.newest.At(key, pane)
		t.Older, *newest = *newest, strings.Clone(entry)
	}
	t.merge(more)
}

// counts yields a pane's entries. The loop may delete them.
func (f *frequent) counts(key topology.Tuple, pane int64) iter.Seq2[string, tally] {
	return func(yield func(string, tally) bool) {
		for entry, _ := f.newest.Get(key, pane); entry != ""; {
			t, _ := f.tallies.Get(key, f.entryName(pane, entry))
			if !yield(entry, t) {
				return
			}
			entry = t.Older
		}
	}
}

func (f *frequent) move(key topology.Tuple, from, to int64) {
	for entry, t := range f.counts(key, from) {
		f.count(key, to, entry, t)
	}
	f.drop(key, from)
}

func (f *frequent) drop(key topology.Tuple, pane int64) {
	for entry := range f.counts(key, pane) {
		f.tallies.Delete(key, f.entryName(pane, entry))
	}
	f.newest.Delete(key, pane)
}

func (f *frequent) result(values []any, key topology.Tuple, panes []int64) []any {
	totals := map[string]tally{}
	for _, pane := range panes {
		for entry, t := range f.counts(key, pane) {
			total := totals[entry]
			total.merge(t)
			totals[entry] = total
		}
	}
	entries := func(yield func(ranked) bool) {
		for entry, t := range totals {
			if t.Spelling.IsZero() {
				t.Spelling = scalarOf(decoded(entry))
			}
			if !yield(ranked{t.Spelling, scalar{Kind: signed, Int: t.N}}) {
				return
			}
		}
	}
	field := f.field
	if field == string(Count) {
		field = "value"
	}
	return append(values, f.list(entries, field, string(Count)))
}
