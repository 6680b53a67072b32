package state

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/wire"
)

// loader fills a table with its restored records, and with those that migrate into it.
type loader[V any] struct {
	store   *Store
	name    string
	options Options
	codec   codec[V]
	// place returns the cells that a record goes in, and its sub-key there. loaded lists those that have been returned.
	place  func(sub []byte) (*Cells[V], []byte, error)
	loaded func() []*Cells[V]
}

func (t *Cells[V]) load() error {
	place := func(sub []byte) (*Cells[V], []byte, error) { return t, sub, nil }
	return loader[V]{t.store, t.name, t.options, t.codec, place, func() []*Cells[V] { return []*Cells[V]{t} }}.load()
}

func (l loader[V]) load() error {
	types := typeCheck{drop: l.options.DropFields}
	var value V
	for r := range l.store.restored(l.name) {
		types.dropped = false
		t, sub, err := l.place(r.Sub)
		if err == nil {
			r.Sub = sub
			err = t.check(r, &types, &value)
		}
		if err != nil {
			return fmt.Errorf("the stored state %q does not fit the type that it is opened with: %w; to convert it, open it under a new name with topology.MigrateFrom", l.name, err)
		}
		c, _ := t.restore(r, &value, types.dropped)
		c.flags |= stored
		t.resize(c, sizeOf(r))
		t.everStored = true
		t.restored()
	}
	for _, t := range l.loaded() {
		t.reindex()
		t.settleLater()
	}
	for _, m := range l.options.Migrations {
		if err := l.migrate(m); err != nil {
			return fmt.Errorf("cannot migrate the state %q to %q: %w", m.from, l.name, err)
		}
	}
	return l.store.broken
}

// check decodes a restored record, unless it is a list's.
func (t *Cells[V]) check(r Record, types *typeCheck, value *V) error {
	if t.options.items != nil {
		return checkChunk(r, t.options.items)
	}
	if want, got := t.options.Keys, wire.KindOf(r.Key); want != wire.Invalid && got != want {
		return fmt.Errorf("the entry %s is %s, and not %s", show(r.Key), got, want)
	}
	return t.codec.restore(r, t.options.Entries, types, value)
}

// restore adds a live cell that is not yet linked. It may have been stored with a longer time to live, or with none.
// If converted is set, it is to be stored again, and has the value in place of the record's.
func (t *Cells[V]) restore(r Record, value *V, converted bool) (*Cell[V], slot) {
	_, blob := r.Split()
	t.hasSpellings = t.hasSpellings || len(blob) > 0
	if t.encoded && !converted {
		blob = r.Value
	} else if t.encoded {
		blob = append(wire.AppendNil(nil), blob...)
	}
	if t.created != nil {
		t.created(Hash(r.Key))
	}
	t.ranks.stale = true
	c, i := t.push(r.Key, r.Sub, blob)
	c.time = r.Time
	if t.options.TTL > 0 {
		latest := t.store.Now + t.options.TTL
		c.time = min(cmp.Or(r.Time, latest), latest)
	}
	t.setLive(c, i)
	if !t.encoded || converted {
		c.Value = *value
	}
	if converted {
		c.flags |= decoded
		t.store.fail(t.name, t.detach(c))
		t.mark(c, i, dirty)
	}
	return c, i
}

// restored follows each record, and lets the table spill as it loads.
func (t *Cells[V]) restored() {
	t.noteGrowth()
	t.store.Keep()
}

// restore decodes a record that an earlier version of the code may have stored. entries is as in Options.
func (c codec[V]) restore(r Record, entries wire.Kind, types *typeCheck, value *V) error {
	encoded, spelling := r.Split()
	err := cmp.Or(checkEntry(r.Sub, entries), checkSpelling(spelling, r.Key))
	if err == nil {
		err = c.decodeChecked(encoded, types, value)
	}
	if err != nil && len(r.Key) > 0 {
		return fmt.Errorf("for the key %s, %w", show(r.Key), err)
	}
	return err
}

func checkEntry(sub []byte, want wire.Kind) error {
	switch got := wire.KindOf(sub); {
	case got == want || want == anyEntries:
		return nil
	case got == wire.Invalid:
		return errors.New("it has one value, and not a table's entries")
	case want == wire.Invalid:
		return errors.New("it has a table's entries or timers, and not one value")
	default:
		return fmt.Errorf("the table's key %s is %s, and not %s", show(sub), got, want)
	}
}

