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

// open opens a task. Its columns pass the names of their states through name.
func open(task topology.Task, span Span, columns func(name func(string) string) []column) (topology.Bolt, error) {
	p, err := span.plan(graph.Inputs(task))
	if err != nil {
		return nil, err
	}
	s := &aggregator{Intake: pane.NewIntake(task, p.inputs, p.grid, pane.Number(int64(span.Gap)), pane.Number(span.Tuples))}
	s.columns = columns(s.StateName)
	switch {
	case span.Gap != 0:
		return newSessions(task, s, time.Duration(span.Gap).Milliseconds()), nil
	case span.Tuples != 0:
		return newCounted(task, s, p.grid, span), nil
	}
	return timed{s, pane.NewSchedule[struct{}](task, s.Intake, p.grid, s)}, nil
}

// column is one aggregate, with an accumulator for each pane of each key.
type column interface {
	add(in topology.Tuple, pane int64) error
	// move merges a pane into a later one, and frees it.
	move(key topology.Tuple, from, to int64)
	drop(key topology.Tuple, pane int64)
	// result appends to values what the panes, which are in order, come to.
	result(values []any, key topology.Tuple, panes []int64) []any
}

// aggregator is what all kinds of window share. Each kind decides which pane a tuple is in, and when panes make a
// result.
type aggregator struct {
	*pane.Intake
	columns []column
	values  []any // scratch
}

func (s *aggregator) add(in topology.Tuple, pane int64) error {
	for _, c := range s.columns {
		if err := c.add(in, pane); err != nil {
			return err
		}
	}
	return nil
}

// Drop implements pane.Contents.
func (s *aggregator) Drop(key topology.Tuple, pane int64) {
	for _, c := range s.columns {
		c.drop(key, pane)
	}
}

// Close implements pane.Contents.
func (s *aggregator) Close(key topology.Tuple, start, end int64, panes []int64, out topology.Output) {
	s.emit(out.Row().Tuple(key), key, start, end, panes)
}

// emit completes a row that has the key's fields.
func (s *aggregator) emit(row *topology.Row, key topology.Tuple, start, end int64, panes []int64) {
	s.values = append(s.values[:0], pane.Time(start), pane.Time(end))
	for _, c := range s.columns {
		s.values = c.result(s.values, key, panes)
	}
	for _, value := range s.values {
		row.Any(value)
	}
	row.Emit()
}

// timed is the bolt of tumbling and sliding windows of time.
type timed struct {
	aggregator *aggregator
	schedule   *pane.Schedule[struct{}]
}

func (w timed) Execute(in topology.Tuple, out topology.Output) error {
	t, now := w.aggregator.Time(in)
	if first, last := w.schedule.Windows(t, now); first > last {
		return w.aggregator.Late(in, out)
	}
	return w.aggregator.add(in, w.schedule.Enter(in, t, now))
}

// extent is the earliest and the latest time of some tuples.
type extent struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (e extent) with(o extent) extent { return extent{min(e.First, o.First), max(e.Last, o.Last)} }
