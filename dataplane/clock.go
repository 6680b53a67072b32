package dataplane

import (
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// restAfter is how long an emit keeps a split awake whose sender says that it is idle. The emit may come from a
// held or retried tuple, and then no marker follows it.
const restAfter = 5 * markGap

// The keys of clock.splits that are not tasks: that of the tuples which a checkpoint had stored, and none at all.
const (
	restoredSplit = 0
	noSplit       = -1
)

// clock is event time in a bolt executor.
type clock struct {
	// input is what the senders say together, and behind the one that is furthest behind.
	input  watermark.Mark
	behind *sender
	sent   watermark.Mark
	// reached is the time that would have been sent, but for unsettled tuples.
	reached int64
	// stale says that there is news to act on, at next. heldBack says that unsettled tuples are in its way.
	stale    bool
	next     time.Time
	heldBack atomic.Bool
	// splits has one for each task upstream, if the bolt makes its own watermarks. It is under the outbox's lock.
	splits map[int]*watermark.Split
}

func (c *clock) init(b *bolt) {
	c.input, c.sent, c.reached = watermark.Start, watermark.Start, state.Never
	if settings := b.component.EventTime; settings != nil {
		c.splits = map[int]*watermark.Split{}
		restored := b.run.timeAfter(b.component)
		for _, s := range b.senders {
			for place := range s.executor.Tasks {
				c.splits[s.executor.FirstTask+place] = watermark.NewSplit(time.Duration(settings.Lag).Milliseconds(), restored)
			}
		}
		c.splits[restoredSplit] = watermark.NewSplit(time.Duration(settings.Lag).Milliseconds(), state.Never)
		b.restoreTimes(time.Now())
	}
}

// hear follows a marker. Inputs with no event time have no say in it, unless none has any.
func (b *bolt) hear(from *sender) {
	c, over := &b.clock, true
	c.input, c.behind = watermark.Least(func(yield func(*sender, watermark.Mark) bool) {
		for _, s := range b.senders {
			over = over && s.mark.Over
			if s.component.timed || !b.component.readsTime {
				yield(s, s.mark)
			}
		}
	})
	c.input.Over, c.stale = over, true
	if c.splits == nil {
		return
	}
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	for id := from.executor.FirstTask; id < from.executor.FirstTask+from.executor.Tasks; id++ {
		if from.mark.Idle || from.mark.Over {
			c.splits[id].Rest(time.Now().UnixMilli())
		} else {
			c.splits[id].Wake()
		}
	}
}

// observe takes the time of an emit as that of the task which sent the tuple that it came from.
func (t *boltTask) observe(s *stream, call *host.Call, extra *host.Extra, values []byte) {
	from := noSplit
	if extra != nil && len(extra.Anchors) > 0 {
		if g, ok := extra.Anchors[0].(*grip); ok {
			from = g.split
		}
	} else if !call.Shared && !t.invoking {
		from = call.Task
		if t.retrying != nil {
			from = t.retrying.ID.(input).split
		}
	}
	b := t.bolt
	if at, ok := s.timeOf(values); ok && b.clock.splits[from] != nil {
		b.out.mu.Lock()
		defer b.out.mu.Unlock()
		b.clock.splits[from].Observe(at, b.nowMillis.Load())
	}
}

// keepTime moves the tasks' watermarks on, fires their timers, and then tells the bolts downstream. It returns when it is next due.
func (b *bolt) keepTime(now time.Time) (wakeAt time.Time) {
	c := &b.clock
	c.stale = c.stale || c.splits != nil || c.heldBack.Load()
	if !c.stale {
		return b.fireTimers(now)
	}
	if now.Before(c.next) && (c.input.Time != state.Forever || c.heldBack.Load()) {
		return earliest(c.next, b.fireTimers(now))
	}
	c.stale, c.next = false, now.Add(markGap)
	seen, sent := state.Forever, state.Forever
	mark, behind, ahead := c.input, "", state.Never
	if c.splits != nil {
		mark, behind, ahead = b.ownMark(now)
	}
	c.reached = mark.Time
	if b.exact != nil && b.run.timed {
		// The flag is up during the search, so that a tuple which is settled meanwhile rings the bell.
		c.heldBack.Store(true)
		seen, sent = b.exact.holdBack()
		c.heldBack.Store(seen != state.Forever || sent != state.Forever)
	}
	for _, t := range b.bolts {
		t.setWatermark(min(max(c.input.Time, t.watermark), seen))
	}
	wakeAt = b.fireTimers(now)
	if b.timersAreDue() {
		c.stale = true
		return wakeAt
	}
	if b.component.Declared.Stateful && b.component.readsTime {
		b.showTime(min(c.input.Time, seen))
	}
	if sent != state.Forever {
		mark.Time, mark.Idle = min(mark.Time, sent), false
	}
	// What Finish emits must not be late, so the end is passed on with the phase.
	if !c.input.Over {
		mark.Time = max(mark.Time, c.sent.Time)
		c.sent = mark
		b.sendMark(mark, behind, ahead)
	}
	if c.splits != nil && !c.input.Over {
		return earliest(wakeAt, now.Add(restAfter))
	}
	return wakeAt
}

// ownMark also returns the name of the split that is furthest behind, and the time of the one furthest ahead.
func (b *bolt) ownMark(now time.Time) (watermark.Mark, string, int64) {
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	for _, s := range b.senders {
		for id := s.executor.FirstTask; (s.mark.Idle || s.mark.Over) && id < s.executor.FirstTask+s.executor.Tasks; id++ {
			if split := b.clock.splits[id]; now.Sub(time.UnixMilli(split.Observed())) >= restAfter {
				split.Rest(now.UnixMilli())
			}
		}
	}
	if split := b.clock.splits[restoredSplit]; now.Sub(time.UnixMilli(split.Observed())) >= restAfter {
		split.Rest(now.UnixMilli())
	}
	marks := func(yield func(int, watermark.Mark) bool) {
		for id, split := range maps.All(b.clock.splits) {
			if id != restoredSplit {
				yield(id, split.Mark(b.component.EventTime.FollowClock, now.UnixMilli()))
			}
		}
		if mark := b.clock.splits[restoredSplit].Mark(false, 0); mark.Time != state.Never {
			yield(restoredSplit, mark)
		}
	}
	mark, behind := watermark.Least(marks)
	if behind == restoredSplit {
		return mark, "the tuples from the last checkpoint", watermark.Furthest(marks)
	}
	return mark, fmt.Sprintf("task %d of %s", behind, b.run.componentOf[b.run.executorOf(behind)].ID), watermark.Furthest(marks)
}

func (b *bolt) showTime(time int64) {
	shown := &metrics.EventTime{Watermark: time, Idle: b.clock.input.Idle}
	if s := b.clock.behind; s != nil {
		shown.Behind = s.component.ID
	}
	b.out.mu.Lock()
	defer b.out.mu.Unlock()
	b.eventTime = shown
}

func (t *boltTask) setWatermark(time int64) {
	t.store.Watermark = max(t.store.Watermark, time)
	if t.store.Watermark != state.Forever {
		t.watermark = max(t.watermark, t.store.Watermark)
	}
}

// Watermark implements topology.Task.
func (t *task) Watermark() time.Time {
	if t.store == nil {
		return time.UnixMilli(state.Never)
	}
	return time.UnixMilli(t.store.Watermark)
}

// Now implements topology.Task. It is never before the time of a timer that has fired.
func (t *boltTask) Now() time.Time {
	now := t.task.Now()
	if jumped := t.jumped.Load(); jumped > now.UnixMilli() {
		return time.UnixMilli(jumped)
	}
	return now
}

// expedite makes the timers of one clock due, unless they have been since the last tuple.
func (t *boltTask) expedite(clock topology.Clock) {
	at := &t.expedited[0]
	if clock == topology.Watermarks {
		at = &t.expedited[1]
	}
	if *at != t.progress() {
		*at = t.progress()
		t.store.Expedite(bool(clock))
	}
}

func (b *bolt) timersAreDue() bool {
	for _, t := range b.bolts {
		if t.store.Due() != nil {
			return true
		}
	}
	return false
}

// fireTimers returns when it is next due.
func (b *bolt) fireTimers(now time.Time) (wakeAt time.Time) {
	if !b.component.Declared.Stateful || frame.Phase(b.phase.Load()) > frame.Draining {
		return wakeAt
	}
	for _, t := range b.bolts {
		if t.store.Watermark == state.Forever {
			t.expedite(topology.Watermarks)
		}
		t.fireTimers(now)
		if t.timerFailures > 0 {
			wakeAt = earliest(wakeAt, t.timerRetryAt)
		} else if next := t.store.NextTimer(false); next < now.Add(time.Hour).UnixMilli() {
			wakeAt = earliest(wakeAt, time.UnixMilli(next))
		}
	}
	return wakeAt
}

func (t *boltTask) fireTimers(now time.Time) {
	if now.Before(t.timerRetryAt) {
		return
	}
	for timers := t.store.Due(); timers != nil && t.Context().Err() == nil; timers = t.store.Due() {
		t.stirred = true
		t.jumped.Store(max(t.jumped.Load(), timers.Clock()))
		err := t.invoke(func(out topology.Output) error {
			return timers.Fire(host.Output(out), func() bool { return t.emitted })
		})
		if err == nil {
			t.timerFailures, t.timerAttempts = 0, 0
			continue
		}
		t.timerRetryAt = now.Add(backoff.Delay(t.timerFailures, 100*time.Millisecond, 2*time.Second))
		t.timerFailures++
		if !topology.IsTransient(err) {
			t.timerAttempts++
		}
		if t.timerAttempts == t.Spec().Config.MaxAttempts {
			t.Report(topology.Fatal(fmt.Errorf("a timer failed %s: %w", times(t.timerAttempts), err)))
		}
		return
	}
	t.timerFailures = 0
}
