package dataplane

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

const (
	// markGap is the least time between two watermarks from one executor.
	markGap     = 20 * time.Millisecond
	defaultIdle = topology.Duration(5 * time.Second)
	// Past maxSplits, a task forgets its idle splits.
	maxSplits = 1 << 16
)

// splits follows event time in one spout task.
type splits struct {
	settings topology.EventTime
	restored int64
	// named is empty while the task is one split.
	named   map[string]*watermark.Split
	current *watermark.Split
	// unclaimed has the restored splits that the spout has not named again. It may never do so, as for a file with
	// nothing new, so they go idle at restUnclaimedAt.
	unclaimed       map[string]*watermark.Split
	restUnclaimedAt time.Time
	// inheritance has the splits of all the old tasks, if their number has changed.
	inheritance []manifest.SplitTime
}

// newSplits returns the splits of the task that the executor has just been given.
func newSplits(e *executor) splits {
	s := splits{settings: *cmp.Or(e.component.EventTime, new(topology.EventTime)), restored: e.run.timeAfter(e.component)}
	s.current, s.unclaimed = s.newSplit(), map[string]*watermark.Split{}
	s.restore(e.tasks[len(e.tasks)-1], time.Now())
	return s
}

func (s *splits) newSplit() *watermark.Split {
	return watermark.NewSplit(time.Duration(s.settings.Lag).Milliseconds(), s.restored)
}

func (s *splits) get(name string) *watermark.Split {
	if s.named[name] == nil {
		if s.named == nil {
			s.named = map[string]*watermark.Split{}
		} else if len(s.named)%maxSplits == 0 {
			maps.DeleteFunc(s.named, func(_ string, split *watermark.Split) bool { return split.Mark(false, 0).Idle })
		}
		s.named[name] = s.claim(name)
	}
	return s.named[name]
}

// claim returns a split that the spout has just named, as the checkpoint had it.
func (s *splits) claim(name string) *watermark.Split {
	if split := s.unclaimed[name]; split != nil {
		delete(s.unclaimed, name)
		return split
	}
	split := s.newSplit()
	for _, old := range s.inheritance {
		if old.Name == name {
			split.Inherit(old, time.Now().UnixMilli())
		}
	}
	return split
}

// all yields the splits that have a say in the task's watermark. Its loop must not break.
func (s *splits) all(yield func(string, *watermark.Split) bool) {
	if len(s.named) == 0 {
		yield("", s.current)
	}
	for name, split := range s.named {
		yield(name, split)
	}
	for name, split := range s.unclaimed {
		yield(name, split)
	}
}

func (s *splits) idleAfter() time.Duration {
	return time.Duration(cmp.Or(s.settings.Idle, defaultIdle))
}

// Reading implements topology.Task.
func (t *task) Reading(split string) {
	if t.splits != nil {
		t.splits.current = t.splits.get(split)
		t.splits.current.Wake()
	}
}

// Idle implements topology.Task.
func (t *task) Idle(split string) {
	if t.splits != nil {
		t.splits.get(split).Rest(time.Now().UnixMilli())
	}
}

// polled follows calls to Next, given since when they have emitted nothing.
func (s *splits) polled(idleSince, now time.Time) {
	if len(s.unclaimed) > 0 {
		s.restUnclaimed(now)
	}
	switch {
	case len(s.named) > 0:
	case idleSince.IsZero():
		s.current.Wake()
	case now.Sub(idleSince) >= s.idleAfter():
		s.current.Rest(now.UnixMilli())
	}
}

func (s *splits) restUnclaimed(now time.Time) {
	if s.restUnclaimedAt.IsZero() {
		s.restUnclaimedAt = now.Add(s.idleAfter())
	}
	if now.Before(s.restUnclaimedAt) {
		return
	}
	for _, split := range s.unclaimed {
		split.Rest(now.UnixMilli())
	}
	s.restUnclaimedAt = topology.EndOfTime
}

// skipPause follows an activation. Records may have piled up meanwhile, so the pause was no idle time.
func (s *spout) skipPause() {
	pause := time.Since(s.pausedAt)
	for _, t := range s.spouts {
		if t.splits == nil || s.pausedAt.IsZero() {
			continue
		}
		if !t.idleSince.IsZero() {
			t.idleSince = t.idleSince.Add(pause)
		}
		if at := &t.splits.restUnclaimedAt; !at.IsZero() {
			*at = at.Add(pause)
		}
		for _, split := range t.splits.all {
			split.Skip(pause.Milliseconds())
		}
	}
}

// keepTime tells the bolts how far the spout's input has come, and returns when to do so again.
func (s *spout) keepTime() (again time.Time) {
	if s.exhausted() {
		s.sendMark(watermark.End, "", state.Never)
		return again
	}
	if !s.run.timed {
		return again
	}
	if s.now.Before(s.nextMark) {
		return s.nextMark
	}
	s.nextMark = s.now.Add(markGap)
	now := s.now.UnixMilli()
	if !s.active {
		now = s.pausedAt.UnixMilli()
	}
	type place struct {
		task  *spoutTask
		split string
	}
	marks := func(yield func(place, watermark.Mark) bool) {
		for _, t := range s.spouts {
			if t.exhausted {
				continue
			}
			for name, split := range t.splits.all {
				yield(place{t, name}, split.Mark(t.splits.settings.FollowClock, now))
			}
		}
	}
	mark, behind := watermark.Least(marks)
	mark.Idle = mark.Idle && s.active
	s.sendMark(mark, cmp.Or(behind.split, fmt.Sprint("task ", behind.task.id)), watermark.Furthest(marks))
	return again
}

// sendMark sends a watermark if it is news, and shows it in the status if the component makes its own.
func (e *executor) sendMark(mark watermark.Mark, behind string, ahead int64) {
	e.out.mu.Lock()
	defer e.out.mu.Unlock()
	if e.out.mark.Time != state.Forever {
		mark.Time = max(mark.Time, e.out.mark.Time)
	}
	if mark.Time != e.out.mark.Time || mark.Idle != e.out.mark.Idle || e.markMoved.IsZero() {
		e.markMoved = time.Now().UTC()
	}
	e.out.setProgress(e.out.phase, mark)
	if e.component.EventTime != nil {
		e.eventTime = &metrics.EventTime{Watermark: mark.Time, Idle: mark.Idle, Behind: behind, Ahead: ahead, Moved: e.markMoved}
	}
}
