package exec

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// A spout that has run out sends the phase Draining, on which the bolts flush, and Ended once all its records are
// safe. A bolt passes each on once all its senders have.

// advance follows the senders towards the end, and returns when it next needs to be called.
func (b *Bolt) advance(now time.Time) time.Time {
	if b.Upstream == frame.Flowing {
		b.setPhase(frame.Flowing)
		return system.Never
	}
	if b.firing {
		return system.Never
	}
	if now.Before(b.ending.At) {
		return b.ending.At
	}
	orders := b.Epoch.Orders()
	succeeded := b.everyTask((*BoltTask).flush)
	ending := succeeded && b.Upstream > frame.Draining && b.guarantee.MayFinish(orders) && b.fireLastTimers(now)
	// A stateful bolt that will carry on from its checkpoint has not seen its last tuple.
	if ending && (b.clock.Mark.Over || !orders.Resumes || !b.Component.Declared.Stateful) {
		succeeded = b.everyTask((*BoltTask).finish)
	}
	if !succeeded {
		b.setPhase(frame.Draining)
		return b.ending.Failed(now, 5*time.Second)
	}
	b.ending.Reset()
	again := system.Never
	if ending {
		ending, again = b.guarantee.MayEnd(now)
	}
	if !ending {
		b.setPhase(frame.Draining)
		return again
	}
	if b.clock.Mark.Over {
		b.sendEnd(now)
	}
	b.setPhase(b.Upstream)
	return system.Never
}

// everyTask calls try for all, and reports whether each succeeded.
func (b *Bolt) everyTask(try func(*BoltTask) bool) bool {
	all := true
	for _, t := range b.Tasks {
		all = try(t) && all
	}
	return all
}

// catchUp calls a method that the task may have, unless it has succeeded since the last tuple. It reports whether it now has.
func (t *BoltTask) catchUp(at *uint64, method func() (called bool, err error)) bool {
	if *at == t.progress() {
		return true
	}
	if t.bolt.Ctx.Err() != nil {
		return false
	}
	t.bolt.Probe.Calling(t.ID())
	called, err := method()
	if called && err == nil {
		*at = t.progress()
	}
	return err == nil
}

func (t *BoltTask) flush() bool { return t.catchUp(&t.flushed, t.Flush) }

// FlushAll calls the task's Flush unless it has had no tuple, tick or timer since the last, and reports false if that fails.
func (t *BoltTask) FlushAll() bool {
	if t.woken {
		t.flushed = 0
		t.woken = false
	}
	return t.flush()
}

// finish reports whether the task's Finish has succeeded. A checkpoint may come before that of the other tasks has.
func (t *BoltTask) finish() bool {
	done := t.catchUp(&t.finished, t.Finish)
	if done && t.bolt.clock.Mark.Over && !t.Ended() {
		t.ended = t.progress()
		if left := t.State.Timers(); left > 0 {
			t.Log().Info("the input has ended, so timers that keep being set again fire no more", "timers", left)
		}
	}
	return done
}

// fireLastTimers makes them all due if the input is over for good, fires for a turn, and reports whether none is left.
func (b *Bolt) fireLastTimers(now time.Time) bool {
	if !b.clock.Mark.Over || !b.Component.Declared.Stateful {
		return true
	}
	for _, t := range b.Tasks {
		t.SetWatermark(state.Forever)
		t.makeTimersDue(topology.Watermarks)
		t.makeTimersDue(topology.ProcessingTime)
	}
	b.fireForATurn(now)
	return !b.timersAreDue()
}

// Over reports whether the tasks will emit no more under some orders, and have no call to Ack or Fail waiting.
func (s *Spout) Over(orders *control.Orders) bool {
	stopped := orders.Mode == control.Drain || s.Exhausted()
	return stopped && len(s.callbacks) == 0 && !s.Broken && !slices.ContainsFunc(s.Tasks, (*SpoutTask).HasUnsent)
}

func (s *Spout) phaseUnder(orders *control.Orders) frame.Phase {
	if s.Active && !s.Exhausted() {
		return frame.Flowing
	}
	switch pending := s.guarantee.Pending(orders); {
	case pending == Nothing && s.Over(orders):
		return frame.Ended(orders.Generation)
	case pending == Letters && s.Active:
		return frame.Flowing
	}
	return frame.Draining
}
