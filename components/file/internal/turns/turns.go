// Package turns decides which of a task's files to read next. That is the one furthest behind in event time, so that no
// bolt has to keep the records of one file while it waits for another. Where the order of records may
// matter, it is the first.
//
// A file's time is learned by emitting its first few records. That works for every format, and also where only a bolt
// finds the times.
//
// If a file turns out not to be in order of time, its time says little about the records that are left in it. So the
// files are then read in the order of the queue, and hold event time back until the last begins.
package turns

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/galestream/gale/topology"
)

const (
	// A file whose time is not known first gets a turn of probeRecords. Its other turns have turnRecords.
	probeRecords = 8
	turnRecords  = 512
	// probeWait is the longest that the other files wait for the time of one that has had its first turn.
	probeWait = 250 * time.Millisecond
	// unreadSplit has no records, so no watermark passes it unless it is idle.
	unreadSplit = "the files that are yet to be read"
)

// Queue has the files that a task has yet to read.
type Queue[F any] struct {
	task    topology.Task
	entries entries[F]
	added   int
	// current has the turn, or is nil.
	current *entry[F]
	// byTime says that the entries have their times. reordered says that they have had, at some point since there was only one.
	byTime, reordered bool
	// tested says that the last turn was a full one, which could show disorder. holding says that unreadSplit is not idle.
	tested, holding bool
}

type entry[F any] struct {
	file  F
	split string
	// order is its place among those that were added, and index its place in the heap.
	order, index int
	// time may be out of date, and is checked when the entry comes first.
	time time.Time
	// probedAt is when it had its first turn for want of a time, or zero.
	probedAt time.Time
}

// Turn is some records of one file.
type Turn[F any] struct {
	File    F
	Records int
	// Probe says that the file's next turn may be a long way off.
	Probe bool
}

// New returns an empty queue.
func New[F any](task topology.Task) *Queue[F] { return &Queue[F]{task: task} }

// Add puts a file after those with the same time. split is its name for Task.Reading. One that has had a turn
// before is not waited for if it still has no time.
func (q *Queue[F]) Add(file F, split string, hadTurn bool) {
	e := &entry[F]{file: file, split: split, order: q.added}
	if hadTurn && q.byTime {
		e.probedAt = time.Unix(0, 0)
	}
	heap.Push(&q.entries, e)
	q.added++
}

// Clear takes out all the files.
func (q *Queue[F]) Clear() { q.entries, q.current = nil, nil }

// Len counts the files.
func (q *Queue[F]) Len() int { return len(q.entries) }

// Remove takes out the file of the last turn.
func (q *Queue[F]) Remove() {
	heap.Remove(&q.entries, q.current.index)
	q.current = nil
}

// Next ends a turn, and returns the next. It reports false if there is no file, or while one's time is awaited.
func (q *Queue[F]) Next() (Turn[F], bool) {
	q.chooseOrder()
	q.holdTime(q.reordered && (!q.byTime || !q.tested))
	if len(q.entries) == 0 {
		return Turn[F]{}, false
	}
	if !q.byTime {
		q.current = q.entries[0]
		return q.Again(), true
	}
	if q.current != nil {
		q.refresh(q.current)
	}
	for stale := true; stale; {
		stale = q.refresh(q.entries[0])
	}
	e := q.entries[0]
	turn := Turn[F]{File: e.file, Records: turnRecords}
	if e.time.IsZero() && len(q.entries) > 1 {
		if !e.probedAt.IsZero() && q.task.Now().Sub(e.probedAt) < probeWait {
			return Turn[F]{}, false
		}
		if e.probedAt.IsZero() {
			e.probedAt = q.task.Now()
			heap.Fix(&q.entries, 0)
			turn.Records, turn.Probe = probeRecords, true
		}
	}
	q.current, q.tested = e, !turn.Probe
	return turn, true
}

func (q *Queue[F]) chooseOrder() {
	byTime := q.task.Progress("").AnyOrder
	if q.byTime && !byTime {
		for _, e := range q.entries {
			e.time, e.probedAt = time.Time{}, time.Time{}
		}
		heap.Init(&q.entries)
	}
	q.byTime = byTime
	q.reordered = len(q.entries) > 1 && (q.reordered || byTime)
}

func (q *Queue[F]) holdTime(hold bool) {
	switch {
	case hold && !q.holding:
		q.task.Reading(unreadSplit)
		if q.current != nil {
			q.task.Reading(q.current.split)
		}
	case !hold && q.holding:
		q.task.Idle(unreadSplit)
	}
	q.holding = hold
}

// Again gives the file of the last turn another.
func (q *Queue[F]) Again() Turn[F] { return Turn[F]{File: q.current.file, Records: turnRecords} }

// refresh reports whether the entry's time has changed.
func (q *Queue[F]) refresh(e *entry[F]) bool {
	at := q.task.Progress(e.split).Time
	if at.Equal(e.time) {
		return false
	}
	e.time = at
	heap.Fix(&q.entries, e.index)
	return true
}

// entries implements heap.Interface.
type entries[F any] []*entry[F]

func (h entries[F]) Len() int { return len(h) }

func (h entries[F]) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.time.Equal(b.time) && a.probedAt.IsZero() != b.probedAt.IsZero() {
		return a.probedAt.IsZero()
	}
	return cmp.Or(a.time.Compare(b.time), a.order-b.order) < 0
}

func (h entries[F]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entries[F]) Push(e any) {
	e.(*entry[F]).index = len(*h)
	*h = append(*h, e.(*entry[F]))
}

func (h *entries[F]) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
