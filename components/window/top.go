package window

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// ranked is an entry of a top list, as it is stored.
type ranked struct {
	Value scalar `json:"value"`
	Score scalar `json:"score"`
}

// contender is an entry that is ready to be compared.
type contender struct{ value, score operand }

func (c *contender) stored() ranked { return ranked{c.value.scalar, c.score.scalar} }

// ranking is what both kinds of top share.
type ranking struct {
	*ordering
	n int
}

func (r *ranking) contender(e ranked) contender { return contender{r.label(e.Value), r.score(e.Score)} }

// order puts the higher score first, and of equal ones the lesser value.
func (r *ranking) order(a, b *contender) int {
	if order := r.compare(&a.score, &b.score); order != 0 {
		return order
	}
	return cmp.Or(a.value.compare(&b.value), a.score.compareSpelling(&b.score.scalar), a.value.compareSpelling(&b.value.scalar))
}

func (r *ranking) beats(a, b *contender) bool { return r.order(a, b) < 0 }

// list returns the n best entries as they are emitted. With no field they have only their score.
func (r *ranking) list(entries iter.Seq[ranked], field, score string) []map[string]any {
	var best []*contender
	for e := range entries {
		c := r.contender(e)
		if len(best) < r.n || r.beats(&c, best[r.n-1]) {
			kept := new(c)
			place, _ := slices.BinarySearchFunc(best, kept, r.order)
			best = slices.Insert(best[:min(len(best), r.n-1)], place, kept)
		}
	}
	objects := make([]map[string]any, len(best))
	for i, c := range best {
		objects[i] = map[string]any{score: c.score.result()}
		if field != "" {
			objects[i][field] = c.value.result()
		}
	}
	return objects
}

// largest keeps the n best tuples of each pane, as a heap with the worst at its root. Every place in the heap is an
// entry of its own, so that a tuple changes few.
type largest struct {
	ranking
	// listed is the field that is listed beside the score, if any.
	listed pane.Field
	sizes  *paneValues[int]
	heaps  *paneEntries[ranked]
}

func newLargest(s storage, name string, a Aggregate, n int) *largest {
	return &largest{
		ranking: ranking{ordering: newOrdering(s.task, a), n: n}, listed: pane.Field{Name: a.Field},
		sizes: newPaneValues[int](s, name+"-sizes"), heaps: newPaneEntries[ranked](s, name),
	}
}

func (l *largest) at(key topology.Tuple, pane int64, place int) contender {
	return l.contender(l.heaps.get(key, pane, strconv.Itoa(place)))
}

func (l *largest) set(key topology.Tuple, pane int64, place int, e ranked) {
	*l.heaps.at(key, pane, strconv.Itoa(place)) = e
}

func (l *largest) add(in topology.Tuple, pane int64) error {
	if size, _ := l.sizes.get(in, pane); size == l.n {
		if worst := l.heaps.get(in, pane, "0"); l.plainlyLoses(l.field.Of(in).Scalar(), &worst.Score) {
			return nil
		}
	}
	score, err := l.read(in)
	if err != nil || score.class == absent {
		return err
	}
	c := contender{score: score}
	if l.listed.Name != "" {
		c.value = l.label(scalarOf(l.listed.Of(in)))
	}
	l.offer(in, pane, &c)
	return nil
}

// offer adds a copy of an entry, in place of the worst if the heap is full.
func (l *largest) offer(key topology.Tuple, pane int64, c *contender) {
	place, _ := l.sizes.get(key, pane)
	switch {
	case place < l.n:
		*l.sizes.at(key, pane) = place + 1
		for ; place > 0; place = (place - 1) / 2 {
			parent := l.at(key, pane, (place-1)/2)
			if !l.beats(&parent, c) {
				break
			}
			l.set(key, pane, place, parent.stored())
		}
	case l.beats(c, new(l.at(key, pane, 0))):
		for place = 0; 2*place+1 < l.n; {
			child := 2*place + 1
			worse := l.at(key, pane, child)
			if child+1 < l.n {
				if sibling := l.at(key, pane, child+1); l.beats(&worse, &sibling) {
					child, worse = child+1, sibling
				}
			}
			if !l.beats(c, &worse) {
				break
			}
			l.set(key, pane, place, worse.stored())
			place = child
		}
	default:
		return
	}
	l.set(key, pane, place, ranked{c.value.clone(), c.score.clone()})
}

func (l *largest) absorb(key topology.Tuple, pane, later int64) {
	size, _ := l.sizes.get(key, later)
	for place := range size {
		l.offer(key, pane, new(l.at(key, later, place)))
	}
	l.drop(key, later)
}

func (l *largest) drop(key topology.Tuple, pane int64) {
	size, _ := l.sizes.get(key, pane)
	for place := range size {
		l.heaps.delete(key, pane, strconv.Itoa(place))
	}
	l.sizes.delete(key, pane)
}

func (l *largest) result(row *topology.Row, key topology.Tuple, panes []int64) {
	entries := func(yield func(ranked) bool) {
		for _, size := range l.sizes.ofWindow(key, panes) {
			for place := range size.value {
				if !yield(l.heaps.get(key, size.pane, strconv.Itoa(place))) {
					return
				}
			}
		}
	}
	row.Any(l.list(entries, l.listed.Name, l.field.Name))
}
