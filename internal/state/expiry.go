package state

import "iter"

// expiry finds the cells that have outlived their time to live. A write does not move its cell in the
// queue: one that reaches the front too early goes to the back. So memory is freed at most one time
// to live late, while reads check the exact time.
type expiry[V any] struct {
	queue []deadline[V]
}

type deadline[V any] struct {
	cell *Cell[V]
	time int64
}

func (e *expiry[V]) push(c *Cell[V]) {
	if c.flags&queued == 0 {
		c.flags |= queued
		e.queue = append(e.queue, deadline[V]{c, c.time})
	}
}

// adopt takes a restored cell, which may have been stored with a longer time to live, or with none.
func (e *expiry[V]) adopt(c *Cell[V], latest int64) {
	if c.time == 0 || c.time > latest {
		c.time = latest
	}
	e.push(c)
}

// due yields live cells that have expired.
func (e *expiry[V]) due(now int64) iter.Seq[*Cell[V]] {
	return func(yield func(*Cell[V]) bool) {
		for len(e.queue) > 0 && e.queue[0].time <= now {
			c := e.queue[0].cell
			e.queue[0], e.queue = deadline[V]{}, e.queue[1:]
			c.flags &^= queued
			switch {
			case c.flags&live == 0:
			case c.time > now:
				e.push(c)
			case !yield(c):
				return
			}
		}
	}
}
