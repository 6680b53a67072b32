package dataplane

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// advance follows the senders towards the end, and returns when it next needs to be called.
func (b *bolt) advance() time.Time {
	orders := b.run.orders.Load()
	replaying := b.exact != nil && b.exact.replays.follow(orders)
	if b.upstream == frame.Flowing {
		b.setPhase(frame.Flowing)
		return time.Time{}
	}
	now := time.Now()
	if now.Before(b.retryAt) {
		return b.retryAt
	}
	ending := b.upstream > frame.Draining
	// The orders say what kind of ending it is, and whether there are letters to replay first.
	if b.exact != nil && (replaying || b.upstream > frame.Ended(orders.Generation)) {
		ending = false
	}
	done := every(b.bolts, func(t *boltTask) bool { return catchUp(t, &t.flushed, topology.Flusher.Flush) })
	ending = ending && done && b.isSettled(now)
	if ending && (b.clock.input.Over || !orders.Resumes || !b.component.Declared.Stateful) {
		done = every(b.bolts, (*boltTask).finish)
	}
	if !done {
		b.retryAt = now.Add(backoff.Delay(b.failures, 100*time.Millisecond, 5*time.Second))
		b.failures++
		b.setPhase(frame.Draining)
		return b.retryAt
	}
	b.failures = 0
	var until time.Time
	if ending {
		var wait bool
		until, wait = b.holds.awaitUntracked(now)
		ending = !wait
	}
	if !ending {
		b.setPhase(frame.Draining)
		return until
	}
	if b.clock.input.Over {
		b.sendMark(watermark.End, "", state.Never)
	}
	b.setPhase(b.upstream)
	return time.Time{}
}

// finish reports whether the task's Finish has succeeded. A checkpoint may come before that of the other tasks has.
func (t *boltTask) finish() bool {
	done := catchUp(t, &t.finished, topology.Finisher.Finish)
	if done && t.bolt.clock.input.Over && t.ended != t.progress() {
		t.ended = t.progress()
		if left := t.store.Timers(); left > 0 {
			t.log.Info("the input has ended, so timers that keep being set again fire no more", "timers", left)
		}
	}
	return done
}

// every calls try for all, and reports whether each succeeded.
func every(tasks []*boltTask, try func(*boltTask) bool) bool {
	all := true
	for _, t := range tasks {
		all = try(t) && all
	}
	return all
}

// isSettled reports whether no tuple is left, nor any timer if the input is over for good.
func (b *bolt) isSettled(now time.Time) bool {
	if b.exact != nil && b.exact.unsettled() {
		return false
	}
	if !b.clock.input.Over || !b.component.Declared.Stateful {
		return true
	}
	for _, t := range b.bolts {
		t.setWatermark(watermark.End.Time)
		t.expedite(topology.Watermarks)
		t.expedite(topology.ProcessingTime)
		t.fireTimers(now)
	}
	return !b.timersAreDue()
}
