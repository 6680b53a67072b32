package state

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/host"
)

// keptSaved is the longest list of saved values that a table keeps for its next call.
const keptSaved = 1024

// save records a cell as it is, for undo.
func (t *Cells[V]) save(c *Cell[V]) {
	if s := t.store; t.call != s.call {
		t.call, s.written = s.call, s.call
		t.saved, t.encoded = t.saved[:0], t.encoded[:0]
		if t.saved == nil {
			t.saved = make([]saved[V], 0, 8) // It fills whole cache lines.
		}
	}
	if t.codec.flat {
		t.saved = append(t.saved, saved[V]{cell: c, value: c.Value, time: c.time, live: c.flags&live != 0})
	} else if n := len(t.saved); n == 0 || t.saved[n-1].cell != c {
		t.saveEncoded(c)
	}
}

func (t *Cells[V]) saveEncoded(c *Cell[V]) {
	before := saved[V]{cell: c, time: c.time, from: len(t.encoded), live: c.flags&live != 0}
	if before.live {
		var err error
		t.encoded, err = t.codec.encode(t.encoded, &c.Value)
		if err != nil {
			panic(host.Misuse{Err: fmt.Errorf("a value of the state %q cannot be stored: %w", t.title, err)})
		}
	}
	before.to = len(t.encoded)
	if len(t.saved) == 0 {
		t.store.borrowers = append(t.store.borrowers, t)
	}
	c.flags |= borrowed
	t.saved = append(t.saved, before)
}

func (t *Cells[V]) undo() {
	if t.call != t.store.call {
		return
	}
	for _, before := range slices.Backward(t.saved) {
		c := before.cell
		if !before.live {
			t.kill(c)
			continue
		}
		c.Value, c.time = before.value, before.time
		if !t.codec.flat {
			_ = t.codec.decode(t.encoded[before.from:before.to], &c.Value) // it was encoded from the same type
		}
		t.revive(c)
		t.mark(c, t.touched)
	}
}

func (t *Cells[V]) tidy() {
	for c := range t.expiry.due(t.store.Now) {
		t.kill(c)
	}
	if cap(t.saved) > keptSaved {
		t.saved, t.encoded = nil, nil
	}
	clear(t.saved[:cap(t.saved)])
	t.sweep()
	if len(t.changed) > 2*t.alive {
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
	if 2*t.deaths <= len(t.dirty) {
		return
	}
	t.deaths, t.dirty = 0, slices.DeleteFunc(t.dirty, func(c *Cell[V]) bool {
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
			t.resize(c, len(buf))
			c.flags |= stored
		}
		yield(Record{Key: buf[:c.keyLen], Sub: buf[c.keyLen:len(c.id)], Value: buf[len(c.id):], Time: c.time})
	}
	clear(t.dirty)
	if cap(t.dirty) > 4*len(t.dirty)+keptSaved {
		t.dirty = nil
	}
	t.dirty, t.deaths = t.dirty[:0], 0
	return nil
}

func (t *Cells[V]) find(key []byte, yield func(sub, value []byte)) error {
	cells := t.Of(key)
	if c := t.lookUp(key, nil); t.present(c) {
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
