package window

import (
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// sessions is the bolt of session windows. A pane is one gap long, so all its tuples are in one session, and a tuple's
// pane is found without a search. One gap after its last tuple, a pane is merged into the next if that continues the
// session, and otherwise gives the result.
type sessions struct {
	aggregator *aggregator
	task       topology.Task
	gap        int64
	open       *topology.Table[int64, extent]
	ends       *topology.Timers
	// closed is the end of a key's last session. It is kept for as long as a tuple that is out of order could start a
	// session that overlaps it.
	closed *topology.State[int64]
	expiry *topology.Timers
}

func newSessions(task topology.Task, s *aggregator, gap int64) *sessions {
	w := &sessions{aggregator: s, task: task, gap: gap}
	w.open = topology.NewTable[int64, extent](task, s.StateName("panes"))
	w.closed = topology.NewState[int64](task, s.StateName("closed"))
	w.ends, w.expiry = s.Timers("ends", w.end), s.Timers("expiry", w.forget)
	return w
}

func (w *sessions) Execute(in topology.Tuple, out topology.Output) error {
	t, now := w.aggregator.Time(in)
	if t+w.gap <= now {
		// It is too old to start or stretch a session, but may lie within one. Its own pane has by now been merged
		// into one of these.
		for _, p := range []int64{pane.Floor(now, w.gap) - w.gap, pane.Floor(now, w.gap)} {
			if e, open := w.open.Get(in, p); open && e.First <= t {
				return w.aggregator.add(in, p)
			}
		}
		return w.aggregator.Late(in, out)
	}
	if end, ok := w.closed.Get(in); ok && t < end {
		return w.aggregator.Late(in, out)
	}
	p := pane.Floor(t, w.gap)
	e, open := w.open.Get(in, p)
	switch {
	case !open:
		e = extent{t, t}
		w.ends.Set(in, pane.Time(t+w.gap))
	case t > e.Last:
		w.ends.Cancel(in, pane.Time(e.Last+w.gap))
		w.ends.Set(in, pane.Time(t+w.gap))
	}
	w.open.Set(in, p, e.with(extent{t, t}))
	return w.aggregator.add(in, p)
}

func (w *sessions) end(key topology.Tuple, end int64, out topology.Output) error {
	following := pane.Floor(end, w.gap)
	p := following - w.gap
	e, _ := w.open.Get(key, p)
	w.open.Delete(key, p)
	if next, open := w.open.Get(key, following); open && next.First < end {
		w.open.Set(key, following, next.with(e))
		for _, c := range w.aggregator.columns {
			c.move(key, p, following)
		}
		return nil
	}
	w.aggregator.Close(key, e.First, end, []int64{p}, out)
	w.aggregator.Drop(key, p)
	if w.aggregator.Clock() == topology.Watermarks && w.task.Watermark().UnixMilli() < end+w.gap {
		w.closed.Set(key, end)
		w.expiry.Set(key, pane.Time(end+w.gap))
	}
	return nil
}

func (w *sessions) forget(key topology.Tuple, now int64, _ topology.Output) error {
	if end, _ := w.closed.Get(key); end+w.gap <= now {
		w.closed.Delete(key)
	}
	return nil
}
