package state

import "github.com/galestream/gale/internal/wire"

// A table's cache has about two places for each cell, within these bounds.
const (
	fewestHot = 16
	mostHot   = 1 << 15
)

// hot finds the cells with short ids that were used lately, in a fraction of the time that the map takes.
type hot[V any] []struct {
	id   wire.Short
	cell *Cell[V]
}

func (t *Cells[V]) byID(id []byte) *Cell[V] {
	if len(id) > wire.ShortSize {
		return t.cells[string(id)]
	}
	short := wire.ShortOf(id)
	place := &t.hot[t.hot.index(short)]
	if c := place.cell; place.id == short && c != nil && len(c.id) == len(id) {
		return c
	}
	c := t.cells[string(id)]
	if c == nil {
		return nil
	}
	place.id, place.cell = short, c
	if len(t.hot) < min(2*len(t.cells), mostHot) {
		t.hot = make(hot[V], 2*len(t.hot))
	}
	return c
}

// index leaves out the low bits of the hash, which a task's keys have in common.
func (h hot[V]) index(id wire.Short) int { return int(id.Hash()>>32) & (len(h) - 1) }

// forget takes a dead cell out of the table.
func (t *Cells[V]) forget(c *Cell[V]) {
	delete(t.cells, c.id)
	if len(c.id) <= wire.ShortSize {
		var id [wire.ShortSize]byte
		t.hot[t.hot.index(wire.FirstOf(&id, copy(id[:], c.id)))].cell = nil
	}
}
