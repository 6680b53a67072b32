package window

import (
	"slices"
	"time"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// counted is the bolt of windows that hold a number of tuples. Its grid is over the places of a key's tuples, from 0.
type counted struct {
	aggregator *aggregator
	grid       pane.Grid
	seen       *topology.State[int64]
	open       *topology.Table[int64, extent]
	// rest has a timer for each key with an open window, which only the end of the input reaches.
	rest  *topology.Timers
	panes []int64 // scratch
}

func newCounted(task topology.Task, s *aggregator, grid pane.Grid) *counted {
	w := &counted{aggregator: s, grid: grid, seen: topology.NewState[int64](task, s.StateName("seen"))}
	w.open = topology.NewTable[int64, extent](task, s.StateName("panes"))
	// If every input has watermarks, the timer is in event time, so that the last results go out before the last
	// watermark. If one has none, it may go on after that watermark, so the timer is in processing time.
	timed := !slices.ContainsFunc(s.Inputs, func(in pane.Input) bool { return !task.Spec().Timed(in.From) })
	w.rest = topology.NewTimers(task, s.StateName("rest"), topology.Clock(timed), w.closeRest)
	return w
}

func (w *counted) Execute(in topology.Tuple, out topology.Output) error {
	t, _ := w.aggregator.Time(in)
	seen := w.seen.At(in)
	if *seen == 0 {
		w.rest.Set(in, topology.EndOfTime)
	}
	p, e := w.grid.Pane(*seen), extent{t, t}
	if before, open := w.open.Get(in, p); open {
		e = e.with(before)
	}
	w.open.Set(in, p, e)
	if err := w.aggregator.add(in, p); err != nil {
		return err
	}
	*seen++
	start := *seen - w.grid.Size
	if start < 0 || start%w.grid.Slide != 0 {
		return nil
	}
	row := out.Row()
	for _, field := range w.aggregator.Inputs[w.aggregator.Index(in)].Fields {
		row.Value(in.Field(field))
	}
	w.close(row, in, start, *seen)
	if w.grid.Slide == w.grid.Size {
		w.seen.Delete(in)
		w.rest.Cancel(in, topology.EndOfTime)
	}
	return nil
}

func (w *counted) closeRest(key topology.Tuple, _ time.Time, out topology.Output) error {
	seen, _ := w.seen.Get(key)
	for start := max(w.grid.First(seen), 0); start < seen; start += w.grid.Slide {
		w.close(out.Row().Tuple(key), key, start, seen)
	}
	w.seen.Delete(key)
	return nil
}

// close emits the window of the tuples from start up to end, and frees the panes that no later one has.
func (w *counted) close(row *topology.Row, key topology.Tuple, start, end int64) {
	w.panes = slices.AppendSeq(w.panes[:0], w.grid.Panes(start, end))
	whole, _ := w.open.Get(key, start)
	for _, p := range w.panes[1:] {
		e, _ := w.open.Get(key, p)
		whole = whole.with(e)
	}
	w.aggregator.emit(row, key, whole.First, whole.Last+1, w.panes)
	for p := range w.grid.Panes(start, start+w.grid.Slide) {
		w.aggregator.Drop(key, p)
		w.open.Delete(key, p)
	}
}
