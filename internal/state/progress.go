package state

import (
	"cmp"
	"slices"
	"sync"

	"github.com/galestream/gale/internal/wire"
)

// closedPrefix starts the name of a schedule's own table. That has a record for each key group with anything in a pane:
// the time through which its windows are closed. So a window closes once for each key, even if a checkpoint comes
// halfway through it, and then the number of tasks changes.
const closedPrefix = "__closed."

// progress says how far the windows of a task's key groups are closed. Its runs are in order, and neighbours differ.
type progress []run

type run struct {
	Groups
	// through is the latest end of a window that is closed. Never says that the groups have nothing yet.
	through int64
}

// behind returns the first of the runs that have come least far.
func (p progress) behind() run {
	return slices.MinFunc(p, func(a, b run) int { return cmp.Compare(a.through, b.through) })
}

func (p progress) of(group uint16) int64 {
	i, _ := slices.BinarySearchFunc(p, group, func(r run, group uint16) int { return int(r.To) - 1 - int(group) })
	return p[min(i, len(p)-1)].through
}

// plus appends a run that starts where the last ends.
func (p progress) plus(r run) progress {
	switch last := len(p) - 1; {
	case r.Empty():
	case last >= 0 && p[last].through == r.through:
		p[last].To = r.To
	default:
		p = append(p, r)
	}
	return p
}

// advanced returns a copy in which some groups are closed through a time at least.
func (p progress) advanced(groups Groups, through int64) (result progress) {
	for _, r := range p {
		from, to := min(max(groups.From, r.From), r.To), min(max(groups.To, r.From), r.To)
		result = result.plus(run{Groups{r.From, from}, r.through})
		result = result.plus(run{Groups{from, to}, max(r.through, through)})
		result = result.plus(run{Groups{to, r.To}, r.through})
	}
	return result
}

// groupKeys has a key for each key group: the least whole number in it. It is part of a stored format.
var groupKeys = sync.OnceValue(func() *[wire.KeyGroups][]byte {
	var keys [wire.KeyGroups][]byte
	var scratch []byte
	for n, left := int64(0), len(keys); left > 0; n++ {
		scratch = wire.AppendInt(scratch[:0], n)
		if group := groupOf(scratch); keys[group] == nil {
			keys[group] = slices.Clone(scratch)
			left--
		}
	}
	return &keys
})

func groupOf(key []byte) uint16 { return uint16(Hash(key) % wire.KeyGroups) }

// loadProgress restores it. Windows that were stored with a timer for each key, under the schedule's name, are closed
// up to the first timer in each key group at most. See Schedule.converted.
func (w *Schedule) loadProgress(name string) (err error) {
	s := w.store
	w.closed, err = NewCells[int64](s, closedPrefix+name, Options{})
	if err != nil {
		return err
	}
	through := map[uint16]int64{}
	w.converted = map[uint16]int64{}
	for e := range w.closed.All() {
		// Never would say that the group has nothing, and so no window that the first watermark has yet to close.
		through[groupOf(e.Key)] = max(e.Value, Never+1)
	}
	err = s.Take(name, func(r Record) error {
		if err := checkEntry(r.Sub, wire.Int); err != nil {
			return err
		}
		group, before := groupOf(r.Key), intOf(r.Sub)-1
		if earlier, ok := through[group]; !ok || before < earlier {
			through[group] = before
			w.converted[group] = Never
		}
		return nil
	})
	for g := s.groups.From; g < s.groups.To; g++ {
		r := run{Groups{g, g + 1}, Never}
		if at, ok := through[g]; ok {
			r.through = at
		}
		w.progress = w.progress.plus(r)
	}
	w.unsaved = len(through) > 0
	return err
}

// noteKey notes that a pane has a key with a hash.
func (w *Schedule) noteKey(hash uint64, pane int64) {
	if last := &w.lastPanes[hash%wire.KeyGroups]; pane > *last {
		*last, w.unsaved = pane, true
	}
	if w.converted != nil {
		w.noteClosedWindows(uint16(hash%wire.KeyGroups), pane)
	}
}

func (w *Schedule) noteClosedWindows(group uint16, pane int64) {
	for closed, ok := w.converted[group]; ok; {
		w.converted[group] = closed
		_, closed, ok = w.windows(pane, closed)
		ok = ok && closed <= w.progress.of(group)
	}
}

// saveProgress comes before a checkpoint.
func (w *Schedule) saveProgress() {
	w.plan()
	if !w.unsaved {
		return
	}
	w.unsaved = false
	for _, r := range w.progress {
		for g := r.From; g < r.To; g++ {
			key := groupKeys()[g]
			if len(w.panes) == 0 || w.lastPanes[g] < w.panes[0] {
				w.closed.Delete(key, nil)
			} else if saved, ok := w.closed.Peek(key, nil); !ok || saved != r.through {
				w.closed.At(key, nil).Value = r.through
			}
		}
	}
}
