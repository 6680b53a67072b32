package snapshot

import (
	"cmp"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

const (
	// maxMemory is how much of one checkpoint's changes a worker keeps in memory, if its budget for state is not small.
	maxMemory = 16 << 20
	// A task's part of that is within these. More would not sort in the processor's cache.
	minHeap, maxHeap = 4 << 10, 8 << 20
)

func memoryOf(e *epoch.Epoch) int {
	return int(min(e.Budget.Limit()/8, maxMemory))
}

// Changes collects what one task has changed since its last capture.
type Changes struct {
	heap   *segment.Heap
	groups state.Groups
}

// NewChanges returns those of the task at an index, among so many.
func (s *Snapshotter) NewChanges(component string, index, count int) *Changes {
	limit := min(max(memoryOf(s.epoch)/max(s.statefulTasks, 1), minHeap), maxHeap)
	return &Changes{segment.NewHeap(s.spool, component, limit), state.GroupsOf(index, count)}
}

// Add copies a record. Every task has the records of a shared table, and only their owner stores them.
func (c *Changes) Add(table string, r state.Record) {
	if !r.Drops.Empty() {
		r.Drops = state.Groups{From: max(r.Drops.From, c.groups.From), To: min(r.Drops.To, c.groups.To)}
		if r.Drops.Empty() {
			return
		}
	} else if state.Shared(table) && !c.groups.Has(state.Hash(r.Key)) {
		return
	}
	c.heap.Add(table, r)
}

// Discard forgets them.
func (c *Changes) Discard() {
	runs, _ := c.heap.Take() // the next Take gives the error too
	runs.Release()
}

// Take moves a task's changes into the capture.
func (c *Capture) Take(changes *Changes) {
	runs, err := changes.heap.Take()
	c.changes, c.err = append(c.changes, runs...), cmp.Or(c.err, err)
}
