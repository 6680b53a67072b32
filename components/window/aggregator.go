package window

import (
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// aggregator is what all kinds of window share. Each kind decides which pane a tuple is in, and when panes make a
// result. It also keeps each pane's slots, and passes them in.
type aggregator struct {
	storage
	columns []column
	// packed has the columns that have a slot, in the order of both, and tags names each. unpacked has the others.
	packed   []packedColumn
	tags     []string
	unpacked []column
	// byTag has every column that could have a slot.
	byTag map[string]packedColumn
	// custom says that the column is a Fold.
	custom bool
}

// addColumn takes the name of the column's state.
func (a *aggregator) addColumn(name string, c column) {
	a.columns = append(a.columns, c)
	p, ok := c.(packedColumn)
	if ok {
		a.byTag[pane.Hash(name)] = p
	}
	if ok && len(a.packed) < maxSlots {
		a.packed, a.tags = append(a.packed, p), append(a.tags, pane.Hash(name))
	} else {
		a.unpacked = append(a.unpacked, c)
	}
}

func (a *aggregator) add(in topology.Tuple, pane int64, slots []slot) error {
	for i, c := range a.packed {
		if c.addToSlot(&slots[i], in) {
			continue
		}
		// This makes room in a sum's slot, and lets a min or a max find that it has a mix of values.
		c.unpack(in, pane, slots[i])
		slots[i] = slot{}
		if err := c.add(in, pane); err != nil {
			return err
		}
	}
	for _, c := range a.unpacked {
		if err := c.add(in, pane); err != nil {
			return err
		}
	}
	return nil
}

// mergeSlots merges others into the slots of a pane.
func (a *aggregator) mergeSlots(key topology.Tuple, pane int64, slots, others []slot) {
	for i, c := range a.packed {
		if !c.mergeSlots(&slots[i], others[i]) {
			c.unpack(key, pane, others[i])
		}
	}
}

func (a *aggregator) absorb(key topology.Tuple, pane, later int64) {
	for _, c := range a.columns {
		c.absorb(key, pane, later)
	}
}

func (a *aggregator) drop(key topology.Tuple, pane int64) {
	for _, c := range a.columns {
		c.drop(key, pane)
	}
}

// emit completes a row that has the key's fields. slots has those of one pane after another.
func (a *aggregator) emit(row *topology.Row, key topology.Tuple, start, end int64, panes []int64, slots []slot) {
	row.Time(pane.Time(start)).Time(pane.Time(end))
	next := 0
	for _, c := range a.columns {
		if next < len(a.packed) && c == a.packed[next] {
			a.packed[next].resultWith(row, key, panes, slots[min(next, len(slots)):], len(a.packed))
			next++
		} else {
			c.result(row, key, panes)
		}
	}
	row.Emit()
}
