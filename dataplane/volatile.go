package dataplane

import (
	"sync/atomic"
	"time"
)

// A local run with no state folder loses its checkpoints when it ends, so a commit does not make records safe. Its
// spouts get their acks only once no tuple is left in a checkpoint and the sinks have published. They cannot wait
// for managed state too, which may never be empty, so Task.Durable tells of that.

const (
	// A spout whose acks are held up looks at the sinks every recheckEvery. While unsettled tuples are the cause
	// and it can do nothing else, it asks for a checkpoint every retakeEvery.
	recheckEvery = 10 * time.Millisecond
	retakeEvery  = 250 * time.Millisecond
)

// residue has the last checkpoints in which a bolt executor left tuples, and state whose input had not ended.
type residue struct{ tuples, state atomic.Uint64 }

// noteResidue follows a capture.
func (x *exact) noteResidue(id uint64) {
	if !x.bolt.run.orders.Load().Volatile {
		return
	}
	for _, t := range x.bolt.bolts {
		if t.unsettled.Len() > 0 {
			x.residue.tuples.Store(id)
		}
		if records, _ := t.store.Size(); records > 0 && t.ended != t.progress() {
			x.residue.state.Store(id)
		}
	}
}

// volatile is what a spout executor knows of the checkpoints of such a run.
type volatile struct {
	// released is the last whose records need nothing more of it but its state.
	released uint64
	// clear is a committed one with no tuple in it, which is released once it is published. empty says that it has no state either.
	clear uint64
	empty bool
	// retaken is when a checkpoint was last asked for.
	retaken time.Time
	durable atomic.Bool
}

// released returns the last checkpoint whose records may be acked.
func (r *receipts) released() uint64 {
	s, v := r.spout, &r.volatile
	committed := r.checkpoints.committed.Load()
	if !s.run.orders.Load().Volatile {
		return committed
	}
	for v.released < committed {
		if v.clear == v.released {
			tuples, state := s.run.lastResidue()
			if tuples >= committed {
				r.retake()
				break
			}
			v.clear, v.empty = committed, state < committed
		}
		if !s.run.hasPublished(v.clear) {
			s.wakeBy(time.Now().Add(recheckEvery))
			break
		}
		v.released = v.clear
		// Durable must turn false before the spout hears of these records.
		v.durable.Store(v.empty)
	}
	return v.released
}

// retake keeps a spout that waits for its acks from waiting a whole interval after the last tuple is settled.
func (r *receipts) retake() {
	s, v := r.spout, &r.volatile
	if r.ids == 0 || !r.full && s.active && !s.exhausted() {
		return
	}
	if now := time.Now(); now.Sub(v.retaken) >= retakeEvery {
		v.retaken = now
		r.checkpoints.hurry()
	}
	s.wakeBy(v.retaken.Add(retakeEvery))
}

// wakeBy ends the executor's next wait no later than a time.
func (e *executor) wakeBy(at time.Time) {
	if e.wakeAt.IsZero() || at.Before(e.wakeAt) {
		e.wakeAt = at
		e.timer.Reset(time.Until(at))
	}
}

// lastResidue sums up the residues of the worker's bolts.
func (r *run) lastResidue() (tuples, state uint64) {
	for e := range r.each {
		if b, ok := e.role.(*bolt); ok {
			tuples = max(tuples, b.exact.residue.tuples.Load())
			state = max(state, b.exact.residue.state.Load())
		}
	}
	return tuples, state
}

// hasPublished reports whether the worker's sinks have published their batches up to a checkpoint.
func (r *run) hasPublished(id uint64) bool {
	for e := range r.each {
		if b, ok := e.role.(*bolt); ok && b.exact.unpublished() <= id {
			return false
		}
	}
	return true
}

// Durable implements topology.Task.
func (t *task) Durable() bool {
	r := t.executor.run
	s, isSpout := t.executor.role.(*spout)
	return !isSpout || s.receipts == nil || !r.orders.Load().Volatile || s.receipts.volatile.durable.Load()
}
