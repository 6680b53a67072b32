package state

import (
	"bytes"
	"slices"

	"github.com/galestream/gale/internal/host"
)

// stepCells is about how many cells one call goes through while a window closes.
const stepCells = 8192

// cursor goes through one member's pane.
type cursor struct {
	member paned
	pane   int64
	source source
	ranks  []rank
}

type hit struct {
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
		w.findKeys()
		// A small window's results come in order of key.
		if groups == w.store.groups {
			slices.SortFunc(w.keys, func(a, b foundKey) int { return bytes.Compare(a.key, b.key) })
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

// startStep chooses the key groups of a step, and sets a cursor at their start in each of the window's panes.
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

// findKeys merges the cursors. A key gets one hit for each in which it has a live cell.
func (w *Schedule) findKeys() {
	for {
		const none = 1 << 32
		least := uint64(none)
		for i := range w.cursors {
			if ranks := w.cursors[i].ranks; len(ranks) > 0 {
				least = min(least, uint64(ranks[0].hash()))
			}
		}
		if least == none {
			return
		}
		w.takeKey(uint32(least))
	}
}

// takeKey takes the least key with a hash off the cursors.
func (w *Schedule) takeKey(hash uint32) {
	found := foundKey{from: len(w.hits)}
	for i := range w.cursors {
		c := &w.cursors[i]
		if len(c.ranks) == 0 || c.ranks[0].hash() != hash {
			continue
		}
		key, _ := c.source.keyAt(c.ranks[0].slot())
		order := bytes.Compare(key, found.key)
		if order < 0 || len(w.hits) == found.from {
			found.key, w.hits = key, w.hits[:found.from]
		} else if order > 0 {
			continue
		}
		w.hits = append(w.hits, hit{cursor: int32(i)})
	}
	candidates := w.hits[found.from:]
	w.hits = w.hits[:found.from]
	for _, h := range candidates {
		c, taken := &w.cursors[h.cursor], false
		for ; len(c.ranks) > 0 && c.ranks[0].hash() == hash; c.ranks = c.ranks[1:] {
			key, isLive := c.source.keyAt(c.ranks[0].slot())
			if !bytes.Equal(key, found.key) {
				break
			}
			if isLive && !taken {
				w.hits, taken = append(w.hits, hit{h.cursor, c.ranks[0].slot()}), true
			}
		}
	}
	found.to = len(w.hits)
	if found.to > found.from {
		w.keys = append(w.keys, found)
	}
}
