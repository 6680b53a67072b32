package state

import (
	"fmt"
	"iter"
	"strings"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"golang.org/x/sys/cpu"
)

// MaxValueSize bounds one encoded value.
const MaxValueSize = 64 << 20

type flags uint16

const (
	// live is clear in a cell that was deleted, and is kept only until that has been recorded.
	live flags = 1 << iota
	// dirty says that the next checkpoint is to have the cell, and stored that one has it.
	dirty
	stored
	// unsaved says that the disk does not have the cell as it is, and onDisk that it has some version.
	unsaved
	onDisk
	// changed says that Changed is to yield the cell.
	changed
	// decoded says that Value is what the blob has, in a table that keeps its values encoded.
	decoded
	// aliased says that the call in progress has been given the value to change, so it may share memory with anything.
	// lent says that the call has been given it to read.
	aliased
	lent
	// leaving marks what the next compaction drops.
	leaving
	// queued says that a timer is in its heap, later that it was set after its input ended, and parked that it is not due even so.
	queued
	later
	parked
)

// Options say what a table does besides holding values.
type Options struct {
	// TTL is how many milliseconds a value lasts after its last change. 0 is for ever.
	TTL int64
	// TrackChanges enables Changed.
	TrackChanges bool
	// Subs says that a key has entries, which Scan yields.
	Subs bool
	// Entries is the kind of a restored record's sub-key, which is wire.Invalid if it must have none.
	Entries wire.Kind
	// Keys is the kind of a restored record's key, unless it is wire.Invalid.
	Keys wire.Kind
	// DropFields lists the paths of the fields that restored values may have and the type may lack.
	DropFields []string
	Migrations []Migration
	// items checks the items of a restored list. It is nil unless the table is one of lists.
	items func(item []byte) error
}

// anyEntries is the Options.Entries of the tables whose sub-keys are not checked.
const anyEntries = ^wire.Kind(0)

// SpoutPrefix starts the name of a spout's table.
const SpoutPrefix = "__spout."

// Cells is a table of values, or one pane of such a table.
//
// A value that assignment does not copy whole is kept encoded, in the cell's blob, and Value only spares it from being
// decoded again. So undoing a change is to go back to the old blob, and a checkpoint copies bytes. The key's spelling
// follows in the blob.
type Cells[V any] struct {
	_ cpu.CacheLinePad
	partInfo
	slab[V]
	store   *Store
	options Options
	codec   codec[V]
	// encoded says that the blobs have the values. spelled says that they may have spellings, and hasSpellings that one has had.
	encoded, spelled, hasSpellings bool
	// pane starts the sub-key of each stored record. The cells leave it out.
	pane []byte

	// touched are the flags that a write sets. A cell that has them all is in the right lists already.
	touched        flags
	dirty, changed []slot
	// deletions counts those since the last compaction.
	deletions int
	version   uint64
	callLog[V]
	expiry expiry
	disk   diskPart
	// heapPerCell estimates the bytes that a value points to.
	heapPerCell int

	// ordered, ranks and timers are indexes, if there are any.
	ordered *orderedIndex
	ranks   rankIndex
	timers  *Timers
	// listLoops is for a table of lists.
	listLoops []*listLoop
	// created, if set, is given the hash of each new cell's key.
	created func(hash uint64)

	id, buf []byte
	scratch V
	_       cpu.CacheLinePad
}

// NewCells adds a table to a store, with its restored records.
func NewCells[V any](s *Store, name string, options Options) (*Cells[V], error) {
	codec, err := declare[V](s, name)
	if err != nil {
		return nil, err
	}
	t := newCells(s, name, codec, options)
	return t, t.load()
}

// declare claims a name for a table of V.
func declare[V any](s *Store, name string) (codec[V], error) {
	codec, err := codecOf[V]()
	if err != nil {
		return codec, fmt.Errorf("the state %q cannot be stored: %w", name, err)
	}
	return codec, s.claim(name)
}

func newCells[V any](s *Store, name string, codec codec[V], options Options) *Cells[V] {
	t := &Cells[V]{store: s, options: options, codec: codec, touched: live | dirty | unsaved}
	t.name, t.pinned = name, Reserved(name) && !strings.HasPrefix(name, SpoutPrefix)
	t.encoded = !codec.flat || options.items != nil
	t.spelled = !Reserved(name) && !Shared(name) && !options.Subs
	if options.TrackChanges {
		t.touched |= changed
	}
	if Reserved(name) {
		t.options.Entries = anyEntries
	}
	s.add(t)
	return t
}

// Len is the number of cells, which includes those that have only just expired.
func (t *Cells[V]) Len() int { return t.records }

// Version changes whenever a cell is added or deleted.
func (t *Cells[V]) Version() uint64 { return t.version }

func (t *Cells[V]) idFor(key, sub []byte) []byte {
	if len(sub) == 0 {
		return key
	}
	if t.id == nil {
		t.id = make([]byte, 0, 64)
	}
	t.id = append(append(t.id[:0], key...), sub...)
	return t.id
}

// lookUp returns a cell, which may be deleted, or nil. It brings it back from the disk if need be.
func (t *Cells[V]) lookUp(key, sub []byte) (*Cell[V], slot) {
	c, i := t.find(t.idFor(key, sub))
	if c == nil && t.spilled > 0 {
		return t.fetch(key, sub)
	}
	return c, i
}

// present reports whether a cell, which may be nil, still has its value.
func (t *Cells[V]) present(c *Cell[V]) bool {
	return c != nil && c.flags&live != 0 && !t.expired(c.time)
}

