package window

import (
	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// sessions is the bolt of session windows. Most tuples belong to their key's latest session, and cost one lookup. They
// leave its timer alone, which is set again if it fires too early. The key's other open sessions are found by their
// ends, and have their timers there.
//
// In the columns' tables a session has panes that are one gap long, so all of a pane's tuples are in one session. As
// time passes, they are merged in order into its first.
type sessions struct {
	aggregator *aggregator
	gap        int64
	// latest has one cell for each key, in the pane 0.
	latest, earlier ownCells
	ends            *topology.Timers
	// closed is the end of a key's last session. It is kept for as long as a tuple that is out of order could start a
	// session that overlaps it.
	closed *topology.State[int64]
	expiry *topology.Timers
	// The rest is scratch.
	slots, others []slot
	panes         [1]int64
}

func newSessions(a *aggregator, gap int64) *sessions {
	w := &sessions{aggregator: a, gap: gap}
	first := func(_ int64, e extent) int64 { return w.firstPane(&e) }
	w.latest, w.earlier = newOwnCells(a, "last", first), newOwnCells(a, "prior", first)
	w.closed = topology.NewState[int64](a.task, a.StateName("closed"))
	w.ends, w.expiry = a.Timers("ends", w.end), a.Timers("expiry", w.forget)
	migrateTimes(a, func(key topology.Tuple, p, first, last int64) {
		// The pane had taken in those before it.
		if home := pane.Floor(first, gap); home != p {
			a.absorb(key, home, p)
		}
		w.enter(key, extent{Start: first, End: last + gap, Merged: p - pane.Floor(first, gap)})
	})
	return w
}

func (w *sessions) Execute(in topology.Tuple, out topology.Output) error {
	t, now := w.aggregator.Time(in)
	e, slots := w.latest.at(in, 0)
	switch {
	case e.Start <= t && t < e.End:
		e.End = max(e.End, t+w.gap)
	case w.isLate(in, t, now):
		if e.isEmpty() {
			w.latest.delete(in, 0)
		}
		return w.aggregator.Late(in, out)
	default:
		e, slots = w.enter(in, extent{Start: t, End: t + w.gap})
	}
	p, first := pane.Floor(t, w.gap), w.firstPane(e)
	if p <= first+e.Merged {
		p = first
	}
	return w.aggregator.add(in, p, slots)
}

func (w *sessions) firstPane(e *extent) int64 { return pane.Floor(e.Start, w.gap) }

// isLate takes a time that is not in the key's latest session.
func (w *sessions) isLate(key topology.Tuple, t, now int64) bool {
	if t+w.gap <= now {
		// It is too old to start or stretch a session, but may lie within one.
		e := w.earlier.after(key, t)
		return e.isEmpty() || t < e.Start
	}
	end, ok := w.closed.Get(key)
	return ok && t < end
}

// enter returns the session that covers an extent. It makes one, or joins those that the extent overlaps.
func (w *sessions) enter(key topology.Tuple, e extent) (*extent, []slot) {
	latest, slots := w.latest.at(key, 0)
	if latest.isEmpty() || e.Start >= latest.End {
		if !latest.isEmpty() {
			w.keepEarlier(key, *latest, slots)
		}
		*latest = e
		clear(slots)
		w.ends.Set(key, pane.Time(e.End))
		return latest, slots
	}
	w.slots = append(w.slots[:0], make([]slot, len(slots))...)
	for o := w.earlier.after(key, e.Start); !o.isEmpty() && o.Start < e.End; o = w.earlier.after(key, o.End) {
		_, w.others = w.earlier.get(key, o.End, w.others[:0])
		w.join(key, &e, w.slots, o, w.others)
		w.earlier.delete(key, o.End)
		w.ends.Cancel(key, pane.Time(o.End))
	}
	if e.End <= latest.Start {
		return w.keepEarlier(key, e, w.slots)
	}
	w.join(key, latest, slots, e, w.slots)
	return latest, slots
}

func (w *sessions) keepEarlier(key topology.Tuple, e extent, slots []slot) (*extent, []slot) {
	kept, keptSlots := w.earlier.at(key, e.End)
	*kept = e
	copy(keptSlots, slots)
	w.ends.Set(key, pane.Time(e.End))
	return kept, keptSlots
}

// join makes a session take in another.
func (w *sessions) join(key topology.Tuple, e *extent, slots []slot, other extent, others []slot) {
	if other.Start < e.Start {
		e.Merged = other.Merged
	}
	e.cover(other.Start, other.End)
	w.aggregator.mergeSlots(key, w.firstPane(e), slots, others)
}

// end passes over a timer that a session has left behind.
func (w *sessions) end(key topology.Tuple, at int64, out topology.Output) error {
	var e extent
	e, w.slots = w.latest.get(key, 0, w.slots[:0])
	switch {
	case e.isEmpty():
	case at <= e.Start:
		e, w.slots = w.earlier.get(key, at, w.slots[:0])
		if !e.isEmpty() {
			w.close(key, e, out)
			w.earlier.delete(key, at)
		}
	case at >= e.End:
		w.close(key, e, out)
		w.latest.delete(key, 0)
	default:
		// A tuple that could yet stretch the session still has a pane of its own.
		latest, _ := w.latest.at(key, 0)
		w.mergePanes(key, latest, at-2*w.gap)
		w.ends.Set(key, pane.Time(e.End))
	}
	return nil
}

// mergePanes merges those that start at or before a time into the first.
func (w *sessions) mergePanes(key topology.Tuple, e *extent, through int64) {
	first := w.firstPane(e)
	for p := first + e.Merged + w.gap; p <= through; p += w.gap {
		w.aggregator.absorb(key, first, p)
		e.Merged += w.gap
	}
}

// close emits the session whose slots are in w.slots.
func (w *sessions) close(key topology.Tuple, e extent, out topology.Output) {
	w.mergePanes(key, &e, e.End-w.gap)
	w.panes[0] = w.firstPane(&e)
	w.aggregator.emit(out.Row().Tuple(key), key, e.Start, e.End, w.panes[:], w.slots)
	w.aggregator.drop(key, w.panes[0])
	if w.aggregator.Clock() == topology.Watermarks && w.aggregator.task.Watermark().UnixMilli() < e.End+w.gap {
		w.closed.Set(key, e.End)
		w.expiry.Set(key, pane.Time(e.End+w.gap))
	}
}

func (w *sessions) forget(key topology.Tuple, now int64, _ topology.Output) error {
	if end, _ := w.closed.Get(key); end+w.gap <= now {
		w.closed.Delete(key)
	}
	return nil
}
