package state

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
)

// Windows returns the first window that holds a pane and ends after a time, if there is one.
type Windows func(pane, after int64) (start, end int64, ok bool)

// Schedule closes windows for each key that has anything in their panes, and drops a pane after its last window.
// A window closes in steps of some key groups, each a call of its own.
type Schedule struct {
	store   *Store
	event   bool
	windows Windows
	close   func(key host.Tuple, start, end int64, out host.Output) error
	members []paned
	// stepCells is the constant, but in tests.
	stepCells int
	// panes lists those of all the members, in order. lastPanes has the last that each key group has been in.
	panes     []int64
	lastPanes [wire.KeyGroups]int64

	progress progress
	// closed has the progress as it is stored, unless unsaved is set. furthest is that of the run which is ahead.
	closed   *Cells[int64]
	unsaved  bool
	furthest int64
	// converted has, until the task has opened, the key groups that were stored with timers. The first of those may be
	// far ahead of time. So each group has the last window that is known to be closed: an earlier one of its panes.
	converted map[uint16]int64
	// horizon is how far windows are due because the input has ended.
	horizon  int64
	openedAt int64

	// due is the next window and the groups that it is next to close for, if planned is set. With none, it ends Forever.
	due struct {
		start, end int64
		groups     Groups
	}
	planned bool
	// stepped has the groups of the last step, unless it was undone. stepCall is its call.
	stepped  Groups
	stepCall uint64

	// The rest is of the step in progress. closing has the cells of the key that it has come to.
	cursors []cursor
	hits    []hit
	buckets []int32
	keys    []foundKey
	closing []hit
	key     host.Input
}

// NewSchedule adds a schedule to a store, which follows its Watermark if event is set, and else its Now. onClose may be nil.
func NewSchedule(s *Store, name string, event bool, windows Windows, onClose func(key host.Tuple, start, end int64, out host.Output) error) (*Schedule, error) {
	w := &Schedule{store: s, event: event, windows: windows, close: onClose, stepCells: stepCells, openedAt: s.clock(event), horizon: Never, furthest: Forever}
	for g := range w.lastPanes {
		w.lastPanes[g] = Never
	}
	s.alarms, s.schedules = append(s.alarms, w), append(s.schedules, w)
	return w, w.loadProgress(name)
}

// Closed returns a time through which the windows of a key are closed, or about to be.
func (w *Schedule) Closed(key func() []byte) int64 {
	now := w.now()
	if w.furthest <= now {
		return now
	}
	return max(now, w.progress.of(groupOf(key())))
}

// now differs from the store's clock once the input has ended, when it is Forever.
func (w *Schedule) now() int64 {
	if w.event {
		return w.store.Watermark
	}
	return w.store.Now
}

func (w *Schedule) add(pane int64) {
	if i, found := slices.BinarySearch(w.panes, pane); !found {
		w.panes, w.planned = slices.Insert(w.panes, i, pane), false
	}
}

// open comes before a member makes a pane during a call.
func (w *Schedule) open(pane int64) {
	s := w.store
	if _, found := slices.BinarySearch(w.panes, pane); found {
		return
	}
	// The windows that time has passed with nothing in them are closed too, and must not take in this pane. While the
	// task opens, time says nothing about the panes that are being migrated.
	if s.restored == nil {
		w.catchUp()
		now := s.clock(w.event)
		if w.firstEnd() > now {
			w.advance(s.groups, now)
		}
		if _, _, ok := w.windows(pane, w.progress.behind().through); !ok {
			panic(host.Misuse{Err: fmt.Errorf("the pane %d was used, but all its windows have closed", pane)})
		}
	}
	w.add(pane)
}

// firstEnd returns the end of the next window to close, or Forever.
func (w *Schedule) firstEnd() int64 {
	through := w.progress.behind().through
	for _, pane := range w.panes {
		if _, end, ok := w.windows(pane, through); ok {
			return end
		}
	}
	return Forever
}

func (w *Schedule) advance(groups Groups, through int64) {
	w.progress = w.progress.advanced(groups, through)
	w.furthest = max(w.furthest, through)
	w.planned, w.unsaved = false, true
}

// catchUp takes in the last step, once it has been kept. The first time, it closes the groups that were restored with
// nothing through the time that the task started from. That may have been put back since it opened.
func (w *Schedule) catchUp() {
	if w.furthest == Forever {
		var started progress
		w.furthest = Never
		start := min(w.openedAt, w.now())
		for g := w.store.groups.From; g < w.store.groups.To; g++ {
			r := run{Groups{g, g + 1}, w.progress.of(g)}
			if closed, ok := w.converted[g]; ok {
				r.through = max(min(r.through, start), closed)
			} else if r.through == Never {
				r.through = start
			}
			started, w.furthest = started.plus(r), max(w.furthest, r.through)
		}
		w.progress, w.converted = started, nil
	}
	if !w.stepped.Empty() && w.stepCall != w.store.call {
		w.advance(w.stepped, w.due.end)
		w.stepped = Groups{}
	}
}

func (w *Schedule) undo() {
	if w.stepCall == w.store.call {
		w.stepped = Groups{}
	}
}

// plan drops the panes that are done with, and finds the next window. It comes between calls.
func (w *Schedule) plan() {
	w.catchUp()
	if w.planned {
		return
	}
	behind := w.progress.behind()
	w.planned, w.due.groups, w.due.end = true, behind.Groups, Forever
	for len(w.panes) > 0 {
		if start, end, ok := w.windows(w.panes[0], behind.through); ok {
			w.due.start, w.due.end = start, end
			return
		}
		for _, m := range w.members {
			m.drop(w.panes[0])
		}
		w.panes, w.unsaved = w.panes[1:], true
	}
}

func (w *Schedule) inEventTime() bool { return w.event }

func (w *Schedule) next() (at, horizon int64) {
	w.plan()
	return w.due.end, w.horizon
}

func (w *Schedule) last() int64 {
	w.plan()
	last := Never
	for through := w.progress.behind().through; len(w.panes) > 0; {
		_, end, ok := w.windows(w.panes[len(w.panes)-1], through)
		if !ok {
			break
		}
		last, through = end, end
	}
	return last
}

func (w *Schedule) expedite(last int64) { w.horizon = last }

// Clock implements Alarm.
func (w *Schedule) Clock() int64 {
	if w.event {
		return Never
	}
	return w.due.end
}
