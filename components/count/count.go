// Package count has a bolt that counts tuples by key.
package count

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

const countField = "count"

// Bolt counts the tuples of each key of its fields grouping. Every second, and at the end, it emits the
// key's fields and then count, the running total, for each key that has changed.
//
// The totals live in memory, so the bolt is volatile: after any loss its topology starts again.
type Bolt struct{}

// Declare implements topology.BoltType.
func (Bolt) Declare(inputs []topology.Source) (topology.Declaration, error) {
	var key []string
	for i, in := range inputs {
		fault := func(setting, format string, args ...any) (topology.Declaration, error) {
			return topology.Declaration{}, &topology.SpecError{Path: fmt.Sprintf("inputs[%d].%s", i, setting), Message: fmt.Sprintf(format, args...)}
		}
		switch {
		case in.Grouping != topology.ByFields:
			return fault("grouping", "a count bolt needs the fields grouping, not %s, so that each key has one total; group by what is to be counted, among %q", in.Grouping, in.Available)
		case slices.Contains(in.Fields, countField):
			return fault("fields", "a count bolt adds the field %q, so its key cannot have a field of that name", countField)
		case i > 0 && !slices.Equal(in.Fields, key):
			return fault("fields", "the key is %q here but %q on the first input; a count bolt needs the same on all", in.Fields, key)
		}
		key = in.Fields
	}
	d := topology.Fields(append(slices.Clone(key), countField)...)
	d.Tick, d.Volatile = topology.Duration(time.Second), true
	return d, nil
}

// OpenBolt implements topology.BoltType.
func (Bolt) OpenBolt(task topology.Task) (topology.Bolt, error) {
	return &counter{fields: task.Spec().Component(task.Component()).Inputs[0].Fields, totals: map[string]*total{}}, nil
}

type counter struct {
	fields  []string
	totals  map[string]*total
	changed []*total
	key     []byte // scratch
}

type total struct {
	key     string
	n       int64
	changed bool
}

func (c *counter) Execute(in topology.Tuple, _ topology.Output) error {
	key := c.key[:0]
	for _, field := range c.fields {
		key = in.Field(field).AppendKey(key)
	}
	c.key = key
	t := c.totals[string(key)]
	if t == nil {
		t = &total{key: string(key)}
		c.totals[t.key] = t
	}
	t.n++
	if !t.changed {
		t.changed = true
		c.changed = append(c.changed, t)
	}
	return nil
}

func (c *counter) Flush(out topology.Output) error {
	for _, t := range c.changed {
		out.Row().Key(t.key).Int(t.n).Emit()
		t.changed = false
	}
	c.changed = c.changed[:0]
	return nil
}

func (c *counter) Tick(_ time.Time, out topology.Output) error { return c.Flush(out) }
func (c *counter) Finish(out topology.Output) error            { return c.Flush(out) }
