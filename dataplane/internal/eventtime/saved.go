package eventtime

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
)

// readersAt returns the watermark that all the readers of a component had at a checkpoint.
func readersAt(p *plan.Plan, source *plan.Component, from *manifest.Checkpoint) int64 {
	var marks []int64
	for _, reader := range p.Components {
		for _, shard := range from.Shards {
			if reader.Reads[source.ID] != nil {
				marks = append(marks, shard.Covers[reader.ID].Watermarks...)
			}
		}
	}
	if len(marks) == 0 {
		return state.Never
	}
	return slices.Min(marks)
}

// savedSplits returns the splits that a source of watermarks had at a checkpoint. If the component's tasks were laid
// out otherwise then, exact is false, and they are those of every source that may have read the same records.
func savedSplits(from *manifest.Checkpoint, component string, tasks manifest.TaskRange) (splits []manifest.SplitTime, exact bool) {
	for _, shard := range from.Shards {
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

func sourceTimes(c *plan.Component, tasks manifest.TaskRange, splits []manifest.SplitTime) []manifest.SourceTimes {
	if len(splits) == 0 {
		return nil
	}
	return []manifest.SourceTimes{{Component: c.ID, Tasks: tasks, Splits: splits}}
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
				split.Rest(now.UnixMilli())
			}
			s.unclaimed[old.Name] = split
		}
	}
}

func (in *Inputs) taskRange() manifest.TaskRange {
	return manifest.TaskRange{From: in.component.Index(in.executor.FirstTask), Count: in.executor.Tasks, Of: in.component.TaskCount()}
}

// named names the splits after the tasks upstream, in a way that holds for as long as their number does.
func (in *Inputs) named() map[string]*watermark.Split {
	named := map[string]*watermark.Split{"": in.splits[Restored]}
	for id, split := range in.splits {
		if id != Restored {
			c := in.componentOf(id)
			named[fmt.Sprintf("%s %d/%d", c.ID, c.Index(id), c.TaskCount())] = split
		}
	}
	return named
}

// Save returns what a checkpoint keeps of a bolt that makes its own watermarks.
func (in *Inputs) Save() []manifest.SourceTimes {
	if !in.MakesOwn() {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return sourceTimes(in.component, in.taskRange(), watermark.Save(maps.All(in.named()), len(in.component.Executors)))
}

func (in *Inputs) restore(from *manifest.Checkpoint, now time.Time) {
	named := in.named()
	saved, exact := savedSplits(from, in.component.ID, in.taskRange())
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