// Migration moves the records of one table into another.
//
// The new records and the deletions of the old ones are changes like any other, and so go into one checkpoint. A
// restore therefore finds either the old table, and migrates it, or the new one, and has nothing to do.
type Migration struct {
	from string
	to   reflect.Type
	// entries is the kind of the new sub-keys, or anyEntries if they stay as they are.
	entries wire.Kind
	// converter returns a function that sets a pointer of the type to, and returns the sub-key.
	converter func(o Options) (func(r Record, value any) ([]byte, error), error)
}

// MigrateValues returns a Migration that keeps the sub-keys.
func MigrateValues[Old, V any](from string, convert func(Old) (V, error)) Migration {
	return MigrateEntries(from, anyEntries, anyEntries, func(sub []byte, old Old) ([]byte, V, error) {
		value, err := convert(old)
		return sub, value, err
	})
}

// MigrateEntries returns a Migration that converts the sub-keys too, from one kind to another.
func MigrateEntries[Old, V any](from string, oldEntries, entries wire.Kind, convert func(sub []byte, old Old) ([]byte, V, error)) Migration {
	return Migration{from, reflect.TypeFor[V](), entries, func(o Options) (func(Record, any) ([]byte, error), error) {
		codec, err := codecOf[Old]()
		types, want := typeCheck{drop: o.DropFields}, oldEntries
		if want == anyEntries {
			want = o.Entries
		}
		return func(r Record, value any) (sub []byte, err error) {
			var old Old
			if err := codec.restore(r, want, &types, &old); err != nil {
				return nil, err
			}
			sub, *value.(*V), err = convert(r.Sub, old)
			if err != nil {
				return nil, fmt.Errorf("for the key %s: %w", show(r.Key), err)
			}
			return sub, nil
		}, err
	}}
}

func (l loader[V]) migrate(m Migration) error {
	switch {
	case m.from == l.name:
		return errors.New("the new state needs a new name, which is how Gale tells the values that it has converted from the rest")
	case m.to != reflect.TypeFor[V]():
		return fmt.Errorf("the function returns %s, but the state holds %s", m.to, reflect.TypeFor[V]())
	case m.entries != anyEntries && m.entries != l.options.Entries:
		return errors.New("the function's entries are not of the kind that the state has")
	}
	convert, err := m.converter(l.options)
	if err != nil {
		return err
	}
	return l.store.Take(m.from, func(r Record) error {
		var value V
		sub, err := convert(r, &value)
		if err != nil {
			return err
		}
		t, place, err := l.place(sub)
		if err != nil {
			return err
		}
		r.Sub = place
		if c, _ := t.lookUp(r.Key, r.Sub); c != nil {
			return fmt.Errorf("there would be two values for %s", show(slices.Concat(r.Key, sub)))
		}
		t.link(t.restore(r, &value, true))
		t.noteGrowth()
		return l.store.broken
	})
}

// Decoder returns a function that decodes the restored records of a table, whose sub-keys must be of a kind.
func Decoder[V any](entries wire.Kind) (func(Record) (V, error), error) {
	codec, err := codecOf[V]()
	return func(r Record) (value V, err error) {
		err = codec.restore(r, entries, new(typeCheck), &value)
		return value, err
	}, err
}

// Unopened names the restored tables that nothing has opened, migrated or dropped, but not Gale's own.
func (s *Store) Unopened() []string {
	var names []string
	for _, name := range s.Restored {
		if !Reserved(name) && !slices.Contains(s.names, name) {
			names = append(names, strings.TrimPrefix(name, SharedPrefix))
		}
	}
	return names
}

// CheckOpened refuses a task that has opened and would leave restored records behind.
func (s *Store) CheckOpened() error {
	if unopened := s.Unopened(); len(unopened) > 0 {
		return fmt.Errorf("the state %q is stored, but this version does not open it; open it, move it to a new name with topology.MigrateFrom, or give it up with topology.DropState", unopened[0])
	}
	return nil
}

// Drop has the next Changes delete the restored records of a table, which cannot be opened as well.
func (s *Store) Drop(name string) error { return s.Take(name, func(Record) error { return nil }) }

// Take is Drop, and first passes on each of the records. Each use is a call of its own, whose changes are kept.
func (s *Store) Take(name string, use func(Record) error) error {
	if s.restored == nil {
		return s.claim(name)
	}
	found := false
	for r := range s.restored(name) {
		if err := use(r); err != nil {
			return err
		}
		found = true
		s.Keep()
	}
	if err := s.claim(name); err != nil {
		return err
	}
	if found {
		s.dropRange(name, nil)
	}
	return nil
}

// dropRange deletes the task's stored records whose sub-keys start with some bytes.
func (s *Store) dropRange(table string, sub []byte) {
	r := Record{Sub: sub, Drops: s.groups}
	if s.Journal != nil {
		s.Journal(table, r)
	} else {
		s.drops = append(s.drops, tableRecord{table, r})
	}
}
