package exec

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
)

// clock is event time in a bolt executor.
type clock struct {
	*eventtime.Inputs
	// sent is the last watermark that it sent. reached has the marks that it would have sent but for unsettled tuples.
	sent    int64
	reached *watermark.Marks
	// stale says that there is a change to act on, at next. heldBack says that unsettled tuples are in its way.
	stale    bool
	next     time.Time
	heldBack atomic.Bool
	// nextFlush is when the tasks may next be flushed for the sake of the watermarks.
	nextFlush time.Time
	// step is nil unless one waits for the timers that it has made due.
	step *step
}

// step is a move of the watermarks: what the status is to show of the input, and the marks that are to be sent.
type step struct {
	input    metrics.EventTime
	output   watermark.Marks
	progress watermark.Progress
}

// Watermarks returns that of the bolt's input, and the marks of its output if nothing held those back.
func (b *Bolt) Watermarks() (input int64, output *watermark.Marks) {
	return b.clock.Mark.Time, b.clock.reached
}

// HeldBack reports whether unsettled tuples hold the watermark back. If so, settling one must ring the executor's
// bell. Any goroutine may call it.
func (b *Bolt) HeldBack() bool { return b.clock.heldBack.Load() }

// CatchUp moves on a task's watermark that the guarantee had put back. The timers that this makes due fire before the
// next tuple, and the executor works its own watermarks out again.
func (b *Bolt) CatchUp(t *BoltTask, watermark int64) {
	before := t.State.Watermark
	t.SetWatermark(watermark)
	b.clock.stale = true
	b.firing = b.firing || t.State.Watermark > before && t.State.Due() != nil
}

// SaveTimes returns what a checkpoint keeps of the bolt's event time.
func (b *Bolt) SaveTimes() []manifest.SourceTimes { return b.clock.Save() }

// advanceTime moves the tasks' watermarks on, fires their timers, and then tells the bolts downstream. It returns when it is next due.
func (b *Bolt) advanceTime(now time.Time) (wakeAt time.Time) {
	// When an earlier turn's firing ends, the clocks have some catching up to do.
	wakeAt = now
	if !b.firing {
		wakeAt = b.moveWatermarks(now)
	}
	timersAt := b.fireTimers(now)
	if b.firing {
		return timersAt
	}
	b.passOnWatermarks(now)
	return system.Earliest(wakeAt, timersAt)
}

// moveWatermarks moves those of the tasks, and works out the step that the executor's own are to take. It returns when it is next due.
func (b *Bolt) moveWatermarks(now time.Time) time.Time {
	c := &b.clock
	c.stale = c.stale || c.Beats() || b.HeldBack()
	if !c.stale {
		return system.Never
	}
	if now.Before(c.next) && (c.Mark.Time != state.Forever || b.HeldBack()) {
		return c.next
	}
	c.stale = false
	c.next = now.Add(eventtime.Gap)
	reached, progress := c.Output(now)
	c.reached = reached
	flushed := b.flushBuffers(now)
	seen, held := b.holdBack(now)
	output := *reached.HeldTo(held)
	if !flushed {
		output, c.stale = *output.HeldTo(&b.marks), true
	}
	if c.Finder != nil {
		c.Finder.Report(&output, func(executor int, round uint64, body []byte) { b.Out.Tell(frame.Samples, executor, round, body) })
	}
	for _, t := range b.Tasks {
		t.SetWatermark(min(max(c.Mark.Time, t.Reached), seen))
	}
	c.step = &step{
		input:  metrics.EventTime{Watermark: min(c.Mark.Time, seen), Idle: c.Mark.Idle, Behind: c.Behind},
		output: output, progress: progress,
	}
	if !c.Mark.Over && (c.Beats() || !flushed) {
		return now.Add(eventtime.Beat)
	}
	return system.Never
}

// passOnWatermarks takes the step that waited for the timers, unless one of those is failing.
func (b *Bolt) passOnWatermarks(now time.Time) {
	c, s := &b.clock, b.clock.step
	if s == nil {
		return
	}
	c.step = nil
	if b.timersAreDue() {
		c.stale = true
		return
	}
	if b.Component.Declared.Stateful && b.Component.ReadsTime {
		b.eventTime.Store(&s.input)
	}
	// What Finish emits must not be late, so the end is passed on with the phase.
	if c.Mark.Over {
		return
	}
	s.output.Time = max(s.output.Time, c.sent)
	c.sent = s.output.Time
	b.sendMarks(s.output, s.progress, now)
}

func (b *Bolt) holdBack(now time.Time) (seen int64, sent *watermark.Marks) {
	if !b.Epoch.Timed {
		return state.Forever, nil
	}
	// The flag is up during the search, so that a tuple which is settled meanwhile rings the bell.
	b.clock.heldBack.Store(true)
	seen, sent = b.guarantee.HoldBack(now)
	b.clock.heldBack.Store(seen != state.Forever || sent != nil)
	return seen, sent
}

// SetWatermark moves the one that the task sees forward.
func (t *BoltTask) SetWatermark(time int64) {
	t.State.Watermark = max(t.State.Watermark, time)
	if t.State.Watermark != state.Forever {
		t.Reached = max(t.Reached, t.State.Watermark)
	}
}

// advanceTime tells the bolts how far the spout's input has come, and returns when to do so again.
func (s *Spout) advanceTime() time.Time {
	switch {
	case s.Exhausted():
		s.sendEnd(s.Now)
	case !s.time.Timed():
	case s.Now.Before(s.nextWatermark):
		return s.nextWatermark
	default:
		s.nextWatermark = s.Now.Add(eventtime.Gap)
		// Time does not follow the clock through a pause.
		at := s.Now
		if !s.Active {
			at = s.pausedAt
		}
		marks, progress := s.time.Output(slices.Collect(s.liveSources), s.Out.Emitted(), !s.Active, at)
		s.sendMarks(*marks, progress, s.Now)
	}
	return system.Never
}

// liveSources yields those of the tasks whose input has not ended.
func (s *Spout) liveSources(yield func(*eventtime.Source) bool) {
	for _, t := range s.Tasks {
		if !t.Exhausted && !yield(t.source) {
			return
		}
	}
}

// SaveTimes returns what a checkpoint keeps of the spout's event time.
func (s *Spout) SaveTimes() (times []manifest.SourceTimes) {
	for source := range s.liveSources {
		times = append(times, source.Save()...)
	}
	return times
}

// takeTimes acts on the Samples and Pace frames among some arrivals, and returns the rest.
func (s *Spout) takeTimes(arrivals []exchange.Arrival) []exchange.Arrival {
	return slices.DeleteFunc(arrivals, func(a exchange.Arrival) bool {
		var err error
		switch {
		case a.Kind == frame.Samples:
			err = s.time.TakeSamples(a.Frame, s.Now)
			s.pace.nextUpdate = time.Time{}
		case a.Kind == frame.Pace && s.pace.Pacer != nil:
			err = s.pace.Take(a.Frame)
		default:
			return false
		}
		if err != nil {
			s.Malformed(a, err)
		}
		a.Release()
		return true
	})
}
