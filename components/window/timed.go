package window

import (
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// timed is the bolt of tumbling and sliding windows of time.
type timed struct {
	aggregator *aggregator
	grid       pane.Grid
	// cells is nil for a Fold.
	cells sharedCells
	slots []slot // scratch
}

func newTimed(a *aggregator, grid pane.Grid, addColumns func(*aggregator)) *timed {
	w := &timed{aggregator: a, grid: grid}
	a.shared = topology.NewPanes(a.task, a.StateName("ends"), a.Clock(), grid, w.close)
	addColumns(a)
	w.cells = newSharedCells(a)
	return w
}

func (w *timed) Execute(in topology.Tuple, out topology.Output) error {
	t, now := w.aggregator.TimeIn(in, w.aggregator.shared)
	if w.grid.IsLate(t, now) {
		return w.aggregator.Late(in, out)
	}
	p := w.grid.Pane(t)
	if w.cells == nil {
		return w.aggregator.add(in, p, nil)
	}
	return w.aggregator.add(in, p, w.cells.at(in, p))
}

func (w *timed) close(key topology.Tuple, start, end int64, out topology.Output) error {
	if w.cells != nil {
		w.slots = w.cells.appendClosing(w.slots[:0])
	}
	w.aggregator.emit(out.Row().Tuple(key), key, start, end, nil, w.slots)
	return nil
}
