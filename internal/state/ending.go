package state

import (
	"bytes"

	"github.com/galestream/gale/internal/wire"
)

const (
	// maxFollowUps is how many a key may set in a row, unless its state shrinks as it goes.
	maxFollowUps = 32
	// A wait is a firing that neither emits nor changes a value, as when it looks whether a session is over. So many
	// in a row for one key, and so many in all for a table, do not count towards maxFollowUps.
	maxKeyWaits, maxWaits = 1000, 1 << 20
)

// ending is the state of a table of timers whose input has ended.
//
// The timers that were set by then all fire, and so does any that a firing sets for no later than the last of them.
// One that a firing sets for later is a follow-up. It fires too, so that a session can run to its end, unless it looks
// periodic. Then it is parked: it stays stored, but is not due.
type ending struct {
	// last is the time of the last timer that was set when the input ended. horizon is how far timers are due.
	last, horizon int64
	// chains is by key.
	chains map[string]chain
	waits  int
}

// chain follows the firings of one key that have set follow-ups.
type chain struct {
	// next is the time that the last firing set in its own table, and step is how far ahead that was.
	next, step int64
	// growth is the bytes that they have added to the state, and least is the lowest that has been. Since then there
	// have been so many waits, and length other firings.
	growth, least, length, waits int
}

// Expedite makes all the timers and windows of one kind due, because their input has ended.
func (s *Store) Expedite(event bool) {
	last := Never
	for _, a := range s.alarms {
		if a.inEventTime() == event {
			last = max(last, a.last())
		}
	}
	for _, a := range s.alarms {
		if a.inEventTime() == event {
			a.expedite(last)
		}
	}
}

// last leaves out the timers for the end of time, which a periodic one would take for ever to reach.
func (t *Timers) last() int64 {
	cells, last := t.cells, Never
	for _, c := range cells.all() {
		if c.flags&live != 0 && c.time != endOfTime {
			last = max(last, c.time)
		}
	}
	cells.store.fail(cells.name, cells.scanDisk(cells.disk.time(last), cells.disk.time(endOfTime), true, func(r Record) bool {
		c, _ := cells.find(cells.idFor(r.Key, r.Sub))
		if c == nil {
			last = r.Time
		}
		return c != nil
	}))
	return last
}

func (t *Timers) expedite(last int64) {
	t.ending = &ending{last: last, horizon: last, chains: map[string]chain{}}
	if t.firstOnDisk != Forever && t.lastOnDisk == endOfTime {
		t.ending.horizon = endOfTime
	}
	for _, c := range t.cells.all() {
		c.flags &^= parked | later
		if c.flags&live != 0 {
			t.ending.horizon = max(t.ending.horizon, c.time)
		}
	}
	t.requeue()
}

// followUp is one that the firing in progress has set.
type followUp struct {
	table *Timers
	cell  *Cell[struct{}]
}

// judgeFollowUps comes after a timer of t has fired. It lets the follow-ups fire too, or parks them.
func (t *Timers) judgeFollowUps(fired *Cell[struct{}], emitted bool) {
	s := t.cells.store
	changed, growth := s.effect()
	// The other clock's input may have ended before this one's.
	e := t.ending
	if e == nil {
		e = &ending{chains: map[string]chain{}}
	}
	past := e.chains[string(t.cells.keyOf(fired))]
	now := chain{growth: past.growth + growth, least: past.least, length: past.length, waits: past.waits}
	shrank := now.growth < now.least
	switch {
	case shrank:
		now.least, now.length, now.waits = now.growth, 0, 0
	case t.ending != nil && fired.flags&later == 0:
		// A key may have any number of these.
	case !emitted && !changed && now.waits < maxKeyWaits && e.waits < maxWaits:
		now.waits++
		e.waits++
	default:
		now.length++
	}
	for _, timer := range s.followUps {
		c, periodic := timer.cell, now.length >= maxFollowUps
		if c.flags&live == 0 {
			continue
		}
		if timer.table == t {
			now.next, now.step = c.time, c.time-fired.time
			steady := past.next == fired.time && past.step == now.step && !shrank
			periodic = periodic || emitted && (!changed || steady)
		}
		if periodic {
			c.flags |= parked
		} else {
			timer.table.ending.horizon = max(timer.table.ending.horizon, c.time)
		}
	}
	e.chains[string(t.cells.keyOf(fired))] = now
}

// effect reports whether the call in progress has changed any value, and how many bytes that has added. Timers do not count.
func (s *Store) effect() (changed bool, growth int) {
	for _, p := range s.parts {
		c, g := p.effect()
		changed, growth = changed || c, growth+g
	}
	return changed, growth
}

func (t *Cells[V]) effect() (changed bool, growth int) {
	t.checkLoans()
	if t.call != t.store.call || t.timers != nil {
		return false, 0
	}
	seen := map[slot]bool{}
	for i := range t.undoLog {
		before := &t.undoLog[i]
		if seen[before.slot] {
			continue
		}
		seen[before.slot] = true
		was, is := t.canonical(&before.was), t.canonical(t.at(before.slot))
		changed, growth = changed || !bytes.Equal(was, is), growth+len(is)-len(was)
	}
	return changed, growth
}

// canonical returns a record in a form that does not depend on the order of a map.
func (t *Cells[V]) canonical(c *Cell[V]) []byte {
	if c.flags&live == 0 {
		return nil
	}
	encoded, _ := t.splitBlob(c)
	if !t.encoded || c.flags&aliased != 0 {
		var err error
		encoded, err = t.codec.encode(nil, &c.Value)
		if err != nil {
			return nil // The next checkpoint reports it.
		}
	}
	return wire.AppendKey(bytes.Clone(t.idOf(c)), encoded)
}
