package aligned

import (
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/internal/control"
)

// maxUndone bounds the bytes of the records that wait to be emitted again. One rollback leaves fewer.
const maxUndone = 4 * maxUnacked

var rolledBack = ack.Failure{Error: "the topology went back to a checkpoint" + deadletter.NotEmittedAgain}

// Copies has those of each spout, by its id. It passes from one epoch of a worker to the next.
type Copies map[string]*copies

// copies keeps the records of a Failer with no positions until a checkpoint covers them. Those that a rollback
// undoes, and that the spout's new tasks do not emit again, become dead letters.
type copies struct {
	// uncovered is oldest first.
	uncovered []recordCopy
	// undone is what rollbacks have failed, and missing counts those of them that have not been emitted again.
	undone   []control.Letter
	missing  map[copyKey]int
	deadline time.Time
}

type recordCopy struct {
	control.Letter
	// after is the last barrier before it.
	after uint64
}

// copyKey has no id, since those of one task mean nothing to the next.
type copyKey struct{ stream, values string }

func keyOf(l control.Letter) copyKey { return copyKey{l.Stream, string(l.Values)} }

// take returns the copies of a spout executor that starts from a checkpoint, with what the last one left. It returns
// nil if the spout has other executors: a queue may give a record to any of them, so none can tell that it is missing.
func (all Copies) take(spout *plan.Component, from uint64) *copies {
	if len(spout.Executors) > 1 {
		return nil
	}
	if all[spout.ID] == nil {
		all[spout.ID] = &copies{missing: map[copyKey]int{}}
	}
	c := all[spout.ID]
	c.forget(from)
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

// letterOf returns the dead letter that a record is if a rollback loses it.
func (s *spout) letterOf(r *exec.Record) control.Letter {
	lost := &ack.Record{Stream: r.To.Stream, Direct: r.To.Task, Values: slices.Clone(r.Values), Last: &rolledBack, Attempts: 1}
	return deadletter.OfRecord(s.Epoch.Plan, s.Component, lost, s.Now)
}

// add notes a record that is emitted after some barrier.
func (c *copies) add(l control.Letter, after uint64) {
	c.uncovered = append(c.uncovered, recordCopy{l, after})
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

// followCopies gives the next checkpoint the missing records, once the spout has had its chance to emit them.
func (s *spout) followCopies(orders *control.Orders) {
	c := s.copies
	c.forget(s.checkpoints.Committed())
	if len(c.undone) == 0 {
		return
	}
	if !s.Active || c.deadline.IsZero() && !c.tooLarge() {
		c.deadline = s.Now.Add(2 * s.Epoch.Timeout)
	}
	if s.Now.Before(c.deadline) && orders.Mode != control.Drain && !s.Exhausted() {
		return
	}
	for _, l := range c.undone {
		if c.find(l) {
			s.addLetter(l)
			c.uncovered = append(c.uncovered, recordCopy{l, s.passed.Load()})
		}
	}
	c.undone = nil
	s.Again = true
}

// tooLarge reports whether one rollback after another has left too much to wait with.
func (c *copies) tooLarge() bool {
	size := 0
	for _, l := range c.undone {
		size += l.Size()
	}
	return size > maxUndone
}
