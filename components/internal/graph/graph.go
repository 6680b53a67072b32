// Package graph answers a component's questions about its place in the topology.
package graph

import (
	"cmp"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

// Inputs returns what a task's bolt was given in Declare.
func Inputs(task topology.Task) (inputs []topology.Source) {
	spec := task.Spec()
	for _, in := range spec.Component(task.Component()).Inputs {
		from := spec.Component(in.From)
		inputs = append(inputs, topology.Source{Input: in, Available: from.Declared.Streams[from.StreamIndex(in.Stream)].Fields})
	}
	return inputs
}

// IsRead reports whether any bolt reads one of a task's streams.
func IsRead(task topology.Task, stream string) bool {
	return slices.ContainsFunc(task.Spec().Bolts, func(c topology.Component) bool {
		return slices.ContainsFunc(c.Inputs, func(in topology.Input) bool {
			return in.From == task.Component() && cmp.Or(in.Stream, topology.DefaultStream) == stream
		})
	})
}

// ReachesOwnCode reports whether the task's tuples reach a user's own bolt, in Go or as a child, before a bolt that needs
// event time. Such a bolt may keep something from one tuple to the next without declaring state.
func ReachesOwnCode(task topology.Task) bool {
	reached := []string{task.Component()}
	for i := 0; i < len(reached); i++ {
		for _, bolt := range task.Spec().Bolts {
			switch reads := slices.ContainsFunc(bolt.Inputs, func(in topology.Input) bool { return in.From == reached[i] }); {
			case !reads || bolt.Declared.NeedsEventTime:
			case bolt.Type == "" || bolt.Type == "shell":
				return true
			case !slices.Contains(reached, bolt.ID):
				reached = append(reached, bolt.ID)
			}
		}
	}
	return false
}

// IsScattered reports whether a task's component has readers, and each shuffles its tuples among several tasks. No
// result can then depend on their order.
func IsScattered(task topology.Task) (scattered bool) {
	for _, bolt := range task.Spec().Bolts {
		for _, in := range bolt.Inputs {
			if in.From != task.Component() {
				continue
			}
			if cmp.Or(in.Grouping, topology.Shuffle) != topology.Shuffle || bolt.Parallelism < 2 {
				return false
			}
			scattered = true
		}
	}
	return scattered
}

// Union returns every field that any input has, in the order in which they first appear. indexes gives, for each
// input, where each of those fields is in its tuples, or -1 if it lacks the field.
func Union(inputs []topology.Source) (fields []string, indexes [][]int) {
	for _, in := range inputs {
		for _, field := range in.Available {
			if !slices.Contains(fields, field) {
				fields = append(fields, field)
			}
		}
	}
	indexes = make([][]int, len(inputs))
	for i, in := range inputs {
		for _, field := range fields {
			indexes[i] = append(indexes[i], slices.Index(in.Available, field))
		}
	}
	return fields, indexes
}

// CopyFields adds the values at some indexes of a tuple to a row, with nil for each -1.
func CopyFields(row *topology.Row, from topology.Tuple, indexes ...int) *topology.Row {
	for _, i := range indexes {
		if i < 0 {
			row.Any(nil)
		} else {
			row.Value(from.At(i))
		}
	}
	return row
}

// IdleTimeout is how long a split of a task's spout may have no records before it stops holding event time back. A
// spout with no event time takes the longest that a bolt downstream has.
func IdleTimeout(task topology.Task) time.Duration {
	const byDefault = 5 * time.Second // as topology.EventTime says
	var longest time.Duration
	for _, e := range eventTimes(task) {
		longest = max(longest, cmp.Or(time.Duration(e.Idle), byDefault))
	}
	return cmp.Or(longest, byDefault)
}

// HasEventTime reports whether watermarks follow the splits of a task's spout: its own, or those of a bolt downstream.
func HasEventTime(task topology.Task) bool { return len(eventTimes(task)) > 0 }

// eventTimes returns that of a task's spout or, if it has none, those of the bolts downstream.
func eventTimes(task topology.Task) (found []*topology.EventTime) {
	spec, reached := task.Spec(), []string{task.Component()}
	if c := spec.Component(task.Component()); c != nil && c.EventTime != nil {
		return append(found, c.EventTime)
	}
	for i := 0; i < len(reached); i++ {
		for _, bolt := range spec.Bolts {
			reads := slices.ContainsFunc(bolt.Inputs, func(in topology.Input) bool { return in.From == reached[i] })
			if !reads || slices.Contains(reached, bolt.ID) {
				continue
			}
			reached = append(reached, bolt.ID)
			if bolt.EventTime != nil {
				found = append(found, bolt.EventTime)
			}
		}
	}
	return found
}
