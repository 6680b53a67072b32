package segment

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/state"
)

// Heap is records in memory, in no order and in their stored form. Adding one is a copy and nothing more.
// The zero value is ready to use.
type Heap struct {
	tables map[place]*chunks
	// last is the table that was last added to.
	last     *chunks
	lastName place
}

type place struct{ component, table string }

// chunks spares a large table from being copied as it grows.
type chunks [][]byte

const chunkSize = 1 << 20

// Add adds a record, which must not have the place of another.
func (h *Heap) Add(component, table string, r state.Record) {
	if name := (place{component, table}); h.last == nil || name != h.lastName {
		if h.tables == nil {
			h.tables = map[place]*chunks{}
		}
		if h.tables[name] == nil {
			h.tables[name] = &chunks{nil}
		}
		h.last, h.lastName = h.tables[name], name
	}
	if len((*h.last)[len(*h.last)-1]) >= chunkSize {
		*h.last = append(*h.last, make([]byte, 0, chunkSize+chunkSize/16))
	}
	chunk := &(*h.last)[len(*h.last)-1]
	*chunk = appendRecord(*chunk, &r)
}

// Tables lists the names of the tables that have records.
func (h *Heap) Tables() (names []string) {
	for name := range h.tables {
		names = append(names, name.table)
	}
	slices.Sort(names)
	return names
}

// Records yields the records of one table.
func (h *Heap) Records(component, table string) iter.Seq[state.Record] {
	return func(yield func(state.Record) bool) {
		for _, chunk := range *cmp.Or(h.tables[place{component, table}], new(chunks)) {
			var r state.Record
			for in := (reader{rest: chunk}); len(in.rest) > 0; {
				in.record(&r)
				if !yield(r) {
					return
				}
			}
		}
	}
}

// Sort returns the layer that has the records of some heaps, no two of which have a record in the same place.
func Sort(heaps ...*Heap) Source {
	tables := map[place]chunks{}
	for _, h := range heaps {
		for name, c := range h.tables {
			tables[name] = append(tables[name], *c...)
		}
	}
	names := slices.SortedFunc(maps.Keys(tables), func(a, b place) int {
		return cmp.Or(strings.Compare(a.component, b.component), strings.Compare(a.table, b.table))
	})
	var r Record
	var table chunks
	var order []entry
	return func() (*Record, error) {
		for len(order) == 0 {
			if len(names) == 0 {
				return nil, nil
			}
			r.Component, r.Table, table = names[0].component, names[0].table, tables[names[0]]
			order, names = table.sort(), names[1:]
		}
		table.read(order[0], &r)
		order = order[1:]
		return &r, nil
	}
}

// entry locates a record among chunks.
type entry struct {
	rank          uint64
	chunk, offset uint32
}

func (c chunks) read(e entry, into *Record) {
	in := reader{rest: c[e.chunk][e.offset:]}
	in.record(&into.Record)
	into.rank = e.rank
}

func (c chunks) sort() (order []entry) {
	var a, b Record
	for i, chunk := range c {
		for in := (reader{rest: chunk}); len(in.rest) > 0; {
			offset := len(chunk) - len(in.rest)
			in.record(&a.Record)
			order = append(order, entry{rankOf(a.Key), uint32(i), uint32(offset)})
		}
	}
	slices.SortFunc(order, func(x, y entry) int {
		if x.rank != y.rank {
			return cmp.Compare(x.rank, y.rank)
		}
		c.read(x, &a)
		c.read(y, &b)
		return compare(&a, &b)
	})
	return order
}
