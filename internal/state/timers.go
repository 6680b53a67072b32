package state

import (
	"container/heap"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

// endOfTime is the time of a timer that is set for Forever or later.
const endOfTime = Forever - 1

// Timers is a table of timers, at most one for each key and time.
type Timers struct {
	cells Cells[struct{}]
	event bool
	fire  func(key host.Tuple, at int64, out host.Output) error
	queue timerQueue
	// ending is nil until the input has ended.
	ending  *ending
	key     host.Input
	scratch []byte
}

// NewTimers adds a table of timers to a store, which follow its Watermark if event is set, and else its Now.
func NewTimers(s *Store, name string, event bool, fire func(key host.Tuple, at int64, out host.Output) error) (*Timers, error) {
	t := &Timers{event: event, fire: fire}
	t.cells.options.Entries, t.cells.ofTimers = wire.Int, true
	t.cells.watch = func(c *Cell[struct{}], added bool) {
		if !added {
			heap.Remove(&t.queue, int(c.place))
			return
		}
		c.time, _ = wire.ToInt([]byte(c.Sub()))
		c.flags &^= parked | original
		heap.Push(&t.queue, c)
		if s.firing && t.ending != nil && c.time > t.ending.last {
			s.followUps = append(s.followUps, followUp{t, c})
		}
	}
	if err := t.cells.open(s, name); err != nil {
		return nil, err
	}
	s.timers = append(s.timers, t)
	return t, nil
}

func (t *Timers) sub(at int64) []byte {
	t.scratch = wire.AppendInt(t.scratch[:0], min(max(at, Never+1), endOfTime))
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
		limit = s.Watermark
		if limit == Forever {
			limit = Never
		}
	}
	if len(t.queue) == 0 {
		return false
	}
	first := t.queue[0]
	return first.flags&parked == 0 && (first.time <= limit || t.ending != nil && first.time <= t.ending.horizon)
}

// Clock returns the least that the task's clock may show once the first timer fires. That is later than the
// real one if the input has ended.
func (t *Timers) Clock() int64 {
	if at := t.queue[0].time; !t.event && at != endOfTime {
		return at
	}
	return Never
}

// Fire removes the first timer and calls its function, as one call that the store can undo. emitted reports
// whether the call has emitted anything.
func (t *Timers) Fire(out host.Output, emitted func() bool) error {
	s, c := t.cells.store, t.queue[0]
	// At the end of the input, any number fire with no Tidy between them.
	t.cells.sweep()
	t.cells.Remove(c)
	s.firing = true
	defer func() {
		t.key.Serial++
		s.firing, s.followUps = false, nil
	}()
	at := c.time
	if at == endOfTime {
		at = Forever
	}
	err := t.fire(s.Present(&t.key, []byte(t.cells.Spelling(c))), at, out)
	if err == nil && len(s.followUps) > 0 {
		t.judgeFollowUps(c, emitted())
	}
	return err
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
		if t.event == event && len(t.queue) > 0 && t.queue[0].flags&parked == 0 {
			next = min(next, t.queue[0].time)
		}
	}
	return next
}

// Timers is the number of timers that are set.
func (s *Store) Timers() (n int) {
	for _, t := range s.timers {
		n += len(t.queue)
	}
	return n
}

// timerQueue is a heap by time, and then by key so that the order is the same in every run. Parked timers come last.
type timerQueue []*Cell[struct{}]

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	if a, b := q[i].flags&parked, q[j].flags&parked; a != b {
		return a < b
	}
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
