package dataplane

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
)

// savedTimes returns the splits that a source of watermarks had at the checkpoint that the run began with. If the
// component's tasks were laid out otherwise then, exact is false, and they are those of all its sources.
func (r *run) savedTimes(component string, tasks manifest.TaskRange) (splits []manifest.SplitTime, exact bool) {
	if r.checkpoints == nil {
		return nil, true
	}
	for _, shard := range r.checkpoints.keeper.from.Shards {
		for _, source := range shard.Times {
			switch old := source.Tasks; {
			case source.Component != component:
			case old == tasks:
				return source.Splits, true
			case old.Of != tasks.Of || old.From < tasks.From+tasks.Count && tasks.From < old.From+old.Count:
				splits = append(splits, source.Splits...)
			}
		}
	}
	return splits, false
}

func (t *task) taskRange() manifest.TaskRange {
	return manifest.TaskRange{From: t.Index(), Count: 1, Of: t.Count()}
}

// restore has a spout task's splits carry on from the checkpoint.
func (s *splits) restore(t *task, now time.Time) {
	saved, exact := t.executor.run.savedTimes(t.Component(), t.taskRange())
	for _, old := range saved {
		switch {
		case !exact:
			s.current.Inherit(old, now.UnixMilli())
			s.inheritance = append(s.inheritance, old)
		case old.Name == "":
			s.current.Resume(old)
		default:
			split := s.newSplit()
			split.Resume(old)
			if old.Idle {
				split.Rest(now.UnixMilli())
			}
			s.unclaimed[old.Name] = split
		}
	}
}

// saveTimes follows a barrier.
func (s *spout) saveTimes() (times []manifest.SourceTimes) {
	for _, t := range s.spouts {
		if s.component.EventTime == nil || t.exhausted {
			continue
		}
		if splits := watermark.Save(t.splits.all, t.Count()); len(splits) > 0 {
			times = append(times, manifest.SourceTimes{Component: s.Component, Tasks: t.taskRange(), Splits: splits})
		}
	}
	return times
}

func (b *bolt) taskRange() manifest.TaskRange {
	return manifest.TaskRange{From: b.FirstTask - b.component.executors[0].FirstTask, Count: b.Tasks, Of: b.component.TaskCount()}
}

// namedSplits names a bolt's splits after the tasks upstream, in a way that holds for as long as their number does.
func (b *bolt) namedSplits() map[string]*watermark.Split {
	named := map[string]*watermark.Split{"": b.clock.splits[restoredSplit]}
	for _, s := range b.senders {
		for id := s.executor.FirstTask; id < s.executor.FirstTask+s.executor.Tasks; id++ {
			index := id - s.component.executors[0].FirstTask
			named[fmt.Sprintf("%s %d/%d", s.component.ID, index, s.component.TaskCount())] = b.clock.splits[id]
		}
	}
	return named
}

// restoreTimes has the splits of a bolt that makes its own watermarks carry on from the checkpoint.
func (b *bolt) restoreTimes(now time.Time) {
	named := b.namedSplits()
	saved, exact := b.run.savedTimes(b.Component, b.taskRange())
	exact = exact && !slices.ContainsFunc(saved, func(old manifest.SplitTime) bool { return named[old.Name] == nil })
	for _, old := range saved {
		if exact {
			named[old.Name].Resume(old)
			continue
		}
		for _, split := range named {
			split.Inherit(old, now.UnixMilli())
		}
	}
}

// saveTimes needs the outbox's lock.
func (b *bolt) saveTimes() []manifest.SourceTimes {
	if b.clock.splits == nil {
		return nil
	}
	splits := watermark.Save(maps.All(b.namedSplits()), len(b.component.executors))
	if len(splits) == 0 {
		return nil
	}
	return []manifest.SourceTimes{{Component: b.Component, Tasks: b.taskRange(), Splits: splits}}
}
