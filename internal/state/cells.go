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
	// dirty says that the next checkpoint is to have the cell, changed that Changed is to yield it, and queued that it is in expiry.
	dirty
	changed
	queued
	// stored says that a checkpoint has the cell.
	stored
	// aliased says that the call in progress has been given the value, which may now share memory with anything.
	aliased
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
	_         cpu.CacheLinePad
	store     *Store
	tableName string
	options   Options
	codec     codec[V]
	cells     map[string]*Cell[V]
	cache     cache[V]
	liveCells int
	bytes     int64

	// touched are the flags that a write sets. A cell that has them all is in the right lists already.
	touched        flags
	dirty, changed []*Cell[V]
	// deletions counts those since the last sweep.
	deletions int
	// expiry has the cells with a time to live. A write does not move its cell in this queue: one that reaches the front
	// too early goes to the back. So memory is freed at most one time to live late, while reads check the exact time.
	expiry []deadline[V]
	// byKey has the live cells of each key, if there are sub-keys. watch is told when a cell is added or deleted.
	byKey map[string][]*Cell[V]
	watch func(c *Cell[V], added bool)
	// spellings has those of the cells that need one. It is nil if the table never gives its keys back.
	spellings map[*Cell[V]]string

	// undoLog has the old values of what was changed in the call with the number call.
	call      uint64
	undoLog   []undoEntry[V]
	respelled []respelling[V]
	encoded   []byte
	id        []byte

	// broken is why a value could not be copied. ofTimers says that the table belongs to a Timers.
	broken   error
	ofTimers bool
	_        cpu.CacheLinePad
}

// NewCells adds a table to a store, with its restored records.
func NewCells[V any](s *Store, name string, options Options) (*Cells[V], error) {
	t := &Cells[V]{options: options}
	if options.Subs {
		t.byKey, t.watch = map[string][]*Cell[V]{}, t.index
	}
	return t, t.open(s, name)
}

func (t *Cells[V]) open(s *Store, name string) error {
	if err := t.join(s, name); err != nil {
		return err
	}
	return t.load()
}

// join adds the table to a store, with no records yet.
func (t *Cells[V]) join(s *Store, name string) (err error) {
	t.store, t.tableName, t.touched = s, name, live|dirty
	t.cache, t.id = make(cache[V], minCache), make([]byte, 0, 64)
	if t.options.TrackChanges {
		t.touched |= changed
	}
	t.codec, err = codecOf[V]()
	if err != nil {
		return fmt.Errorf("the state %q cannot be stored: %w", name, err)
	}
	if Reserved(name) {
		t.options.Entries = anyEntries
	} else if !t.options.Subs {
		t.spellings = map[*Cell[V]]string{}
	}
	return s.add(t)
}

func (t *Cells[V]) name() string { return t.tableName }

func (t *Cells[V]) size() (int, int64) { return t.liveCells, t.bytes }

// Len is the number of cells, which includes those that have only just expired.
func (t *Cells[V]) Len() int { return t.liveCells }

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

// Present reports whether a cell, which may be nil, still has its value.
func (t *Cells[V]) Present(c *Cell[V]) bool {
	return c != nil && c.flags&live != 0 && (t.options.TTL == 0 || c.time > t.store.Now)
}

// At returns a cell for the caller to change, which it makes if need be.
func (t *Cells[V]) At(key, sub []byte) *Cell[V] {
	c := t.lookUp(key, sub)
	if c == nil {
		if !t.store.Owns(key) {
			panic(host.Misuse{Err: fmt.Errorf("the state %q was used with a key that belongs to another task", t.tableName)})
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
	if t.spellings != nil && len(t.spellings)+len(t.store.spelling) > 0 {
		t.spell(c)
	}
	if !t.Present(c) {
		c.Value = *new(V)
	}
	t.setLive(c)
	t.mark(c, t.touched)
	if t.options.TTL > 0 {
		c.time = t.store.Now + t.options.TTL
		t.queueExpiry(c)
	}
}

// Get returns a cell, or nil. Whatever its value points to may be changed too.
func (t *Cells[V]) Get(key, sub []byte) *Cell[V] {
	c := t.lookUp(key, sub)
	if !t.Present(c) {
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
		t.setDeleted(c)
	}
}

func (t *Cells[V]) setLive(c *Cell[V]) {
	if c.flags&live == 0 {
		c.flags |= live
		t.liveCells++
		if t.watch != nil {
			t.watch(c, true)
		}
	}
}

func (t *Cells[V]) setDeleted(c *Cell[V]) {
	if c.flags&live != 0 {
		c.flags &^= live
		t.liveCells--
		if t.watch != nil {
			t.watch(c, false)
		}
	}
	c.Value = *new(V)
	t.deletions++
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

func (t *Cells[V]) index(c *Cell[V], added bool) {
	list := t.byKey[c.Key()]
	if added {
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
	return slices.DeleteFunc(slices.Clone(t.byKey[string(key)]), func(c *Cell[V]) bool { return !t.Present(c) })
}

// All yields every cell, in no order.
func (t *Cells[V]) All() iter.Seq[*Cell[V]] {
	return func(yield func(*Cell[V]) bool) {
		for _, c := range t.cells {
			if t.Present(c) && !yield(c) {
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
			if t.Present(c) {
				t.save(c)
				if !yield(c) {
					return
				}
			}
		}
	}
}

type deadline[V any] struct {
	cell *Cell[V]
	time int64
}

func (t *Cells[V]) queueExpiry(c *Cell[V]) {
	if c.flags&queued == 0 {
		c.flags |= queued
		t.expiry = append(t.expiry, deadline[V]{c, c.time})
	}
}

// expire deletes the cells that have outlived their time to live.
func (t *Cells[V]) expire() {
	for len(t.expiry) > 0 && t.expiry[0].time <= t.store.Now {
		c := t.expiry[0].cell
		t.expiry[0], t.expiry = deadline[V]{}, t.expiry[1:]
		c.flags &^= queued
		if t.Present(c) {
			t.queueExpiry(c)
		} else if c.flags&live != 0 {
			t.setDeleted(c)
		}
	}
}
