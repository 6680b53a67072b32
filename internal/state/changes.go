package state

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/host"
)

// A table keeps track of its changes twice: for Undo, in a log of the call in progress, and for the next checkpoint,
// in a list of dirty cells.

// keptUndoLog is the longest undo log that a table keeps for its next call.
const keptUndoLog = 1024

// undoEntry is a cell as it was before a call changed it.
type undoEntry[V any] struct {
	cell  *Cell[V]
	value V
	time  int64
	// from and to place the value in Cells.encoded, if a copy would share memory with it.
	from, to int
	live     bool
}

// save records a cell as it is, for undo.
func (t *Cells[V]) save(c *Cell[V]) {
	if s := t.store; t.call != s.call {
		t.call, s.written = s.call, s.call
		t.undoLog, t.respelled = t.undoLog[:0], t.respelled[:0]
		if t.undoLog == nil {
			t.undoLog = make([]undoEntry[V], 0, 8) // It fills whole cache lines.
		}
	}
	if t.codec.detached {
		t.undoLog = append(t.undoLog, undoEntry[V]{cell: c, value: c.Value, time: c.time, live: c.flags&live != 0})
	} else if n := len(t.undoLog); n == 0 || t.undoLog[n-1].cell != c {
		t.saveToDetach(c)
	}
}

// saveToDetach is save for a value that must be detached when the call ends.
func (t *Cells[V]) saveToDetach(c *Cell[V]) {
	if len(t.undoLog) == 0 {
		t.encoded = t.encoded[:0]
		t.store.toDetach = append(t.store.toDetach, t)
	}
	before := undoEntry[V]{cell: c, time: c.time, from: len(t.encoded), live: c.flags&live != 0}
	if t.codec.flat {
		before.value = c.Value
	} else if before.live {
		var err error
		t.encoded, err = t.codec.encode(t.encoded, &c.Value)
		if err != nil {
			panic(host.Misuse{Err: fmt.Errorf("a value of the state %q cannot be stored: %w", t.tableName, err)})
		}
	}
	before.to = len(t.encoded)
	c.flags |= aliased
	t.undoLog = append(t.undoLog, before)
}

func (t *Cells[V]) undo() {
	if t.call != t.store.call {
		return
	}
	for _, r := range slices.Backward(t.respelled) {
		t.setSpelling(r.cell, r.was)
	}
	for _, before := range slices.Backward(t.undoLog) {
		c := before.cell
		if !before.live {
			t.setDeleted(c)
			continue
		}
		c.Value, c.time = before.value, before.time
		if !t.codec.flat {
			_ = t.codec.decode(t.encoded[before.from:before.to], &c.Value) // it was encoded from the same type
		}
		t.setLive(c)
		t.mark(c, t.touched)
	}
}

func (t *Cells[V]) tidy() {
	t.expire()
	if cap(t.undoLog) > keptUndoLog {
		t.undoLog, t.encoded = nil, nil
	}
	clear(t.undoLog[:cap(t.undoLog)])
	t.respelled = nil
	t.sweep()
	if len(t.changed) > 2*t.liveCells {
		t.changed = slices.DeleteFunc(t.changed, func(c *Cell[V]) bool {
			if c.flags&live == 0 {
				c.flags &^= changed
			}
			return c.flags&live == 0
		})
	}
}

// sweep frees the cells that were deleted and never stored, once there are enough. Otherwise only a checkpoint would.
// The call in progress must not have changed the table.
func (t *Cells[V]) sweep() {
	if 2*t.deletions <= len(t.dirty) {
		return
	}
	t.deletions, t.dirty = 0, slices.DeleteFunc(t.dirty, func(c *Cell[V]) bool {
		if c.flags&(live|stored) != 0 {
			return false
		}
		t.forget(c)
		return true
	})
}

func (t *Cells[V]) markAllChanged() {
	for _, c := range t.cells {
		t.mark(c, dirty)
	}
}

func (t *Cells[V]) resize(c *Cell[V], size int) {
	t.bytes += int64(size) - int64(c.size)
	c.size = uint32(size)
}

func (t *Cells[V]) changes(yield func(Record)) (err error) {
	if t.broken != nil {
		return t.broken
	}
	var buf []byte
	for _, c := range t.dirty {
		c.flags &^= dirty
		buf = append(buf[:0], c.id...)
		if c.flags&live == 0 {
			t.forget(c)
			t.resize(c, 0)
			if c.flags&stored == 0 {
				continue
			}
		} else {
			buf, err = t.codec.encode(buf, &c.Value)
			if err != nil {
				return err
			}
			if size := len(buf) - len(c.id); size > MaxValueSize {
				return fmt.Errorf("one value has %d bytes, and the limit is %d; divide it up with a Table", size, MaxValueSize)
			}
			buf = append(buf, t.spellings[c]...)
			t.resize(c, len(buf))
			c.flags |= stored
		}
		yield(Record{Key: buf[:c.keyLen], Sub: buf[c.keyLen:len(c.id)], Value: buf[len(c.id):], Time: c.time})
	}
	clear(t.dirty)
	if cap(t.dirty) > 4*len(t.dirty)+keptUndoLog {
		t.dirty = nil
	}
	t.dirty, t.deletions = t.dirty[:0], 0
	return nil
}

func (t *Cells[V]) find(key []byte, yield func(sub, value []byte)) error {
	cells := t.Of(key)
	if c := t.lookUp(key, nil); t.Present(c) {
		cells = append(cells, c)
	}
	for _, c := range cells {
		value, err := t.codec.encode(nil, &c.Value)
		if err != nil {
			return err
		}
		yield([]byte(c.Sub()), value)
	}
	return nil
}

// detachValues gives each value that the call has used memory of its own. Until now it may have pointed into the tuple,
// whose frame is about to be reused, or into anything else of the caller's. It cannot be done any sooner, since At
// hands out a pointer.
func (t *Cells[V]) detachValues() {
	for _, before := range t.undoLog {
		if c := before.cell; c.flags&aliased != 0 {
			c.flags &^= aliased
			if err := t.codec.detach(&c.Value); err != nil && t.broken == nil {
				t.broken = err
			}
		}
	}
}
