package aligned

import (
	"slices"
	"sync/atomic"
	"time"
)

// A local run with no state folder loses its checkpoints when it ends, so a commit does not make records safe. Its
// spouts get their acks only once no tuple is left in a checkpoint and the sinks have published. They cannot wait
// for managed state too, which may never be empty, so Task.Durable tells of that.

const (
	// A spout whose acks are held up looks at the sinks every recheckEvery. While unsettled tuples are the cause
	// and it can do nothing else, it asks for a checkpoint every requestEvery.
	recheckEvery = 10 * time.Millisecond
	requestEvery = 250 * time.Millisecond
)

// leftovers has the last checkpoints in which a bolt executor left tuples, and state whose input had not ended.
type leftovers struct{ tuples, state atomic.Uint64 }

// noteLeftovers follows a capture.
func (b *bolt) noteLeftovers(id uint64) {
	for _, t := range b.tasks {
		if t.unsettled.Len() > 0 {
			b.leftovers.tuples.Store(id)
		}
		if records, _ := t.State.Size(); records > 0 && !t.Ended() {
			b.leftovers.state.Store(id)
		}
	}
}

// volatile is what a spout executor knows of the checkpoints of such a run.
type volatile struct {
	// released is the last whose records may be acked.
	released uint64
	// settled is a committed one with no tuple in it, which is released once it is published. empty says that it has no state either.
	settled uint64
	empty   bool
	// requestedAt is when a checkpoint was last asked for, and recheckAt when to look again.
	requestedAt, recheckAt time.Time
	durable                atomic.Bool
}

// released returns the last checkpoint whose records may be acked.
func (s *spout) released() uint64 {
	v, committed := &s.volatile, s.checkpoints.Committed()
	if !s.Epoch.Orders().Volatile {
		return committed
	}
	for v.released < committed {
		if v.settled == v.released {
			tuples, state := s.lastLeftovers()
			if tuples >= committed {
				s.requestAgain()
				break
			}
			v.settled, v.empty = committed, state < committed
		}
		if slices.ContainsFunc(s.bolts, func(b *bolt) bool { return b.firstUnpublished() <= v.settled }) {
			v.recheckAt = s.Now.Add(recheckEvery)
			break
		}
		v.released = v.settled
		// Durable must turn false before the spout hears of these records.
		v.durable.Store(v.empty)
	}
	return v.released
}

// requestAgain keeps a spout that waits for its acks from waiting a whole interval after the last tuple is settled.
func (s *spout) requestAgain() {
	v := &s.volatile
	if s.ids == 0 || !s.full && s.Active && !s.Exhausted() {
		return
	}
	if s.Now.Sub(v.requestedAt) >= requestEvery {
		v.requestedAt = s.Now
		s.checkpoints.Request()
	}
	v.recheckAt = v.requestedAt.Add(requestEvery)
}

// lastLeftovers sums up those of the worker's bolts.
func (g *Guarantee) lastLeftovers() (tuples, state uint64) {
	for _, b := range g.bolts {
		tuples = max(tuples, b.leftovers.tuples.Load())
		state = max(state, b.leftovers.state.Load())
	}
	return tuples, state
}

func (s *spout) Durable() bool { return !s.Epoch.Orders().Volatile || s.volatile.durable.Load() }
