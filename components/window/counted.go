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
	open       ownCells
	// rest has a timer for each key with an open window, which only the end of the input reaches.
	rest *topology.Timers
	idle *idleKeys
	// panes and slots are scratch.
	panes []int64
	slots []slot
}

func newCounted(task topology.Task, s *aggregator, grid pane.Grid, span Span) *counted {
	w := &counted{aggregator: s, grid: grid, seen: topology.NewState[int64](task, s.StateName("seen"))}
	w.open = newOwnCells(s, "cells", func(p int64, _ extent) int64 { return p })
	migrateTimes(s, func(key topology.Tuple, p, first, last int64) {
		e, _ := w.open.at(key, p)
		e.cover(first, last+1)
	})
	// If every input has watermarks, the timer is in event time, so that the last results go out before the last
	// watermark. If one has none, it may go on after that watermark, so the timer is in processing time.
	timed := !slices.ContainsFunc(s.Inputs, func(in pane.Input) bool { return !task.Spec().Timed(in.From) })
	w.rest = topology.NewTimers(task, s.StateName("rest"), topology.Clock(timed), func(key topology.Tuple, _ time.Time, out topology.Output) error {
		w.closeRest(key, key.Fields(), out)
		return nil
	})
	w.idle = newIdleKeys(task, s, timed, span, w.closeRest)
	if w.seen.Len() > 0 && !w.idle.isCurrent() {
		for key, seen := range w.seen.All() {
			latest, _ := w.open.get(key, grid.Pane(seen-1), nil)
			w.idle.convert(key, latest.End-1)
		}
	}
	return w
}

func (w *counted) Execute(in topology.Tuple, out topology.Output) error {
	t, _ := w.aggregator.Time(in)
	keyFields := w.aggregator.Inputs[w.aggregator.Index(in)].Fields
	w.idle.touch(in, keyFields, t, out)
	seen := w.seen.At(in)
	if *seen == 0 {
		w.rest.Set(in, topology.EndOfTime)
	}
	p := w.grid.Pane(*seen)
	e, slots := w.open.at(in, p)
	e.cover(t, t+1)
	if err := w.aggregator.add(in, p, slots); err != nil {
		return err
	}
	*seen++
	start := *seen - w.grid.Size
	if start < 0 || start%w.grid.Slide != 0 {
		return nil
	}
	w.close(in, keyFields, start, *seen, out)
	if w.grid.Slide == w.grid.Size {
		w.forget(in)
	}
	return nil
}

// closeRest emits a key's unfilled windows, so that its next tuple starts afresh.
func (w *counted) closeRest(key topology.Tuple, keyFields []string, out topology.Output) {
	seen, _ := w.seen.Get(key)
	for start := max(w.grid.First(seen), 0); start < seen; start += w.grid.Slide {
		w.close(key, keyFields, start, seen, out)
	}
	w.forget(key)
}

func (w *counted) forget(key topology.Tuple) {
	w.seen.Delete(key)
	w.rest.Cancel(key, topology.EndOfTime)
	w.idle.forget(key)
}

// close emits the window of the tuples from start up to end, and frees the panes that no later one has.
func (w *counted) close(key topology.Tuple, keyFields []string, start, end int64, out topology.Output) {
	w.panes = slices.AppendSeq(w.panes[:0], w.grid.Panes(start, end))
	w.slots = w.slots[:0]
	var whole, e extent
	for _, p := range w.panes {
		e, w.slots = w.open.get(key, p, w.slots)
		whole.cover(e.Start, e.End)
	}
	row := out.Row()
	for _, field := range keyFields {
		row.Value(key.Field(field))
	}
	w.aggregator.emit(row, key, whole.Start, whole.End, w.panes, w.slots)
	for p := range w.grid.Panes(start, start+w.grid.Slide) {
		w.aggregator.drop(key, p)
		w.open.delete(key, p)
	}
}
