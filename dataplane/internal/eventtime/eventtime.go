// Package eventtime works out an executor's watermark: from its splits for a spout, and from its senders for a bolt.
// It saves those in checkpoints, and carries on from there. The clock is an input.
package eventtime

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// Gap is the least time between two watermarks from one executor.
const Gap = 20 * time.Millisecond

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
	t, err := wire.ToTime(value)
	return t.UnixMilli(), err == nil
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
