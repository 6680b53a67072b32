package state

import (
	"math"
	"unsafe"
)

// A table frees memory only between calls, when nothing points into it.

const (
	// Less than these is not worth a compaction.
	minDeletions = 64
	minGarbage   = 32 << 10
	// An estimate of what values point to looks at so many, or until it has seen so many bytes.
	sampleCells, sampleBytes = 16, 256 << 10
)

// settleLater has settle called when the call in progress ends.
func (t *Cells[V]) settleLater() {
	if !t.unsettled {
		t.unsettled = true
		t.store.unsettled = append(t.store.unsettled, t)
	}
}

// noteGrowth follows anything that may have taken more memory.
func (t *Cells[V]) noteGrowth() {
	if t.room+t.arena.size != t.measuredAt {
		t.settleLater()
	}
}

func (t *Cells[V]) wasteful() bool {
	return t.deletions > max(t.count/2, minDeletions) || t.arena.garbage > max(t.arena.size/2, 32*t.count, minGarbage)
}

func (t *Cells[V]) settle() {
	t.forgetTaken()
	if t.wasteful() {
		t.evict(0)
	}
	if t.room != t.sampledAt {
		t.sample()
	}
	t.measure()
	t.unsettled = false
}

func (t *Cells[V]) tidy() {
	t.expire()
	t.forgetCalls()
	t.sample()
	t.settleLater()
}

// sample estimates what a value points to.
func (t *Cells[V]) sample() {
	t.sampledAt = t.room
	if t.codec.shape.plain || t.count == 0 || t.pinned {
		return
	}
	cells, bytes := 0, 0
	for ; cells < sampleCells && bytes < sampleBytes; cells++ {
		// These fractions spread evenly, however many are taken.
		t.samples++
		_, fraction := math.Modf(float64(t.samples) * math.Phi)
		if c := t.at(t.nth(int(fraction * float64(t.count)))); c.flags&live != 0 {
			bytes += t.codec.survey(&c.Value).heap
		}
	}
	// The average of many samples notices rare large values.
	if t.heapPerCell == 0 {
		t.heapPerCell = bytes / cells
	}
	t.heapPerCell = (3*t.heapPerCell + bytes/cells) / 4
}

// measure charges the store with the table's memory.
func (t *Cells[V]) measure() {
	t.measuredAt = t.room + t.arena.size
	if t.pinned {
		return
	}
	memory := t.memory() + t.count*t.heapPerCell + int(unsafe.Sizeof(slot(0)))*(cap(t.dirty)+cap(t.changed)) + 8*cap(t.ranks.ranks)
	if t.ordered != nil {
		memory += orderedEntrySize * t.ordered.tree.Len()
	}
	if t.timers != nil {
		memory += int(unsafe.Sizeof(queuedTimer{})) * t.timers.queue.room()
	}
	t.store.charge(int64(memory) - t.charged)
	t.charged = int64(memory)
}

// compactAndRelist drops the cells that are leaving, and rebuilds all that refers to cells by slot.
func (t *Cells[V]) compactAndRelist() {
	before := t.count
	t.compact(leaving)
	t.deletions = 0
	if t.count == before {
		return
	}
	t.undoLog, t.ordered, t.ranks = t.undoLog[:0], nil, rankIndex{stale: true}
	t.dirty, t.changed = shrunk(t.dirty, t.count), shrunk(t.changed, t.count)
	for i, c := range t.all() {
		marks := c.flags & (dirty | changed)
		c.flags &^= marks
		t.mark(c, i, marks)
	}
	if t.timers != nil {
		t.timers.requeue()
	}
}

// shrunk empties a list that will have at most n items, and frees it if it has far more room.
func shrunk[T any](list []T, n int) []T {
	if cap(list) > 2*n {
		return nil
	}
	return list[:0]
}
