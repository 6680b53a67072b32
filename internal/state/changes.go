package state

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
)

// record returns a live cell in its stored form, without the pane. It is valid until the next.
func (t *Cells[V]) record(c *Cell[V]) (r Record, err error) {
	r.Key, r.Sub = t.split(c)
	r.Value, r.Time = t.blobOf(c), c.time
	if !t.encoded {
		t.buf, err = t.codec.encode(t.buf[:0], &c.Value)
		t.buf = append(t.buf, r.Value...)
		r.Value = t.buf
	}
	if len(r.Value) > MaxValueSize {
		return r, fmt.Errorf("one value has %d bytes, and the limit is %d; divide it up with a Table or a List", len(r.Value), MaxValueSize)
	}
	return r, err
}

func sizeOf(r Record) int {
	if len(r.Value) == 0 {
		return 0
	}
	return len(r.Key) + len(r.Sub) + len(r.Value)
}

func (t *Cells[V]) resize(c *Cell[V], size int) {
	t.bytes += int64(size) - int64(c.size)
	c.size = uint32(size)
}

// change returns a cell as a record, which has no Value if it is deleted, and notes its size.
func (t *Cells[V]) change(c *Cell[V]) (r Record, err error) {
	if c.flags&live != 0 {
		r, err = t.record(c)
	} else {
		r.Key, r.Sub = t.split(c)
	}
	t.resize(c, sizeOf(r))
	return r, err
}

// report passes on the change of a dirty cell, unless it is the deletion of what no checkpoint has.
func (t *Cells[V]) report(c *Cell[V], r Record, yield func(string, Record)) {
	if c.flags&(live|stored) != 0 {
		t.pass(r, yield)
	}
	c.flags &^= dirty | stored
	if c.flags&live != 0 {
		c.flags |= stored
	}
}

// pass gives a record to a checkpoint, if it is this task's to store.
func (t *Cells[V]) pass(r Record, yield func(string, Record)) {
	if t.transient || Shared(t.name) && !t.store.Owns(r.Key) {
		return
	}
	t.everStored = true
	yield(t.name, t.inPane(r))
}

func (t *Cells[V]) inPane(r Record) Record {
	switch {
	case len(t.pane) == 0:
	case len(r.Sub) == 0:
		r.Sub = t.pane
	default:
		r.Sub = t.idFor(t.pane, r.Sub)
	}
	return r
}

func (t *Cells[V]) changes(all bool, yield func(string, Record)) error {
	if all {
		for i, c := range t.all() {
			t.mark(c, i, dirty)
		}
		err := t.scanDisk(t.disk.first(), t.disk.end(), false, func(r diskRecord) bool {
			if c, _ := t.find(t.idFor(r.Key, r.Sub)); c == nil {
				t.pass(r.Record, yield)
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	for _, i := range t.dirty {
		c := t.at(i)
		r, err := t.change(c)
		if err != nil {
			return err
		}
		t.report(c, r, yield)
	}
	if cap(t.dirty) > 4*len(t.dirty)+keptUndoLog || len(t.pane) > 0 {
		t.dirty = nil
	}
	t.dirty = t.dirty[:0]
	// Until now, deleted cells that a checkpoint had may have had to stay.
	t.deletions = t.count + t.spilledRecords - t.records
	t.settleLater()
	return nil
}

func (t *Cells[V]) read(key []byte, yield func(string, Record)) (err error) {
	show := func(sub []byte) {
		if c, _ := t.lookUp(key, sub); t.present(c) && err == nil {
			var r Record
			r, err = t.record(c)
			value, _ := r.Split()
			r = t.inPane(Record{Key: key, Sub: sub, Value: bytes.Clone(value)})
			r.Sub = bytes.Clone(r.Sub)
			yield(t.name, r)
		}
	}
	switch {
	case t.options.items != nil:
		for sub := range t.chunksOf(key) {
			show(sub)
		}
	case t.options.Subs:
		for sub := range t.Scan(key, nil, false) {
			show(sub)
		}
	default:
		show(nil)
	}
	return err
}

// Changed yields the records that were written since they were last yielded, and are still there.
func (t *Cells[V]) Changed() iter.Seq[Entry[V]] {
	return func(yield func(Entry[V]) bool) {
		t.settleLater()
		if !t.changedOnDisk(yield) {
			return
		}
		for end := len(t.changed); t.taken < end; {
			c := t.at(t.changed[t.taken])
			t.taken++
			due := c.flags&changed != 0 && t.present(c)
			c.flags &^= changed
			if !due {
				continue
			}
			t.store.written = t.store.call
			if !yield(t.entryOf(c)) {
				return
			}
		}
	}
}

// untake has Changed yield again what the call in progress has had from it.
func (t *Cells[V]) untake() {
	for _, i := range t.changed[:t.taken] {
		t.at(i).flags |= changed
	}
	t.taken, t.disk.taken = 0, nil
}

// forgetTaken makes final what the call in progress has had from Changed.
func (t *Cells[V]) forgetTaken() {
	if t.taken > 0 {
		t.changed = slices.Delete(t.changed, 0, t.taken)
		t.taken = 0
	}
	if t.disk.taken != nil {
		t.store.fail(t.name, t.store.disk.DeleteRange(t.disk.end(), t.disk.taken))
		t.disk.hasChanged = !bytes.Equal(t.disk.taken, t.disk.changedEnd())
		t.disk.taken = nil
	}
}
