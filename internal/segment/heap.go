package segment

import (
	"sync/atomic"

	"github.com/galestream/gale/internal/state"
)

// Heap collects one task's changes for the next checkpoint, in any order. Of several for one place the last counts, and a
// range tombstone deletes those before it. Past a size they are sorted, and go to a file.
type Heap struct {
	spool     *Spool
	component string
	limit     int

	runs  Runs
	batch *batch
	err   error
	// spare is a batch that has been taken and released, which another goroutine may do.
	spare atomic.Pointer[batch]
}

// NewHeap returns one that keeps up to limit bytes in memory.
func NewHeap(spool *Spool, component string, limit int) *Heap {
	return &Heap{spool: spool, component: component, limit: min(limit, maxBatch)}
}

// Add copies a record. After an error it drops them all, and Take gives the error.
func (h *Heap) Add(table string, r state.Record) {
	if h.batch == nil {
		h.batch = h.spare.Swap(nil)
		if h.batch == nil {
			h.batch = new(batch)
		}
	}
	h.batch.add(place{h.component, table}, &r)
	if h.batch.size() >= h.limit {
		h.spill()
	}
}

func (h *Heap) spill() {
	defer h.batch.reset()
	if h.err != nil {
		return
	}
	var run Run
	run, h.err = h.spool.Write(h.batch.read())
	if h.err == nil {
		h.runs, h.err = h.spool.Push(h.runs, run)
	}
}

// Take empties the heap, and returns what it had.
func (h *Heap) Take() (Runs, error) {
	runs, b := h.runs, h.batch
	h.runs, h.batch = nil, nil
	if b == nil {
		// A task that has stopped changing keeps no memory here.
		h.spare.Store(nil)
		return runs, h.err
	}
	release := func() {
		b.reset()
		h.spare.Store(b)
	}
	return append(runs, Run{read: b.read, release: release, size: int64(len(b.data))}), h.err
}
