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
	newest  *paneValues[string]
	tallies *paneEntries[tally]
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

func newFrequent(s storage, name string, a Aggregate, n int) *frequent {
	return &frequent{
		ranking: ranking{ordering: newOrdering(s.task, a), n: n},
		newest:  newPaneValues[string](s, name+"-newest"), tallies: newPaneEntries[tally](s, name),
	}
}

func (f *frequent) add(in topology.Tuple, pane int64) error {
	field, one := f.field.Of(in), tally{N: 1}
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
	t := f.tallies.at(key, pane, entry)
	if t.N == 0 {
		newest := f.newest.at(key, pane)
		t.Older, *newest = *newest, strings.Clone(entry)
	}
	t.merge(more)
}

// counts yields a pane's entries. The loop may delete them.
func (f *frequent) counts(key topology.Tuple, pane int64) iter.Seq2[string, tally] {
	return func(yield func(string, tally) bool) {
		for entry, _ := f.newest.get(key, pane); entry != ""; {
			t := f.tallies.get(key, pane, entry)
			if !yield(entry, t) {
				return
			}
			entry = t.Older
		}
	}
}

func (f *frequent) absorb(key topology.Tuple, pane, later int64) {
	for entry, t := range f.counts(key, later) {
		f.count(key, pane, entry, t)
	}
	f.drop(key, later)
}

func (f *frequent) drop(key topology.Tuple, pane int64) {
	for entry := range f.counts(key, pane) {
		f.tallies.delete(key, pane, entry)
	}
	f.newest.delete(key, pane)
}

func (f *frequent) result(row *topology.Row, key topology.Tuple, panes []int64) {
	totals := map[string]tally{}
	for _, newest := range f.newest.ofWindow(key, panes) {
		for entry, t := range f.counts(key, newest.pane) {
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
	field := f.field.Name
	if field == string(Count) {
		field = "value"
	}
	row.Any(f.list(entries, field, string(Count)))
}
