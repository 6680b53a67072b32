package state

import (
	"bytes"
	"container/heap"
)

// timerQueue orders timers by time, and then by key so that the order is the same in every run. Comparing keys reads
// the cells, which are seldom in the processor's cache. So it is done only among the timers that are first.
type timerQueue struct {
	// rest is a heap by time alone.
	rest  []queuedTimer
	front frontTimers
}

type queuedTimer struct {
	time int64
	slot slot
}

func (q *timerQueue) room() int { return cap(q.rest) + cap(q.front.timers) }

// reset empties a queue that will have at most n timers.
func (q *timerQueue) reset(n int) {
	q.rest, q.front.timers = shrunk(q.rest, n), shrunk(q.front.timers, n)
}

func (q *timerQueue) push(timer queuedTimer) {
	i := len(q.rest)
	q.rest = append(q.rest, timer)
	for ; i > 0 && q.rest[(i-1)/2].time > timer.time; i = (i - 1) / 2 {
		q.rest[i] = q.rest[(i-1)/2]
	}
	q.rest[i] = timer
}

// first returns the first timer, whose time is Forever if there is none.
func (q *timerQueue) first() queuedTimer {
	front := &q.front
	for len(q.rest) > 0 && (len(front.timers) == 0 || q.rest[0].time <= front.timers[0].time) {
		front.timers = append(front.timers, q.popRest())
		heap.Fix(front, len(front.timers)-1)
	}
	if len(front.timers) == 0 {
		return queuedTimer{time: Forever}
	}
	return front.timers[0]
}

// pop removes the timer that first has just returned.
func (q *timerQueue) pop() {
	front, last := &q.front, len(q.front.timers)-1
	front.timers[0], front.timers = front.timers[last], front.timers[:last]
	if last > 1 {
		heap.Fix(front, 0)
	}
}

func (q *timerQueue) popRest() queuedTimer {
	timers, last := q.rest, len(q.rest)-1
	top, moved, i := timers[0], timers[last], 0
	for child := 1; child < last; child = 2*i + 1 {
		if child+1 < last && timers[child+1].time < timers[child].time {
			child++
		}
		if moved.time <= timers[child].time {
			break
		}
		timers[i], i = timers[child], child
	}
	timers[i], q.rest = moved, timers[:last]
	return top
}

// frontTimers is a heap by time and key. Items are added and removed with heap.Fix, which boxes nothing.
type frontTimers struct {
	timers []queuedTimer
	cells  *Cells[struct{}]
}

func (h *frontTimers) Len() int      { return len(h.timers) }
func (h *frontTimers) Swap(i, j int) { h.timers[i], h.timers[j] = h.timers[j], h.timers[i] }
func (h *frontTimers) Push(any)      { panic("unused") }
func (h *frontTimers) Pop() any      { panic("unused") }

func (h *frontTimers) Less(i, j int) bool {
	a, b := h.timers[i], h.timers[j]
	if a.time != b.time {
		return a.time < b.time
	}
	return bytes.Compare(h.cells.idOf(h.cells.at(a.slot)), h.cells.idOf(h.cells.at(b.slot))) < 0
}
