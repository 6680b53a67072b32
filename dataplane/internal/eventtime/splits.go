package eventtime

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

const (
	defaultIdle = topology.Duration(5 * time.Second)
	// Past maxSplits, a task forgets its idle splits.
	maxSplits = 1 << 16
)

// Splits follows event time in one spout task. It is nil in a topology that has none, and the methods that
// report what the task does then do nothing.
type Splits struct {
	component *plan.Component
	task      int
	settings  topology.EventTime
	// readersAt is the watermark that the spout's readers had at the checkpoint.
	readersAt int64
	// named is empty while the task is one split.
	named   map[string]*watermark.Split
	current *watermark.Split
	// unclaimed has the restored splits that the spout has not named again. It may never do so, as for a file with
	// nothing new, so they go idle at unclaimedIdleAt.
	unclaimed       map[string]*watermark.Split
	unclaimedIdleAt time.Time
	// inherited has the splits of all the old tasks, if their number has changed.
	inherited []manifest.SplitTime
}

// NewSplits returns those of a task that starts from a checkpoint, which may be empty.
func NewSplits(p *plan.Plan, c *plan.Component, task int, from *manifest.Checkpoint, now time.Time) *Splits {
	if !p.Timed {
		return nil
	}
	s := &Splits{
		component: c, task: task, settings: *cmp.Or(c.EventTime, new(topology.EventTime)), readersAt: readersAt(p, c, from),
		named: map[string]*watermark.Split{}, unclaimed: map[string]*watermark.Split{},
	}
	s.settings.Idle = cmp.Or(s.settings.Idle, defaultIdle)
	s.current = s.newSplit()
	s.restore(from, now)
	return s
}

func (s *Splits) newSplit() *watermark.Split {
	return watermark.NewSplit(time.Duration(s.settings.Lag).Milliseconds(), s.readersAt)
}

// get returns the split of a name. One that is new to the task carries on from the checkpoint.
func (s *Splits) get(name string, now time.Time) *watermark.Split {
	if split := s.named[name]; split != nil {
		return split
	}
	if len(s.named)%maxSplits == 0 {
		maps.DeleteFunc(s.named, func(_ string, split *watermark.Split) bool { return split.Mark(false, 0).Idle })
	}
	split := cmp.Or(s.unclaimed[name], s.newSplit())
	delete(s.unclaimed, name)
	for _, old := range s.inherited {
		if old.Name == name {
			split.Inherit(old, now.UnixMilli())
		}
	}
	s.named[name] = split
	return split
}

// all yields the splits that have a say in the task's watermark. Its loop must not break.
func (s *Splits) all(yield func(string, *watermark.Split) bool) {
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

// Reading is as in topology.Task. The spout may call it for every record, so it reads the clock only for a new split.
func (s *Splits) Reading(split string, now func() time.Time) {
	if s == nil {
		return
	}
	s.current = s.named[split]
	if s.current == nil {
		s.current = s.get(split, now())
	}
	s.current.MarkActive()
}

// Idle is as in topology.Task.
func (s *Splits) Idle(split string, now time.Time) {
	if s != nil {
		s.get(split, now).MarkIdle(now.UnixMilli())
	}
}

// Observe takes a record, whose time is in one field, from the split that is being read.
func (s *Splits) Observe(values []byte, field int, now time.Time) {
	if at, ok := Of(values, field); ok {
		s.current.Observe(at, now.UnixMilli())
	}
}

// Polled follows calls to Next, given since when they have emitted nothing.
func (s *Splits) Polled(idleSince, now time.Time) {
	if s == nil {
		return
	}
	if len(s.unclaimed) > 0 {
		s.idleUnclaimed(now)
	}
	switch {
	case len(s.named) > 0:
	case idleSince.IsZero():
		s.current.MarkActive()
	case now.Sub(idleSince) >= time.Duration(s.settings.Idle):
		s.current.MarkIdle(now.UnixMilli())
	}
}

func (s *Splits) idleUnclaimed(now time.Time) {
	if s.unclaimedIdleAt.IsZero() {
		s.unclaimedIdleAt = now.Add(time.Duration(s.settings.Idle))
	}
	if now.Before(s.unclaimedIdleAt) {
		return
	}
	for _, split := range s.unclaimed {
		split.MarkIdle(now.UnixMilli())
	}
	s.unclaimedIdleAt = topology.EndOfTime
}

// Skip follows a pause of the spout. Records may have piled up meanwhile, so it was no idle time.
func (s *Splits) Skip(pause time.Duration) {
	if !s.unclaimedIdleAt.IsZero() {
		s.unclaimedIdleAt = s.unclaimedIdleAt.Add(pause)
	}
	for _, split := range s.all {
		split.Skip(pause.Milliseconds())
	}
}

// Least returns the progress of some tasks together. There must be at least one.
func Least(tasks iter.Seq[*Splits], now time.Time) Progress {
	type place struct {
		task  int
		split string
	}
	marks := func(yield func(place, watermark.Mark) bool) {
		for s := range tasks {
			for name, split := range s.all {
				yield(place{s.task, name}, split.Mark(s.settings.FollowClock, now.UnixMilli()))
			}
		}
	}
	mark, behind := watermark.Least(marks)
	return Progress{mark, cmp.Or(behind.split, fmt.Sprint("task ", behind.task)), watermark.Furthest(marks)}
}

func (s *Splits) taskRange() manifest.TaskRange {
	return manifest.TaskRange{From: s.component.Index(s.task), Count: 1, Of: s.component.TaskCount()}
}

// Save returns what a checkpoint keeps of the task's splits.
func (s *Splits) Save() []manifest.SourceTimes {
	if s == nil || s.component.EventTime == nil {
		return nil
	}
	return sourceTimes(s.component, s.taskRange(), watermark.Save(s.all, s.component.TaskCount()))
}

func (s *Splits) restore(from *manifest.Checkpoint, now time.Time) {
	saved, exact := savedSplits(from, s.component.ID, s.taskRange())
	for _, old := range saved {
		switch {
		case !exact:
			s.current.Inherit(old, now.UnixMilli())
			s.inherited = append(s.inherited, old)
		case old.Name == "":
			s.current.Resume(old)
		default:
			split := s.newSplit()
			split.Resume(old)
			if old.Idle {
				split.MarkIdle(now.UnixMilli())
			}
			s.unclaimed[old.Name] = split
		}
	}
}
