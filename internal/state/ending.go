package state

import (
	"bytes"
	"cmp"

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
	// number counts the endings, since a tuple that is retried can start the input again.
	number int64
	// chains is by key, and nil until there is one.
	chains *Cells[chain]
	waits  int
}

// packMarks returns a timer's marks as the disk keeps them. They hold only for this ending, which may be nil.
func (e *ending) packMarks(all flags) int64 {
	if e == nil {
		return 0
	}
	return e.number<<16 | int64(all&(later|parked))
}

func (e *ending) unpackMarks(packed int64) flags {
	if e == nil || packed>>16 != e.number {
		return 0
	}
	return flags(packed)
}

// chain follows the firings of one key that have set follow-ups.
type chain struct {
	// Next is the time that the last firing set in its own table, and Step is how far ahead that was.
	Next, Step int64
	// Growth is the bytes that they have added to the state, and Least is the lowest that has been. Since then there
	// have been so many Waits, and Length other firings.
	Growth, Least, Length, Waits int
}

// chainOf returns a key's chain, to be changed before the call ends.
func (e *ending) chainOf(s *Store, key []byte) *chain {
	if e.chains == nil {
		const name = "__chains"
		codec, err := codecOf[chain]()
		s.mustRead(name, err)
		e.chains = newCells(s, name, codec, Options{})
		e.chains.pinned, e.chains.transient = false, true
	}
	return &e.chains.At(key, nil).Value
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
	cells.store.fail(cells.name, cells.scanDisk(cells.disk.time(last), cells.disk.time(endOfTime), true, func(r diskRecord) bool {
		c, _ := cells.find(cells.idFor(r.Key, r.Sub))
		if c == nil {
			last = r.Time
		}
		return c != nil
	}))
	return last
}

func (t *Timers) expedite(last int64) {
	past := cmp.Or(t.ending, new(ending))
	if past.chains != nil {
		past.chains.free()
	}
	t.ending = &ending{last: last, horizon: last, number: past.number + 1}
	if t.cells.spilledRecords > 0 {
		// Those that were parked are due again.
		t.firstOnDisk, t.nextOnDisk = Never, nil
		if t.lastOnDisk == endOfTime {
			t.ending.horizon = endOfTime
		}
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
	e, kept := t.ending, new(chain)
	if e == nil {
		e = new(ending)
	} else {
		kept = e.chainOf(s, t.cells.keyOf(fired))
	}
	past := *kept
	now := chain{Growth: past.Growth + growth, Least: past.Least, Length: past.Length, Waits: past.Waits}
	shrank := now.Growth < now.Least
	switch {
	case shrank:
		now.Least, now.Length, now.Waits = now.Growth, 0, 0
	case t.ending != nil && fired.flags&later == 0:
		// A key may have any number of these.
	case !emitted && !changed && now.Waits < maxKeyWaits && e.waits < maxWaits:
		now.Waits++
		e.waits++
	default:
		now.Length++
	}
	for _, timer := range s.followUps {
		c, periodic := timer.cell, now.Length >= maxFollowUps
		if c.flags&live == 0 {
			continue
		}
		if timer.table == t {
			now.Next, now.Step = c.time, c.time-fired.time
			steady := past.Next == fired.time && past.Step == now.Step && !shrank
			periodic = periodic || emitted && (!changed || steady)
		}
		if periodic {
			c.flags |= parked
		} else {
			timer.table.ending.horizon = max(timer.table.ending.horizon, c.time)
		}
	}
	*kept = now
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
