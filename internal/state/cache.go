package state

import "github.com/galestream/gale/internal/wire"

// A table's cache has about two places for each cell, within these bounds.
const (
	minCache = 16
	maxCache = 1 << 15
)

// cache finds the cells with short ids that were used lately, in a fraction of the time that the map takes.
type cache[V any] []struct {
	id   wire.Short
	cell *Cell[V]
}

func (t *Cells[V]) byID(id []byte) *Cell[V] {
	if len(id) > wire.ShortSize {
		return t.cells[string(id)]
	}
	short := wire.ShortOf(id)
	place := &t.cache[t.cache.index(short)]
	if c := place.cell; place.id == short && c != nil && len(c.id) == len(id) {
		return c
	}
	c := t.cells[string(id)]
	if c == nil {
		return nil
	}
	place.id, place.cell = short, c
	if len(t.cache) < min(2*len(t.cells), maxCache) {
		t.cache = make(cache[V], 2*len(t.cache))
	}
	return c
}

// index leaves out the low bits of the hash, which a task's keys have in common.
func (c cache[V]) index(id wire.Short) int { return int(id.Hash()>>32) & (len(c) - 1) }

// forget frees a cell that has been deleted.
func (t *Cells[V]) forget(c *Cell[V]) {
	delete(t.cells, c.id)
	delete(t.spellings, c)
	if len(c.id) <= wire.ShortSize {
		var id [wire.ShortSize]byte
		t.cache[t.cache.index(wire.FirstOf(&id, copy(id[:], c.id)))].cell = nil
	}
}
