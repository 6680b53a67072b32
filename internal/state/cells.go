package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"golang.org/x/sys/cpu"
)

// MaxValueSize bounds one encoded value.
const MaxValueSize = 64 << 20

type flags uint8

const (
	// live is clear in a cell that was deleted, and is kept only until a checkpoint has recorded that.
	live flags = 1 << iota
	// dirty, changed and queued say that the cell is in the list of that name.
	dirty
	changed
	queued
	// stored says that a checkpoint has the cell.
	stored
	// borrowed says that the call in progress has reached the value, which may now share memory with anything.
	borrowed
	// parked says that a timer is not due, although its input has ended.
	parked
	// original says that a timer was set before its input ended.
	original
)

// Cell is one record in memory.
type Cell[V any] struct {
	Value V
	// id is the key followed by the sub-key.
	id   string
	time int64
	// size is that of the stored record.
	keyLen, size uint32
	// place is the cell's index in its key's list, or in a heap of timers.
	place int32
	flags flags
}

// Key returns the cell's key.
func (c *Cell[V]) Key() string { return c.id[:c.keyLen] }

// Sub returns the cell's sub-key.
func (c *Cell[V]) Sub() string { return c.id[c.keyLen:] }

// Options say what a table does besides holding values.
type Options struct {
	// TTL is how many milliseconds a value lasts after its last change. 0 is for ever.
	TTL int64
	// TrackChanges enables Changed.
	TrackChanges bool
	// Subs enables Of.
	Subs bool
	// Entries is the kind of a restored record's sub-key, which is wire.Invalid if it must have none.
	Entries wire.Kind
	// DropFields lists the paths of the fields that restored values may have and the type may lack.
	DropFields []string
	Migrations []Migration
}

// anyEntries is the Options.Entries of Gale's own tables, which are not checked.
const anyEntries = ^wire.Kind(0)

// Cells is a table of values.
type Cells[V any] struct {
	_       cpu.CacheLinePad
	store   *Store
	title   string
	options Options
	codec   codec[V]
	cells   map[string]*Cell[V]
	hot     hot[V]
	alive   int
	bytes   int64

	// touched are the flags of a cell that a change need not enter in any list.
	touched        flags
	dirty, changed []*Cell[V]
	// deaths counts the deletions since dirty was last searched for them.
	deaths int
	expiry expiry[V]
	// byKey has the live cells of each key, if there are sub-keys. watch is told when a cell's life begins and ends.
	byKey map[string][]*Cell[V]
	watch func(c *Cell[V], born bool)

	// saved is what call has changed, as it was before.
	call    uint64
	saved   []saved[V]
	encoded []byte
	id      []byte

	// broken is why a value could not be copied.
	broken   error
	ofTimers bool
	_        cpu.CacheLinePad
}

type saved[V any] struct {
	cell  *Cell[V]
	value V
	time  int64
	// from and to place the value in Cells.encoded, if a copy would share memory with it.
	from, to int
	live     bool
}

// NewCells adds a table to a store, with its restored records.
func NewCells[V any](s *Store, name string, options Options) (*Cells[V], error) {
	t := &Cells[V]{options: options}
	if options.Subs {
		t.byKey, t.watch = map[string][]*Cell[V]{}, t.index
	}
	return t, t.open(s, name)
}

func (t *Cells[V]) open(s *Store, name string) (err error) {
	t.store, t.title, t.touched = s, name, live|dirty
	t.hot, t.id = make(hot[V], fewestHot), make([]byte, 0, 64)
	if t.options.TrackChanges {
		t.touched |= changed
	}
	t.codec, err = codecOf[V]()
	if err != nil {
		return fmt.Errorf("the state %q cannot be stored: %w", name, err)
	}
	if err := s.add(t); err != nil {
		return err
	}
	if Reserved(name) {
		t.options.Entries = anyEntries
	}
	return t.load()
}

func (t *Cells[V]) name() string { return t.title }

func (t *Cells[V]) size() (int, int64) { return t.alive, t.bytes }

// Len is the number of cells, which includes those that have only just expired.
func (t *Cells[V]) Len() int { return t.alive }

func (t *Cells[V]) create(key, sub []byte) *Cell[V] {
	c := &Cell[V]{id: string(key) + string(sub), keyLen: uint32(len(key))}
	t.cells[c.id] = c
	return c
}

