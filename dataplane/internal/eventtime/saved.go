package eventtime

import (
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
)

// identityOf returns the times of a task for a bolt, or for itself with "", with no splits yet.
func identityOf(c *plan.Component, task int, bolt string) manifest.SourceTimes {
	return manifest.SourceTimes{Component: c.ID, For: bolt, Tasks: manifest.TaskRange{From: c.Index(task), Count: 1, Of: c.TaskCount()}}
}

// Save returns what a checkpoint keeps of the task's splits.
func (s *Source) Save() (times []manifest.SourceTimes) {
	if s == nil {
		return nil
	}
	save := func(splits *splits, bolt string) {
		source := identityOf(s.component, s.task, bolt)
		source.Splits = watermark.Save(func(yield func(string, *watermark.Split) bool) {
			for p := range splits.all {
				yield(p.name, p.Split)
			}
		}, s.component.TaskCount())
		if len(source.Splits) > 0 {
			times = append(times, source)
		}
	}
	if s.own != nil {
		save(s.own, "")
	}
	for feed, bolt := range s.component.Feeds {
		save(s.feeds[feed], s.plan.TimeBolts[bolt].ID)
	}
	return times
}

// saved is what a checkpoint has for the splits of a task.
type saved struct {
	splits []manifest.SplitTime
	// found has the last record of each split, by key.
	found map[uint64]manifest.FoundTime
	// rescaled says that the component had another number of tasks. The times are then those of them all.
	rescaled bool
}

func savedTimes(from *manifest.Checkpoint, task manifest.SourceTimes) saved {
	times := saved{found: map[uint64]manifest.FoundTime{}}
	for _, shard := range from.Shards {
		for _, old := range shard.Times {
			rescaled := old.Tasks.Of != task.Tasks.Of
			if old.Component != task.Component || old.For != task.For || !rescaled && old.Tasks != task.Tasks {
				continue
			}
			times.rescaled = rescaled
			times.splits = append(times.splits, old.Splits...)
			for _, found := range old.Found {
				if found.Seq > times.found[found.Key].Seq {
					times.found[found.Key] = found
				}
			}
		}
	}
	return times
}

func (s *splits) restore(times saved, now time.Time) {
	s.inherited = map[uint64][]manifest.SplitTime{}
	inherit := func(key uint64, old manifest.SplitTime) {
		if times.rescaled {
			s.whole.Inherit(old, now.UnixMilli())
			s.inherited[key] = append(s.inherited[key], old)
		} else {
			s.withKey(key, now).Inherit(old, now.UnixMilli())
		}
	}
	for _, old := range times.splits {
		if times.rescaled {
			inherit(keyOf(old.Name), old)
			continue
		}
		p := s.withKey(keyOf(old.Name), now)
		p.name = old.Name
		p.Resume(old)
		if !old.Idle {
			p.wake()
		}
	}
	for _, key := range slices.Sorted(maps.Keys(times.found)) {
		inherit(key, manifest.SplitTime{High: state.Never, Recent: [...]int64{state.Never, state.Never, times.found[key].Time}})
	}
}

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
