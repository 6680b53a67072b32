// Package eventtime works out an executor's watermark: from its splits for a spout, and from its senders for a bolt.
// It saves those in checkpoints, and carries on from there. The clock is an input.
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
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

const (
	// Gap is the least time between two watermarks from one executor.
	Gap         = 20 * time.Millisecond
	defaultIdle = topology.Duration(5 * time.Second)
	// Past maxSplits, a task forgets its idle splits.
	maxSplits = 1 << 16
)

// Progress is a watermark, and what the status says of it.
type Progress struct {
	watermark.Mark
	// Behind names the split that is furthest behind, and Ahead is the time of the one that is furthest ahead.
	Behind string
	Ahead  int64
}

// Of returns the event time in one field of a tuple. A tuple that has none is left to the bolt that needs it.
func Of(values []byte, field int) (millis int64, ok bool) {
	value, rest := wire.Cut(values)
	for range field {
		value, rest = wire.Cut(rest)
	}
	return wire.ToMillis(value)
}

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
	s.current = s.newSplit()
	s.restore(from, now)
	return s
}

func (s *Splits) newSplit() *watermark.Split {
	return watermark.NewSplit(time.Duration(s.settings.Lag).Milliseconds(), s.readersAt)
}

func (s *Splits) get(name string, now time.Time) *watermark.Split {
	if s.named[name] == nil {
		if len(s.named)%maxSplits == 0 {
			maps.DeleteFunc(s.named, func(_ string, split *watermark.Split) bool { return split.Mark(false, 0).Idle })
		}
		s.named[name] = s.claim(name, now)
	}
	return s.named[name]
}

// claim returns a split that the spout has just named, as the checkpoint had it.
func (s *Splits) claim(name string, now time.Time) *watermark.Split {
	if split := s.unclaimed[name]; split != nil {
		delete(s.unclaimed, name)
		return split
	}
	split := s.newSplit()
	for _, old := range s.inherited {
		if old.Name == name {
			split.Inherit(old, now.UnixMilli())
		}
	}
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

func (s *Splits) idleAfter() time.Duration {
	return time.Duration(cmp.Or(s.settings.Idle, defaultIdle))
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
	s.current.Wake()
}

// Idle is as in topology.Task.
func (s *Splits) Idle(split string, now time.Time) {
	if s != nil {
		s.get(split, now).Rest(now.UnixMilli())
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
		s.current.Wake()
	case now.Sub(idleSince) >= s.idleAfter():
		s.current.Rest(now.UnixMilli())
	}
}

func (s *Splits) idleUnclaimed(now time.Time) {
	if s.unclaimedIdleAt.IsZero() {
		s.unclaimedIdleAt = now.Add(s.idleAfter())
	}
	if now.Before(s.unclaimedIdleAt) {
		return
	}
	for _, split := range s.unclaimed {
		split.Rest(now.UnixMilli())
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
