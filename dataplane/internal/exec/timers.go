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

// expedite makes all the timers of one clock due, unless that has been done since the last tuple.
func (t *BoltTask) expedite(clock topology.Clock) {
	if t.expedited[clock] != t.progress() {
		t.expedited[clock] = t.progress()
		t.State.Expedite(bool(clock))
	}
}

func (b *Bolt) timersAreDue() bool {
	return slices.ContainsFunc(b.Tasks, func(t *BoltTask) bool { return t.State.Due() != nil })
}

// fireTimers returns when it is next due.
func (b *Bolt) fireTimers(now time.Time) (wakeAt time.Time) {
	if !b.Component.Declared.Stateful || b.Phase() > frame.Draining {
		return system.Never
	}
	for _, t := range b.Tasks {
		if t.State.Watermark == state.Forever {
			t.expedite(topology.Watermarks)
		}
		t.fireTimers(now)
		if t.timers.Failing() {
			wakeAt = system.Earliest(wakeAt, t.timers.At)
		} else if next := t.State.NextTimer(false); next < now.Add(time.Hour).UnixMilli() {
			wakeAt = system.Earliest(wakeAt, time.UnixMilli(next))
		}
	}
	return wakeAt
}

func (t *BoltTask) fireTimers(now time.Time) {
	if now.Before(t.timers.At) {
		return
	}
	for t.State.Due() != nil && t.bolt.Ctx.Err() == nil {
		t.woken = true
		t.bolt.Probe.Calling(t.ID())
		if err := t.FireTimer(); err != nil {
			t.timerFailed(err, now)
			return
		}
		t.timers.Reset()
		t.timerAttempts = 0
	}
	t.timers.Reset()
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
