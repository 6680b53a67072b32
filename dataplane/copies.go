package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/topology"
)

// maxUndone bounds the bytes of the records that wait to be emitted again. One rollback leaves fewer.
const maxUndone = 4 * maxUnacked

var rolledBack = ack.Failure{Error: "the topology went back to a checkpoint" + notEmittedAgain}

// copies keeps the records of a Failer with no positions until a checkpoint covers them. Those that a rollback
// undoes, and that the spout's new tasks do not emit again, become dead letters. It outlives the executor.
type copies struct {
	// uncovered is oldest first.
	uncovered []spoutCopy
	// undone is what rollbacks have failed, and missing counts those of them that have not been emitted again.
	undone   []control.Letter
	missing  map[copyKey]int
	deadline time.Time
}

type spoutCopy struct {
	control.Letter
	// after is the last barrier before it.
	after uint64
}

// copyKey has no id, since those of one task mean nothing to the next.
type copyKey struct{ stream, values string }

func keyOf(l control.Letter) copyKey { return copyKey{l.Stream, string(l.Values)} }

// takeCopies returns the copies of a new spout executor, with what the last one left. It returns nil if the spout has
// other executors: a queue may give a record to any of them, so none can tell that it is missing.
func (s *spout) takeCopies() *copies {
	w := s.run.worker
	if len(s.component.executors) > 1 {
		return nil
	}
	if w.copies[s.Component] == nil {
		w.copies[s.Component] = &copies{missing: map[copyKey]int{}}
	}
	c := w.copies[s.Component]
	c.forget(s.captured.Load())
	c.undone = slices.DeleteFunc(c.undone, func(l control.Letter) bool { return !c.find(l) })
	for _, lost := range c.uncovered {
		c.undone = append(c.undone, lost.Letter)
	}
	for _, l := range c.undone {
		c.missing[keyOf(l)]++
	}
	c.uncovered, c.deadline = nil, time.Time{}
	return c
}

// needsCopies reports whether nothing but the task's own word brings a record back after a rollback.
func (t *spoutTask) needsCopies() bool {
	_, rewinds := t.code.(topology.Resumer)
	return t.spout.copies != nil && t.failer != nil && t.dropper == nil && !rewinds
}

// add notes an emit.
func (c *copies) add(s *spout, route host.Route, values []byte) {
	l := s.letters.letterOf(&ack.Record{Stream: route.Stream, Direct: route.Task, Values: slices.Clone(values), Last: &rolledBack, Attempts: 1})
	c.uncovered = append(c.uncovered, spoutCopy{l, s.captured.Load()})
	if len(c.missing) > 0 {
		c.find(l)
	}
}

// find reports whether a record was missing, which it is no more.
func (c *copies) find(l control.Letter) bool {
	key := keyOf(l)
	n := c.missing[key]
	if n > 1 {
		c.missing[key]--
	} else {
		delete(c.missing, key)
	}
	return n > 0
}

// forget drops what a committed checkpoint covers.
func (c *copies) forget(committed uint64) {
	n := 0
	for n < len(c.uncovered) && c.uncovered[n].after < committed {
		n++
	}
	clear(c.uncovered[:n])
	c.uncovered = c.uncovered[n:]
}

// follow gives the next checkpoint the missing records, once the spout has had its chance to emit them.
func (c *copies) follow(s *spout, orders *control.Orders) {
	c.forget(s.run.checkpoints.committed.Load())
	if len(c.undone) == 0 {
		return
	}
	if c.deadline.IsZero() {
		c.deadline = s.now.Add(c.patience(s))
	}
	if !s.active {
		c.deadline = s.now.Add(2 * s.run.timeout)
	}
	if s.now.Before(c.deadline) && orders.Mode != control.Drain && !s.exhausted() {
		return
	}
	for _, l := range c.undone {
		if c.find(l) {
			s.receipts.addLetter(l)
			c.uncovered = append(c.uncovered, spoutCopy{l, s.captured.Load()})
		}
	}
	c.undone, s.waited = nil, true
}

// patience is none once one rollback after another has left too much.
func (c *copies) patience(s *spout) time.Duration {
	size := 0
	for _, l := range c.undone {
		size += l.Size()
	}
	if size > maxUndone {
		return 0
	}
	return 2 * s.run.timeout
}
