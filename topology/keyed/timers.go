package keyed

import (
	"container/heap"

	"github.com/galestream/gale/topology/host"
	"github.com/galestream/gale/topology/wire"
)

// Timers is a table of timers, at most one for each key and time.
type Timers struct {
	cells Cells[struct{}]
	event bool
	fire  func(key host.Tuple, at int64, out host.Output) error
	queue timerQueue
	// horizon is the time of the last timer that was set when the input ended.
	horizon int64
	key     host.Input
	scratch []byte
}

// NewTimers adds a table of timers to a store, which follow its Watermark if event is set, and else its Now.
func NewTimers(s *Store, name string, event bool, fire func(key host.Tuple, at int64, out host.Output) error) (*Timers, error) {
	t := &Timers{event: event, fire: fire, horizon: Never}
	t.cells.watch = func(c *Cell[struct{}], born bool) {
		if !born {
			heap.Remove(&t.queue, int(c.place))
			return
		}
		c.time, _ = wire.ToInt([]byte(c.Sub()))
		heap.Push(&t.queue, c)
	}
	if err := t.cells.open(s, name); err != nil {
		return nil, err
	}
	s.timers = append(s.timers, t)
	return t, nil
}

func (t *Timers) sub(at int64) []byte {
	t.scratch = wire.AppendInt(t.scratch[:0], min(max(at, Never+1), Forever-1))
	return t.scratch
}

// Set sets a timer.
func (t *Timers) Set(key []byte, at int64) {
	if sub := t.sub(at); t.cells.Get(key, sub) == nil {
		t.cells.At(key, sub)
	}
}

// Cancel removes a timer, if there is one.
func (t *Timers) Cancel(key []byte, at int64) { t.cells.Delete(key, t.sub(at)) }

func (t *Timers) due() bool {
	s := t.cells.store
	limit := s.Now
	if t.event {
		if limit = s.Watermark; limit == Forever {
			limit = Never
		}
	}
	return len(t.queue) > 0 && t.queue[0].time <= max(limit, t.horizon)
}

// Fire removes the first timer and calls its function, as one call that the store can undo.
func (t *Timers) Fire(out host.Output) error {
	c := t.queue[0]
	t.cells.Remove(c)
	defer func() { t.key.Serial++ }()
	return t.fire(t.cells.store.Present(&t.key, []byte(c.Key())), c.time, out)
}

// Due returns the table with the earliest timer that is due, or nil.
func (s *Store) Due() (first *Timers) {
	for _, t := range s.timers {
		if t.due() && (first == nil || t.queue[0].time < first.queue[0].time) {
			first = t
		}
	}
	return first
}

// NextTimer returns the time of the first timer in event time, or in processing time. With none it is Forever.
func (s *Store) NextTimer(event bool) int64 {
	next := Forever
	for _, t := range s.timers {
		if t.event == event && len(t.queue) > 0 {
			next = min(next, t.queue[0].time)
		}
	}
	return next
}

// Expedite makes all the timers of one kind due, because their input has ended. Time goes only as far as
// the last of them, so that a timer which sets the next does not fire for ever.
func (s *Store) Expedite(event bool) {
	horizon := Never
	for _, t := range s.timers {
		for i := 0; t.event == event && i < len(t.queue); i++ {
			horizon = max(horizon, t.queue[i].time)
		}
	}
	for _, t := range s.timers {
		if t.event == event {
			t.horizon = horizon
		}
	}
}

// timerQueue is a heap by time, and then by key so that the order is the same in every run.
type timerQueue []*Cell[struct{}]

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	return q[i].time < q[j].time || q[i].time == q[j].time && q[i].id < q[j].id
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].place, q[j].place = int32(i), int32(j)
}

func (q *timerQueue) Push(x any) {
	c := x.(*Cell[struct{}])
	c.place, *q = int32(len(*q)), append(*q, c)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	c := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return c
}
