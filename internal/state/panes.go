package state

import (
	"errors"
	"maps"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// Panes is a table that is cut into the panes of a Schedule. Each pane is Cells of its own, and is dropped whole. A
// stored record's sub-key starts with its pane.
type Panes[V any] struct {
	schedule *Schedule
	name     string
	options  Options
	codec    codec[V]
	byPane   map[int64]*Cells[V]
	// recent is the pane that was last asked for, unless it is nil.
	recent     *Cells[V]
	recentPane int64
}

// paned is what a Schedule needs of its Panes, whatever their type.
type paned interface {
	// source returns nil if there is no such pane.
	source(pane int64) source
	drop(pane int64)
}

var errNoPane = errors.New("its entries are not those of panes")

// NewPanes adds a table to a schedule, with its restored records. Options.Entries is the kind of what follows the pane
// in a sub-key. A migration is given whole sub-keys, so it is for a table with no such entries.
func NewPanes[V any](schedule *Schedule, name string, options Options) (*Panes[V], error) {
	codec, err := declare[V](schedule.store, name)
	if err != nil {
		return nil, err
	}
	p := &Panes[V]{schedule: schedule, name: name, options: options, codec: codec, byPane: map[int64]*Cells[V]{}}
	schedule.members = append(schedule.members, p)
	l := loader[V]{store: schedule.store, name: name, options: options, codec: codec}
	l.options.Entries = wire.Int
	l.place = func(sub []byte) (*Cells[V], []byte, error) {
		size, err := wire.Size(sub)
		if err != nil || wire.KindOf(sub) != wire.Int {
			return nil, nil, errNoPane
		}
		pane := intOf(sub[:size])
		t := p.Pane(pane)
		if t == nil {
			schedule.add(pane)
			t = p.add(pane)
		}
		return t, sub[size:], nil
	}
	l.loaded = func() (all []*Cells[V]) {
		for _, pane := range slices.Sorted(maps.Keys(p.byPane)) {
			all = append(all, p.byPane[pane])
		}
		return all
	}
	return p, l.load()
}

// Pane returns a pane's cells, or nil.
func (p *Panes[V]) Pane(pane int64) *Cells[V] {
	if p.recent == nil || p.recentPane != pane {
		p.recent, p.recentPane = p.byPane[pane], pane
	}
	return p.recent
}

// Open is Pane, but makes the pane if need be. It must be in a window that is still open.
func (p *Panes[V]) Open(pane int64) *Cells[V] {
	if t := p.Pane(pane); t != nil {
		return t
	}
	p.schedule.open(pane)
	return p.add(pane)
}

func (p *Panes[V]) add(pane int64) *Cells[V] {
	t := newCells(p.schedule.store, p.name, p.codec, p.options)
	t.pane, t.spelled = wire.AppendInt(nil, pane), true
	if p.schedule.close != nil {
		t.created = func(hash uint64) { p.schedule.noteKey(hash, pane) }
	}
	p.byPane[pane] = t
	return t
}

func (p *Panes[V]) source(pane int64) source {
	if t := p.byPane[pane]; t != nil {
		return t
	}
	return nil
}

func (p *Panes[V]) drop(pane int64) {
	t, s := p.byPane[pane], p.schedule.store
	if t == nil {
		return
	}
	delete(p.byPane, pane)
	p.recent = nil
	t.free()
	if t.everStored {
		s.dropRange(p.name, t.pane)
	}
}

// Closing passes on the values of the key whose window is being closed, by pane, until yield returns false. They must
// not be changed.
func (p *Panes[V]) Closing(yield func(pane int64, value V) bool) {
	for _, h := range p.schedule.closing {
		if from := &p.schedule.cursors[h.cursor]; from.member == paned(p) {
			t := from.source.(*Cells[V])
			if !yield(from.pane, t.valueOf(t.at(h.slot))) {
				return
			}
		}
	}
}
