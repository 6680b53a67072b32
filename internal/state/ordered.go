package state

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/galestream/gale/internal/wire"
	"github.com/tidwall/btree"
)

const (
	// orderedEntrySize is about what a cell takes in the tree.
	orderedEntrySize = 28
	// A scan reads ahead by the first of these at its start, and by the second at most.
	minScanBatch, maxScanBatch = 8, 512
	// pivot is the slot of what a search of the tree is for.
	pivot slot = math.MaxUint32
)

// orderedIndex has a table's live cells by key, and then by sub-key. It is made by the first scan after a compaction,
// so a table that is never scanned pays nothing.
type orderedIndex struct {
	tree               *btree.BTreeG[orderedEntry]
	pivotKey, pivotSub []byte
	// scans has a map for each scan in progress, which says of the cells that have come or gone since whether they
	// were there at its start.
	scans []*map[slot]bool
}

type orderedEntry struct {
	hash uint64
	slot slot
}

// compareSubs puts numbers and text in their usual order, after no sub-key at all.
func compareSubs(a, b []byte) int {
	switch {
	case len(a) == 0 || len(b) == 0:
		return cmp.Compare(len(a), len(b))
	case wire.KindOf(a) == wire.Int:
		return cmp.Compare(intOf(a), intOf(b))
	}
	a, _ = wire.Payload(a)
	b, _ = wire.Payload(b)
	return bytes.Compare(a, b)
}

func (t *Cells[V]) buildOrder() {
	o := new(orderedIndex)
	split := func(e orderedEntry) (key, sub []byte) {
		if e.slot == pivot {
			return o.pivotKey, o.pivotSub
		}
		return t.split(t.at(e.slot))
	}
	o.tree = btree.NewBTreeGOptions(func(a, b orderedEntry) bool {
		if a.hash != b.hash {
			return a.hash < b.hash
		}
		keyA, subA := split(a)
		keyB, subB := split(b)
		return cmp.Or(bytes.Compare(keyA, keyB), compareSubs(subA, subB)) < 0
	}, btree.Options{NoLocks: true})
	t.ordered = o
	for i, c := range t.all() {
		if c.flags&live != 0 {
			t.insertOrdered(c, i)
		}
	}
	t.settleLater()
}

func (t *Cells[V]) insertOrdered(c *Cell[V], i slot) {
	t.ordered.tree.Set(orderedEntry{Hash(t.keyOf(c)), i})
}

// order notes that a cell has been added or deleted.
func (t *Cells[V]) order(c *Cell[V], i slot, added bool) {
	if added {
		t.insertOrdered(c, i)
	} else {
		t.ordered.tree.Delete(orderedEntry{Hash(t.keyOf(c)), i})
	}
	for _, existed := range t.ordered.scans {
		if *existed == nil {
			*existed = map[slot]bool{}
		}
		if _, known := (*existed)[i]; !known {
			(*existed)[i] = !added
		}
	}
}

// scanned is an entry that a scan has read ahead. It has a record's Value and Time if it is not in memory.
type scanned struct {
	Record
	slot slot
}

// Scan yields a key's sub-keys and values: up from a sub-key, or down from just before it. The loop may change the
// table. What it deletes is then left out, and so is what it adds. A sub-key is valid until the call ends.
func (t *Cells[V]) Scan(key, from []byte, backward bool) iter.Seq2[[]byte, V] {
	return func(yield func([]byte, V) bool) {
		if t.ordered == nil {
			t.buildOrder()
		}
		o, key, existed := t.ordered, bytes.Clone(key), new(map[slot]bool)
		o.scans = append(o.scans, existed)
		defer func() { o.scans = slices.DeleteFunc(o.scans, func(m *map[slot]bool) bool { return m == existed }) }()
		var batch []scanned
		cursor, inclusive := from, !backward
		for size := minScanBatch; ; size = min(2*size, maxScanBatch) {
			batch = t.readAhead(batch[:0], key, cursor, inclusive, backward, size)
			for _, e := range batch {
				if value, ok := t.current(key, e, *existed); ok && !yield(e.Sub, value) {
					return
				}
			}
			if len(batch) < size {
				return
			}
			cursor, inclusive = batch[len(batch)-1].Sub, false
		}
	}
}

// current returns what an entry that was read ahead has by now.
func (t *Cells[V]) current(key []byte, e scanned, existed map[slot]bool) (value V, ok bool) {
	if e.Value != nil {
		c, i := t.find(t.idFor(key, e.Sub))
		if c == nil {
			return t.decodeValue(e.Value), !t.expired(e.Time)
		}
		e.slot = i
	}
	c := t.at(e.slot)
	if was, known := existed[e.slot]; known && !was || !t.present(c) {
		return value, false
	}
	t.decode(c)
	return c.Value, true
}

// readAhead appends a key's next entries after a cursor: so many, unless there are no more.
func (t *Cells[V]) readAhead(batch []scanned, key, cursor []byte, inclusive, backward bool, size int) []scanned {
	o := t.ordered
	o.pivotKey, o.pivotSub = key, cursor
	take := func(e orderedEntry) bool {
		k, sub := t.split(t.at(e.slot))
		if !bytes.Equal(k, key) {
			return false
		}
		// A cell that gains a spelling moves its sub-key.
		if t.spelled {
			sub = bytes.Clone(sub)
		}
		if inclusive || !bytes.Equal(sub, cursor) {
			batch = append(batch, scanned{Record{Sub: sub}, e.slot})
		}
		return len(batch) < size
	}
	if backward {
		o.tree.Descend(orderedEntry{Hash(key), pivot}, take)
	} else {
		o.tree.Ascend(orderedEntry{Hash(key), pivot}, take)
	}
	if t.spilled == 0 {
		return batch
	}
	from, to := t.diskKey(nil, key, cursor), t.diskKey(nil, key, nil)
	if len(batch) == size {
		to = t.diskKey(nil, key, batch[size-1].Sub)
	} else if !backward {
		to[len(to)-1]++
	}
	if backward {
		from, to = to, from
	} else if !inclusive {
		from = append(from, 0)
	}
	full := len(batch) + size
	t.scanUnhidden(key, from, to, backward, func(r Record) bool {
		batch = append(batch, scanned{Record: Record{Sub: bytes.Clone(r.Sub), Value: bytes.Clone(r.Value), Time: r.Time}})
		return len(batch) < full
	})
	slices.SortFunc(batch, func(a, b scanned) int { return compareSubs(a.Sub, b.Sub) })
	if backward {
		slices.Reverse(batch)
	}
	return batch[:min(len(batch), size)]
}

// Clear deletes all the entries of a key.
func (t *Cells[V]) Clear(key []byte) {
	for sub := range t.Scan(key, nil, false) {
		t.Delete(key, sub)
	}
}
