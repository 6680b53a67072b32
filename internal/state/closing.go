package state

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"

	"github.com/galestream/gale/internal/host"
)

// stepCells is about how many cells one call goes through while a window closes.
const stepCells = 8192

// cursor has the cells that a step goes through in one member's pane.
type cursor struct {
	member paned
	pane   int64
	source source
	ranks  []rank
}

// hit is a cell in the pane of a cursor.
type hit struct {
	hash   uint32
	cursor int32
	slot   slot
}

// foundKey has the hits from one index up to another.
type foundKey struct {
	key      []byte
	from, to int
}

// Fire closes the next window for some key groups.
func (w *Schedule) Fire(out host.Output, _ func() bool) error {
	groups := w.due.groups
	if w.close != nil {
		defer w.endStep()
		groups = w.startStep()
		w.sortHits(groups)
		w.findKeys()
		// A small window's results come in order of key.
		if groups == w.store.groups {
			slices.SortFunc(w.keys, byKey)
		}
	}
	for _, k := range w.keys {
		w.closing = w.hits[k.from:k.to]
		spelling := w.cursors[w.closing[0].cursor].source.spellingAt(w.closing[0].slot)
		if err := w.close(w.store.Present(&w.key, spelling), w.due.start, w.due.end, out); err != nil {
			return err
		}
	}
	w.stepped, w.stepCall = groups, w.store.call
	return nil
}

func (w *Schedule) isClosing() bool { return w.closing != nil }

// startStep chooses the key groups of a step, and makes a cursor for each of the window's panes.
func (w *Schedule) startStep() Groups {
	first, _ := slices.BinarySearch(w.panes, w.due.start)
	end, _ := slices.BinarySearch(w.panes, w.due.end)
	cells := 0
	for _, m := range w.members {
		for _, pane := range w.panes[first:end] {
			if source := m.source(pane); source != nil {
				w.cursors = append(w.cursors, cursor{member: m, pane: pane, source: source})
				cells += source.info().records
			}
		}
	}
	groups, owned := w.due.groups, int(w.store.groups.To-w.store.groups.From)
	// Each cursor has a cost of its own, which a step spreads over many cells.
	width := max(1, owned*max(w.stepCells, 16*len(w.cursors))/max(cells, 1))
	groups.To = uint16(min(int(groups.From)+width, int(groups.To)))
	for i := range w.cursors {
		w.cursors[i].ranks = w.cursors[i].source.ranked(groups)
	}
	return groups
}

func (w *Schedule) endStep() {
	clear(w.cursors)
	clear(w.keys)
	w.cursors, w.hits, w.keys, w.closing = w.cursors[:0], w.hits[:0], w.keys[:0], nil
	w.key.Serial++
}

// sortHits lists the cursors' cells by hash, and then by cursor. It deals them into about as many buckets as there are
// cells, so it takes no longer for many panes than for few.
func (w *Schedule) sortHits(groups Groups) {
	n := 0
	for i := range w.cursors {
		n += len(w.cursors[i].ranks)
	}
	least, span := firstHash(groups.From), firstHash(groups.To)-1-firstHash(groups.From)
	shift := bits.Len32(span / uint32(2*n+1))
	w.buckets = append(w.buckets[:0], make([]int32, span>>shift+2)...)
	ends := w.buckets
	for i := range w.cursors {
		for _, r := range w.cursors[i].ranks {
			ends[(r.hash()-least)>>shift+1]++
		}
	}
	for b := 1; b < len(ends); b++ {
		ends[b] += ends[b-1]
	}
	w.hits = slices.Grow(w.hits, n)[:n]
	for i := range w.cursors {
		for _, r := range w.cursors[i].ranks {
			end := &ends[(r.hash()-least)>>shift]
			w.hits[*end] = hit{r.hash(), int32(i), r.slot()}
			*end++
		}
	}
	from := int32(0)
	for _, to := range ends {
		if to-from > 1 {
			slices.SortStableFunc(w.hits[from:to], func(a, b hit) int { return cmp.Compare(a.hash, b.hash) })
		}
		from = to
	}
}

func (w *Schedule) keyOf(h hit) ([]byte, bool) { return w.cursors[h.cursor].source.keyAt(h.slot) }

// findKeys groups the sorted hits by key. A key keeps one for each cursor in which it has a live cell.
func (w *Schedule) findKeys() {
	for from, to := 0, 1; from < len(w.hits); from, to = to, to+1 {
		for to < len(w.hits) && w.hits[to].hash == w.hits[from].hash {
			to++
		}
		first := len(w.keys)
		for rest := from; rest < to; {
			rest = w.takeKey(rest, to)
		}
		if len(w.keys) > first+1 {
			slices.SortFunc(w.keys[first:], byKey)
		}
	}
}

func byKey(a, b foundKey) int { return bytes.Compare(a.key, b.key) }

// takeKey finds the first key among some hits with one hash. It moves those of other keys to the end, and returns
// where they start.
func (w *Schedule) takeKey(from, to int) (rest int) {
	found := foundKey{from: from, to: from}
	var others []hit
	for _, h := range w.hits[from:to] {
		switch key, isLive := w.keyOf(h); {
		case !isLive:
		case found.to > from && !bytes.Equal(key, found.key):
			others = append(others, h)
		case found.to == from || w.hits[found.to-1].cursor != h.cursor:
			found.key, w.hits[found.to] = key, h
			found.to++
		}
	}
	if found.to > from {
		w.keys = append(w.keys, found)
	}
	rest = to - len(others)
	copy(w.hits[rest:], others)
	return rest
}
