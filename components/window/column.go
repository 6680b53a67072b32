package window

import "github.com/galestream/gale/topology"

// column is one aggregate, with tables that have an accumulator for each pane of each key.
type column interface {
	add(in topology.Tuple, pane int64) error
	// absorb merges a later pane into one, and frees it. Either may have nothing.
	absorb(key topology.Tuple, pane, later int64)
	drop(key topology.Tuple, pane int64)
	// result adds to a row what a window comes to.
	result(row *topology.Row, key topology.Tuple, panes []int64)
}

// packedColumn is a column that can keep an accumulator in a slot, in one of the ways of a packing.
type packedColumn interface {
	column
	addToSlot(s *slot, in topology.Tuple) bool
	mergeSlots(s *slot, other slot) bool
	// unpack merges a slot into the column's tables.
	unpack(key topology.Tuple, pane int64, s slot)
	// resultWith is result for a window that also has slots: the first of these, and each one a stride later.
	resultWith(row *topology.Row, key topology.Tuple, panes []int64, slots []slot, stride int)
}

// folded is the column of a Fold.
type folded[A any] struct {
	Fold[A]
	panes *paneValues[A]
	// whole is scratch. The functions are given its address, so a local variable would be allocated each time.
	whole A
}

func (f *folded[A]) add(in topology.Tuple, pane int64) error { return f.Add(f.panes.at(in, pane), in) }

func (f *folded[A]) drop(key topology.Tuple, pane int64) { f.panes.delete(key, pane) }

func (f *folded[A]) absorb(key topology.Tuple, pane, later int64) {
	acc, ok := f.panes.get(key, later)
	if !ok {
		return
	}
	if _, ok := f.panes.get(key, pane); ok {
		f.Merge(f.panes.at(key, pane), acc)
	} else {
		*f.panes.at(key, pane) = acc
	}
	f.panes.delete(key, later)
}

func (f *folded[A]) result(row *topology.Row, key topology.Tuple, panes []int64) {
	f.finish(row, f.panes.ofWindow(key, panes))
}

func (f *folded[A]) finish(row *topology.Row, parts []paneValue[A]) {
	f.whole = *new(A)
	for i := range parts {
		if len(parts) == 1 {
			f.whole = parts[i].value
		} else {
			f.Merge(&f.whole, parts[i].value)
		}
	}
	for _, value := range f.Result(f.whole) {
		row.Any(value)
	}
}

// packed is the column of a ready-made aggregate, whose result does not depend on the order of its parts.
type packed[A any] struct {
	*folded[A]
	packing packing[A]
	// merged is scratch, as whole is.
	merged slot
}

func (p *packed[A]) addToSlot(s *slot, in topology.Tuple) bool { return p.packing.add(s, in) }

func (p *packed[A]) mergeSlots(s *slot, other slot) bool { return p.packing.merge(s, other) }

func (p *packed[A]) unpack(key topology.Tuple, pane int64, s slot) {
	if s != (slot{}) {
		p.Merge(p.panes.at(key, pane), p.packing.unpack(s))
	}
}

func (p *packed[A]) resultWith(row *topology.Row, key topology.Tuple, panes []int64, slots []slot, stride int) {
	parts := p.panes.ofWindow(key, panes)
	p.merged = slot{}
	for i := 0; i < len(slots); i += stride {
		if !p.packing.merge(&p.merged, slots[i]) {
			parts = append(parts, paneValue[A]{value: p.packing.unpack(slots[i])})
		}
	}
	if len(parts) > 0 || !p.packing.result(row, p.merged) {
		p.finish(row, append(parts, paneValue[A]{value: p.packing.unpack(p.merged)}))
	}
}