func (t *Cells[V]) lookUp(key, sub []byte) *Cell[V] {
	if len(sub) == 0 {
		return t.byID(key)
	}
	t.id = append(append(t.id[:0], key...), sub...)
	return t.byID(t.id)
}

func (t *Cells[V]) present(c *Cell[V]) bool {
	return c != nil && c.flags&live != 0 && (t.options.TTL == 0 || c.time > t.store.Now)
}

// At returns a cell for the caller to change, which it makes if need be.
func (t *Cells[V]) At(key, sub []byte) *Cell[V] {
	c := t.lookUp(key, sub)
	if c == nil {
		if !t.store.Owns(key) {
			panic(host.Misuse{Err: fmt.Errorf("the state %q was used with a key that belongs to another task", t.title)})
		}
		c = t.create(key, sub)
	}
	t.save(c)
	if c.flags&t.touched != t.touched || t.options.TTL > 0 {
		t.write(c)
	}
	return c
}

func (t *Cells[V]) write(c *Cell[V]) {
	if !t.present(c) {
		c.Value = *new(V)
	}
	t.revive(c)
	t.mark(c, t.touched)
	if t.options.TTL > 0 {
		c.time = t.store.Now + t.options.TTL
		t.expiry.push(c)
	}
}

// Get returns a cell, or nil. Whatever its value points to may be changed too.
func (t *Cells[V]) Get(key, sub []byte) *Cell[V] {
	c := t.lookUp(key, sub)
	if !t.present(c) {
		return nil
	}
	if !t.codec.flat {
		t.save(c)
		t.mark(c, dirty)
	}
	return c
}

// Delete deletes a cell, if there is one.
func (t *Cells[V]) Delete(key, sub []byte) {
	if c := t.lookUp(key, sub); c != nil {
		t.Remove(c)
	}
}

// Remove deletes a cell.
func (t *Cells[V]) Remove(c *Cell[V]) {
	if c.flags&live != 0 {
		t.save(c)
		t.kill(c)
	}
}

func (t *Cells[V]) revive(c *Cell[V]) {
	if c.flags&live == 0 {
		c.flags |= live
		t.alive++
		if t.watch != nil {
			t.watch(c, true)
		}
	}
}

func (t *Cells[V]) kill(c *Cell[V]) {
	if c.flags&live != 0 {
		c.flags &^= live
		t.alive--
		if t.watch != nil {
			t.watch(c, false)
		}
	}
	c.Value = *new(V)
	t.deaths++
	t.mark(c, dirty)
}

func (t *Cells[V]) mark(c *Cell[V], lists flags) {
	missing := lists &^ c.flags
	if missing&dirty != 0 {
		t.dirty = append(t.dirty, c)
	}
	if missing&changed != 0 {
		t.changed = append(t.changed, c)
	}
	c.flags |= lists & (dirty | changed)
}

func (t *Cells[V]) index(c *Cell[V], born bool) {
	list := t.byKey[c.Key()]
	if born {
		c.place, t.byKey[c.Key()] = int32(len(list)), append(list, c)
		return
	}
	last := len(list) - 1
	list[last].place = c.place
	list[c.place], list[last] = list[last], nil
	if last == 0 {
		delete(t.byKey, c.Key())
	} else {
		t.byKey[c.Key()] = list[:last]
	}
}

// Of returns the cells of a key, in no order.
func (t *Cells[V]) Of(key []byte) []*Cell[V] {
	return slices.DeleteFunc(slices.Clone(t.byKey[string(key)]), func(c *Cell[V]) bool { return !t.present(c) })
}

// Present reports whether a cell still has its value.
func (t *Cells[V]) Present(c *Cell[V]) bool { return t.present(c) }

// All yields every cell, in no order.
func (t *Cells[V]) All() iter.Seq[*Cell[V]] {
	return func(yield func(*Cell[V]) bool) {
		for _, c := range t.cells {
			if t.present(c) && !yield(c) {
				return
			}
		}
	}
}

// Changed yields the cells that were written since they were last yielded, and are still there.
func (t *Cells[V]) Changed() iter.Seq[*Cell[V]] {
	return func(yield func(*Cell[V]) bool) {
		taken := 0
		defer func() { t.changed = slices.Delete(t.changed, 0, taken) }()
		for end := len(t.changed); taken < end; {
			c := t.changed[taken]
			taken++
			c.flags &^= changed
			if t.present(c) {
				t.save(c)
				if !yield(c) {
					return
				}
			}
		}
	}
}
