package exec

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// Millions of timers may be due at once. They fire in turns, between which the executor takes part in checkpoints and
// answers reads. Until the last has fired, the tasks get no tuple and no tick, and no watermark is passed on. The tasks'
// clocks stand still meanwhile, or timers that keep coming due would shut the tuples out for ever.

// firingTurn is how long an executor fires timers before it sees to its other work.
const firingTurn = 10 * time.Millisecond

// Firing reports whether timers have to fire before the next tuple. The guarantee must then execute none.
func (b *Bolt) Firing() bool { return b.firing }

// makeTimersDue makes all the timers of one clock due, unless that has been done since the last tuple.
func (t *BoltTask) makeTimersDue(clock topology.Clock) {
	if t.madeDue[clock] != t.progress() {
		t.madeDue[clock] = t.progress()
		t.State.Expedite(bool(clock))
	}
}

func (b *Bolt) timersAreDue() bool {
	return slices.ContainsFunc(b.Tasks, func(t *BoltTask) bool { return t.State.Due() != nil })
}

// fireTimers returns when it is next due.
func (b *Bolt) fireTimers(now time.Time) (wakeAt time.Time) {
	if !b.Component.Declared.Stateful || b.Phase() > frame.Draining {
		b.firing = false
		return system.Never
	}
	for _, t := range b.Tasks {
		if t.State.Watermark == state.Forever {
			t.makeTimersDue(topology.Watermarks)
		}
	}
	b.fireForATurn(now)
	switch {
	case b.firing && b.Out.Overdrawn():
		return system.Never
	case b.firing:
		return now
	}
	for _, t := range b.Tasks {
		if t.timers.Failing() {
			wakeAt = system.Earliest(wakeAt, t.timers.At)
		} else if next := t.State.NextTimer(false); next < now.Add(time.Hour).UnixMilli() {
			wakeAt = system.Earliest(wakeAt, time.UnixMilli(next))
		}
	}
	return wakeAt
}

// fireForATurn leaves the executor firing if some timers have to wait for the next.
func (b *Bolt) fireForATurn(now time.Time) {
	start := time.Now()
	b.firing = slices.ContainsFunc(b.Tasks, func(t *BoltTask) bool { return !t.fireTimers(start, now) })
}

// fireTimers reports whether it has got through those that are due, or as far as one that fails.
func (t *BoltTask) fireTimers(start, now time.Time) (done bool) {
	if now.Before(t.timers.At) {
		return true
	}
	b := t.bolt
	for t.State.Due() != nil {
		// Firing on an overdraft would make the receiver's queue longer from one checkpoint to the next.
		if time.Since(start) >= firingTurn || b.Out.Overdrawn() || b.Ctx.Err() != nil {
			return false
		}
		t.woken = true
		b.Probe.Calling(t.ID())
		if err := t.FireTimer(); err != nil {
			t.timerFailed(err, now)
			return true
		}
		t.timers.Reset()
		t.timerAttempts = 0
	}
	t.timers.Reset()
	return true
}

func (t *BoltTask) timerFailed(err error, now time.Time) {
	t.timers.Failed(now, 2*time.Second)
	if topology.IsTransient(err) {
		return
	}
	t.timerAttempts++
	if t.timerAttempts == t.Spec().Config.MaxAttempts {
		t.Report(topology.Fatal(fmt.Errorf("a timer failed %s: %w", deadletter.Times(t.timerAttempts), err)))
	}
}
