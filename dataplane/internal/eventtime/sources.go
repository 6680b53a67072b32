package eventtime

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

// sources has those of an executor's tasks. It has none if they would be nil.
type sources struct {
	plan      *plan.Plan
	component *plan.Component
	executor  topology.Executor
	tasks     []*Source
}

func newSources(p *plan.Plan, e topology.Executor, from *manifest.Checkpoint, now time.Time) sources {
	ss := sources{plan: p, component: p.ComponentOf[e.ID], executor: e}
	for place := range e.Tasks {
		if s := newSource(p, ss.component, e.FirstTask+place, from, now); s != nil {
			ss.tasks = append(ss.tasks, s)
		}
	}
	return ss
}

// Source returns that of the task at a place in the executor.
func (ss *sources) Source(place int) *Source {
	if len(ss.tasks) == 0 {
		return nil
	}
	return ss.tasks[place]
}

// TakeSamples acts on a Samples frame.
func (ss *sources) TakeSamples(f *frame.Frame, now time.Time) error {
	feed := slices.IndexFunc(ss.component.Feeds, func(i int) bool {
		return int(f.From) < len(ss.plan.ComponentOf) && ss.plan.TimeBolts[i] == ss.plan.ComponentOf[f.From]
	})
	if feed < 0 {
		return fmt.Errorf("%w: executor %d takes no samples from executor %d", frame.ErrMalformed, f.To, f.From)
	}
	samples, err := frame.ReadSamples(f.Body)
	if err != nil {
		return err
	}
	for _, sample := range samples {
		place := sample.Split.Task() - ss.executor.FirstTask
		if place < 0 || place >= len(ss.tasks) {
			return fmt.Errorf("%w: executor %d has no task %d", frame.ErrMalformed, f.To, sample.Split.Task())
		}
		s := ss.tasks[place]
		s.take(s.feeds[feed], sample, now)
	}
	return nil
}

// feedOf returns the progress of some of the tasks in the feed at a place in the component's.
func (ss *sources) feedOf(tasks []*Source, feed int, now time.Time) watermark.Progress {
	p := least(func(yield func(*splits) bool) {
		for _, s := range tasks {
			yield(s.feeds[feed])
		}
	}, now)
	p.Behind += " of " + ss.component.ID
	return p
}
