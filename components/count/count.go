// Package count has a bolt that counts tuples by key.
package count

import (
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

const countField = "count"

// Bolt counts the tuples of each key of its fields grouping. Every second, and at the end, it emits the
// key's fields and then count, the running total, for each key that has changed.
type Bolt struct{}

// About describes it for `gale components`.
func (Bolt) About() string {
	return "Counts the tuples of each key of its fields grouping. Every second and at the end, it emits each key that has changed, with its running total in the field count."
}

// Declare implements topology.BoltType.
func (Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	var key []string
	for i, in := range inputs {
		switch {
		case in.Grouping != topology.ByFields:
			return topology.Declaration{}, setting.InputErrorf(i, ".grouping", "a count bolt needs the fields grouping, not %s, so that each key has one total; group by what is to be counted, among %q", in.Grouping, in.Available)
		case slices.Contains(in.Fields, countField):
			return topology.Declaration{}, setting.InputErrorf(i, ".fields", "a count bolt adds the field %q, so its key cannot have a field of that name", countField)
		case i > 0 && !slices.Equal(in.Fields, key):
			return topology.Declaration{}, setting.InputErrorf(i, ".fields", "the key is %q here but %q on the first input; a count bolt needs the same on all", in.Fields, key)
		}
		key = in.Fields
	}
	d := topology.Fields(append(slices.Clone(key), countField)...)
	d.Tick, d.Stateful = topology.Duration(time.Second), true
	return d, nil
}

// OpenBolt implements topology.BoltType.
func (Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	c := &counter{task: task, totals: topology.NewState[int64](task, "count", topology.TrackChanges()), flushed: task.Now()}
	// Each checkpoint flushes. If they come often enough the ticks leave the emitting to them, or it would be done twice a second.
	if interval, _ := task.Spec().CheckpointEvery(); task.Spec().Checkpoints() && interval <= time.Second {
		c.skipTicksFor = 5 * time.Second / 4
	}
	return c, nil
}

type counter struct {
	task   topology.Task
	totals *topology.State[int64]
	// flushed is the time of the last Flush. A tick within skipTicksFor of it emits nothing.
	flushed      time.Time
	skipTicksFor time.Duration
}

func (c *counter) Execute(in topology.Tuple, _ topology.Output) error {
	*c.totals.At(in)++
	return nil
}

func (c *counter) Flush(out topology.Output) error {
	c.flushed = c.task.Now()
	return c.emit(out)
}

func (c *counter) Tick(now time.Time, out topology.Output) error {
	if now.Sub(c.flushed) < c.skipTicksFor {
		return nil
	}
	return c.emit(out)
}

func (c *counter) emit(out topology.Output) error {
	for key, n := range c.totals.Changed() {
		out.Row().Tuple(key).Int(n).Emit()
	}
	return nil
}
