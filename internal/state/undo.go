package state

import (
	"fmt"
	"slices"
)

// keptUndoLog is the longest undo log that a table keeps for its next call.
const keptUndoLog = 1024

// callLog is what a table has done in a call.
type callLog[V any] struct {
	// undoLog has the cells that were changed in the call with the number partInfo.call, as they were.
	undoLog []undoEntry[V]
	// loans and taken are of the call in progress. loans has the values that it has read, and taken is how much of
	// the list of changed cells it has been through.
	loans []loan
	taken int
}

type undoEntry[V any] struct {
	was  Cell[V]
	slot slot
}

// loan is a value that the caller could change unseen, with its fingerprint at the time.
type loan struct {
	slot        slot
	fingerprint uint64
}

// logOld records a cell as it is, for undo.
func (t *Cells[V]) logOld(c *Cell[V], i slot) {
	if s := t.store; t.call != s.call {
		t.call, s.written = s.call, s.call
		t.undoLog = t.undoLog[:0]
	}
	t.undoLog = append(t.undoLog, undoEntry[V]{*c, i})
}

// save comes before the caller is given a cell to change.
func (t *Cells[V]) save(c *Cell[V], i slot) {
	if t.codec.detached {
		t.logOld(c, i)
	} else if c.flags&aliased == 0 {
		t.saveToDetach(c, i)
	}
}

// saveToDetach is save for a value that must be detached when the call ends.
func (t *Cells[V]) saveToDetach(c *Cell[V], i slot) {
	t.logOld(c, i)
	if t.present(c) {
		t.decode(c)
	}
	c.flags |= aliased | decoded
	t.settleLater()
}

// lend comes before the caller is given a value that points to the cell's memory.
func (t *Cells[V]) lend(c *Cell[V], i slot) {
	t.decode(c)
	if c.flags&(lent|aliased) == 0 {
		c.flags |= lent
		t.loans = append(t.loans, loan{i, t.codec.survey(&c.Value).fingerprint})
		t.settleLater()
	}
}

// checkLoans makes a write of each loan that the call has changed.
func (t *Cells[V]) checkLoans() {
	for _, l := range t.loans {
		c := t.at(l.slot)
		if c.flags&(live|aliased) == live && t.codec.survey(&c.Value).fingerprint != l.fingerprint {
			t.save(c, l.slot)
			t.mark(c, l.slot, dirty|unsaved)
		}
		c.flags &^= lent
	}
	t.loans = t.loans[:0]
}

func (t *Cells[V]) undo() {
	t.checkLoans()
	t.untake()
	if t.call != t.store.call {
		return
	}
	for _, before := range slices.Backward(t.undoLog) {
		c, was := t.at(before.slot), &before.was
		c.id, c.idLen, c.keyLen = was.id, was.idLen, was.keyLen
		c.flags &^= aliased | decoded
		if was.flags&live == 0 {
			t.setDeleted(c, before.slot)
			continue
		}
		c.Value, c.time = was.Value, was.time
		if t.encoded {
			c.Value = *new(V)
		}
		t.setLive(c, before.slot)
		t.mark(c, before.slot, t.touched)
	}
}

// detachValues gives each value that the call could change memory of its own. Until now it may have pointed into the
// tuple, whose frame is about to be reused, or into anything else of the caller's. It cannot be done any sooner, since
// At hands out a pointer.
func (t *Cells[V]) detachValues() {
	t.checkLoans()
	if t.call != t.store.call || t.codec.detached {
		return
	}
	for i := range t.undoLog {
		c := t.at(t.undoLog[i].slot)
		if c.flags&(aliased|live) == aliased|live {
			t.store.fail(t.name, t.detach(c))
		}
		c.flags &^= aliased
	}
}

func (t *Cells[V]) detach(c *Cell[V]) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("copying a value panicked: %v", cause)
		}
	}()
	err = t.codec.detach(&c.Value)
	if err != nil || !t.encoded {
		return err
	}
	t.buf, err = t.codec.encode(t.buf[:0], &c.Value)
	if err != nil {
		return err
	}
	_, spelling := t.splitBlob(c)
	t.setBlob(c, t.buf, spelling)
	return nil
}

func (t *Cells[V]) setBlob(c *Cell[V], value, spelling []byte) {
	key, sub := t.split(c)
	t.fill(c, key, sub, value, spelling)
	t.noteGrowth()
}

// forgetCalls frees what past calls have left in the logs.
func (t *Cells[V]) forgetCalls() {
	if cap(t.undoLog) > keptUndoLog || cap(t.loans) > keptUndoLog {
		t.undoLog, t.loans = nil, nil
	}
	clear(t.undoLog[:cap(t.undoLog)])
	if cap(t.buf) > maxBlock {
		t.buf = nil
	}
}
