package state

import "bytes"

// A gap is kept if it spares so many records, and a table has at most so many gaps.
const minGap, maxGaps = 16, 1024

// gap is a range of the disk's keys in which cells hide every record, such as the used end of a queue. It stays so
// until the table next spills.
type gap struct{ from, to []byte }

type gapID struct {
	key      string
	backward bool
}

// scanUnhidden is scanDisk within one key, for the records that are not in memory.
func (t *Cells[V]) scanUnhidden(key, from, to []byte, backward bool, yield func(Record) bool) {
	start := from
	if backward {
		start = to
	}
	g, known := t.disk.gaps[gapID{string(key), backward}]
	known = known && bytes.Compare(g.from, start) <= 0 && bytes.Compare(start, g.to) <= 0
	if !known {
		g = gap{start, start}
	}
	if backward {
		to = g.from
	} else {
		from = g.to
	}
	// The scan starts with so many hidden records, up to last.
	var last []byte
	hidden, leading := 0, true
	t.store.mustRead(t.name, t.scanDisk(from, to, backward, func(r diskRecord) bool {
		if c, _ := t.find(t.idFor(key, r.Sub)); c == nil {
			leading = false
			return yield(r.Record)
		}
		if leading {
			hidden, last = hidden+1, append(last[:0], r.Sub...)
		}
		return true
	}))
	if hidden == 0 || hidden < minGap && !known {
		return
	}
	if backward {
		g.from = t.diskKey(nil, key, last)
	} else {
		g.to = append(t.diskKey(nil, key, last), 0)
	}
	if t.disk.gaps == nil || len(t.disk.gaps) == maxGaps {
		t.disk.gaps = map[gapID]gap{}
	}
	t.disk.gaps[gapID{string(key), backward}] = g
}
