package window

import (
	"errors"
	"slices"
	"strconv"

	"github.com/galestream/gale/topology"
)

// Fold is a bolt that aggregates each window into an accumulator of your own. An A starts as its zero value, and
// is kept in managed state: see topology.State for what it may hold.
//
// All the bolt's tasks share the functions, and may call them at once.
type Fold[A any] struct {
	Span Span
	// Fields names the values that Result returns.
	Fields []string
	// Add takes in one tuple. If it fails, so does the tuple, and the accumulator is put back as it was.
	Add func(acc *A, in topology.Tuple) error
	// Merge takes in the accumulator of a later part of the window, which it must neither change nor share a
	// map or slice with. Tumbling windows do not need it.
	Merge func(acc *A, later A)
	// Result returns a value for each of Fields. It must not change the accumulator.
	Result func(acc A) []any
	// Migrations has an entry for each earlier type of accumulator that open windows may have, oldest first. To
	// change A in a way that stored values do not fit, add one at the end. One that is no longer needed may be nil.
	Migrations []Migration[A]
}

// Migration converts an earlier type of accumulator. See MigrateFrom.
type Migration[A any] func(state string) topology.StateOption

// MigrateFrom returns a Migration that converts each stored accumulator once, as topology.MigrateFrom does.
func MigrateFrom[Old, A any](convert func(Old) (A, error)) Migration[A] {
	return func(state string) topology.StateOption { return topology.MigrateFrom(state, convert) }
}

// accumulators names the state of a Fold that has so many migrations.
func accumulators(version int) string {
	if version == 0 {
		return "accumulators"
	}
	return "accumulators" + strconv.Itoa(version)
}

// Declare implements topology.BoltType.
func (f Fold[A]) Declare(inputs []topology.Source) (topology.Declaration, error) {
	p, err := f.Span.plan(inputs)
	switch {
	case err != nil:
		return topology.Declaration{}, err
	case f.Add == nil || f.Result == nil:
		return topology.Declaration{}, errors.New("a Fold needs the functions Add and Result")
	case f.Merge == nil && (p.Gap != 0 || p.grid.Slide != p.grid.Size):
		return topology.Declaration{}, errors.New("a Fold needs the function Merge for sliding and session windows")
	}
	return p.declare(slices.Concat(p.leading(), f.Fields)), nil
}

// OpenBolt implements topology.BoltType.
func (f Fold[A]) OpenBolt(task topology.Task) (topology.Bolt, error) {
	return open(task, f.Span, func(a *aggregator) {
		var options []topology.StateOption
		for version, migration := range f.Migrations {
			if migration != nil {
				options = append(options, migration(a.StateName(accumulators(version))))
			}
		}
		name := a.StateName(accumulators(len(f.Migrations)))
		a.addColumn(name, f.column(a.storage, name, options...))
		a.custom = true
	})
}

func (f Fold[A]) column(s storage, name string, options ...topology.StateOption) *folded[A] {
	return &folded[A]{Fold: f, panes: newPaneValues[A](s, name, options...)}
}