// At returns a cell for the caller to change before the call ends. It makes it if need be.
func (t *Cells[V]) At(key, sub []byte) *Cell[V] {
	c, i := t.lookUp(key, sub)
	if c == nil {
		c, i = t.create(key, sub, nil)
	}
	t.save(c, i)
	if c.flags&t.touched != t.touched || t.options.TTL > 0 {
		t.write(c, i)
	}
	return c
}

// create adds a cell that is not yet live.
func (t *Cells[V]) create(key, sub, blob []byte) (*Cell[V], slot) {
	hash := Hash(key)
	if !t.store.groups.Has(hash) && !Shared(t.name) {
		panic(host.Misuse{Err: fmt.Errorf("the state %q was used with a key that belongs to another task", t.name)})
	}
	if t.created != nil {
		t.created(hash)
	}
	t.ranks.stale = true
	c, i := t.push(key, sub, blob)
	t.link(c, i)
	t.noteGrowth()
	return c, i
}

func (t *Cells[V]) write(c *Cell[V], i slot) {
	if t.spelled && (len(t.store.spelling) > 0 || t.hasSpellings) {
		t.spell(c)
	}
	if !t.present(c) {
		c.Value = *new(V)
	}
	t.setLive(c, i)
	t.mark(c, i, t.touched)
	if t.options.TTL > 0 {
		c.time = t.store.Now + t.options.TTL
	}
}

// Get returns a value, and whether there is one. If the call changes what the value points to, that counts as a write.
func (t *Cells[V]) Get(key, sub []byte) (value V, ok bool) {
	c, i := t.lookUp(key, sub)
	if !t.present(c) {
		return value, false
	}
	if t.encoded {
		t.lend(c, i)
	}
	return c.Value, true
}

// Peek is Get for a caller that changes nothing.
func (t *Cells[V]) Peek(key, sub []byte) (value V, ok bool) {
	c, _ := t.lookUp(key, sub)
	if !t.present(c) {
		return value, false
	}
	t.decode(c)
	return c.Value, true
}

// decode makes a cell's Value usable.
func (t *Cells[V]) decode(c *Cell[V]) {
	if t.encoded && c.flags&decoded == 0 {
		c.Value = t.valueOf(c)
		c.flags |= decoded
	}
}

// valueOf returns a cell's value, and keeps no decoded copy that it did not have.
func (t *Cells[V]) valueOf(c *Cell[V]) V {
	if !t.encoded || c.flags&decoded != 0 {
		return c.Value
	}
	return t.decodeValue(t.blobOf(c))
}

// decodeValue takes the Value of a record that is known to fit.
func (t *Cells[V]) decodeValue(stored []byte) V {
	if t.hasSpellings {
		stored, _ = Record{Value: stored}.Split()
	}
	t.store.mustRead(t.name, t.codec.decode(stored, &t.scratch))
	value := t.scratch
	t.scratch = *new(V)
	return value
}

// Delete deletes a cell, if there is one.
func (t *Cells[V]) Delete(key, sub []byte) {
	if c, i := t.lookUp(key, sub); c != nil {
		t.remove(c, i)
	}
}

func (t *Cells[V]) remove(c *Cell[V], i slot) {
	if c.flags&live != 0 {
		t.logOld(c, i)
		t.setDeleted(c, i)
	}
}

func (t *Cells[V]) setLive(c *Cell[V], i slot) {
	if c.flags&live != 0 {
		return
	}
	c.flags |= live
	t.records++
	t.version++
	if t.ordered != nil {
		t.order(c, i, true)
	}
	if t.timers != nil {
		t.timers.added(i)
	}
}

func (t *Cells[V]) setDeleted(c *Cell[V], i slot) {
	if c.flags&live != 0 {
		c.flags &^= live
		t.records--
		t.version++
		if t.ordered != nil {
			t.order(c, i, false)
		}
	}
	c.Value = *new(V)
	t.mark(c, i, dirty|unsaved)
	t.deletions++
	if t.wasteful() {
		t.settleLater()
	}
}

func (t *Cells[V]) mark(c *Cell[V], i slot, marks flags) {
	missing := marks &^ c.flags
	if missing&dirty != 0 {
		t.dirty = append(t.dirty, i)
	}
	if missing&changed != 0 {
		t.changed = append(t.changed, i)
	}
	c.flags |= marks &^ live
}

// Entry is a record as a loop sees it. Its bytes are valid until the call ends in a table that is Gale's own, and
// otherwise for one iteration.
type Entry[V any] struct {
	Key, Sub []byte
	// Spelling is the values of the key, as they are to be given back.
	Spelling []byte
	Value    V
}

func (t *Cells[V]) entryOf(c *Cell[V]) Entry[V] {
	key, sub := t.split(c)
	return Entry[V]{key, sub, t.spellingOf(c), t.valueOf(c)}
}

func (t *Cells[V]) entryFrom(r Record) Entry[V] {
	_, spelling := r.Split()
	if len(spelling) == 0 {
		spelling = r.Key
	}
	return Entry[V]{r.Key, r.Sub, spelling, t.decodeValue(r.Value)}
}

// All yields every record once, in no order. It may leave out those that the loop adds.
func (t *Cells[V]) All() iter.Seq[Entry[V]] {
	return func(yield func(Entry[V]) bool) {
		end := t.end()
		for _, c := range t.all() {
			if t.present(c) && !yield(t.entryOf(c)) {
				return
			}
		}
		t.store.mustRead(t.name, t.scanDisk(t.disk.first(), t.disk.end(), false, func(r diskRecord) bool {
			switch c, i := t.find(t.idFor(r.Key, r.Sub)); {
			case c == nil:
				return t.expired(r.Time) || yield(t.entryFrom(r.Record))
			case i >= end && t.present(c): // The loop has fetched it.
				return yield(t.entryOf(c))
			}
			return true
		}))
	}
}
