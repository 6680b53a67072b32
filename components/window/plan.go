package window

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// plan is a span checked against a bolt's inputs.
type plan struct {
	Span
	grid   pane.Grid
	inputs []pane.Input
	// late has every field that any input has.
	late []string
}

func (s Span) plan(sources []topology.Source) (p plan, err error) {
	p.Span = s
	p.grid, err = s.grid()
	if err != nil {
		return p, err
	}
	var indexes [][]int
	p.late, indexes = graph.Union(sources)
	for i, source := range sources {
		switch {
		case source.Grouping != topology.ByFields && source.Grouping != topology.Global:
			return p, setting.InputErrorf(i, ".grouping", "a window needs the fields grouping, for a result for each key, or the global one, for a result over all; not %s", source.Grouping)
		case i == 0 && (slices.Contains(source.Fields, pane.Start) || slices.Contains(source.Fields, pane.End)):
			return p, setting.InputErrorf(i, ".fields", "a window adds the fields start and end, so its key cannot have them; to gather the results of another window, set time: %s", Results)
		}
		input, err := pane.InputOf(source, "time", s.Time)
		if err != nil {
			return p, err
		}
		input.Indexes = indexes[i]
		p.inputs = append(p.inputs, input)
	}
	return p, nil
}

// leading lists the fields that come before the aggregates in a result.
func (p plan) leading() []string {
	return slices.Concat(p.inputs[0].Fields, []string{pane.Start, pane.End})
}

func (p plan) declare(fields []string) topology.Declaration {
	d := topology.Fields(fields...)
	d.Streams = append(d.Streams, topology.Stream{Name: Late, Fields: p.late})
	d.Stateful, d.NeedsEventTime = true, p.Time != "" && p.Tuples == 0
	switch {
	case p.Gap != 0:
		d.StateShape = fmt.Sprintf("sessions with a gap of %v %s", time.Duration(p.Gap), p.inputs[0].Timing())
	case p.Tuples != 0:
		d.StateShape = fmt.Sprintf("windows of %d tuples every %d %s", p.grid.Size, p.grid.Slide, p.inputs[0].Timing())
	default:
		d.StateShape = p.grid.Describe(p.inputs[0])
	}
	return d
}

// open opens a task.
func open(task topology.Task, span Span, addColumns func(*aggregator)) (topology.Bolt, error) {
	p, err := span.plan(graph.Inputs(task))
	if err != nil {
		return nil, err
	}
	intake := pane.NewIntake(task, p.inputs, p.grid, pane.Number(int64(span.Gap)), pane.Number(span.Tuples))
	a := &aggregator{storage: storage{Intake: intake, task: task}, byTag: map[string]packedColumn{}}
	if span.Size != 0 {
		return newTimed(a, p.grid, addColumns), nil
	}
	addColumns(a)
	if span.Gap != 0 {
		return newSessions(a, time.Duration(span.Gap).Milliseconds()), nil
	}
	return newCounted(task, a, p.grid, span), nil
}
