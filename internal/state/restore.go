package state

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// load fills a table with its restored records, and with those that migrate into it.
func (t *Cells[V]) load() error {
	s, records := t.store, 0
	for range s.restored(t.tableName) {
		records++
	}
	t.cells = make(map[string]*Cell[V], records)
	types := typeCheck{drop: t.options.DropFields}
	for r := range s.restored(t.tableName) {
		c := t.create(r.Key, r.Sub)
		types.dropped = false
		if err := t.codec.restore(r, t.options.Entries, &types, &c.Value); err != nil {
			return fmt.Errorf("the stored state %q does not fit the type that it is opened with: %w; to convert it, open it under a new name with topology.MigrateFrom", t.tableName, err)
		}
		c.flags = stored
		t.resize(c, len(c.id)+len(r.Value))
		t.admit(c, r)
		if types.dropped {
			t.mark(c, dirty)
		}
	}
	for _, m := range t.options.Migrations {
		if err := t.migrate(m); err != nil {
			return fmt.Errorf("cannot migrate the state %q to %q: %w", m.from, t.tableName, err)
		}
	}
	return nil
}

// admit makes a restored cell live. It may have been stored with a longer time to live, or with none.
func (t *Cells[V]) admit(c *Cell[V], r Record) {
	_, spelling := r.Split()
	t.setSpelling(c, string(spelling))
	c.time = r.Time
	t.setLive(c)
	if t.options.TTL > 0 {
		latest := t.store.Now + t.options.TTL
		c.time = min(cmp.Or(r.Time, latest), latest)
		t.queueExpiry(c)
	}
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

func (t *Cells[V]) migrate(m Migration) error {
	switch {
	case m.from == t.tableName:
		return errors.New("the new state needs a new name, which is how Gale tells the values that it has converted from the rest")
	case m.to != reflect.TypeFor[V]():
		return fmt.Errorf("the function returns %s, but the state holds %s", m.to, reflect.TypeFor[V]())
	case m.entries != anyEntries && m.entries != t.options.Entries:
		return errors.New("the function's entries are not of the kind that the state has")
	}
	convert, err := m.converter(t.options)
	if err != nil {
		return err
	}
	for r := range t.store.restored(m.from) {
		var value V
		sub, err := convert(r, &value)
		if err != nil {
			return err
		}
		if t.lookUp(r.Key, sub) != nil {
			return fmt.Errorf("there would be two values for %s", show(slices.Concat(r.Key, sub)))
		}
		c := t.create(r.Key, sub)
		c.Value = value
		if err := t.codec.detach(&c.Value); err != nil {
			return err
		}
		t.admit(c, r)
		t.mark(c, dirty)
	}
	return t.store.Drop(m.from)
}

// Unopened names the restored tables that nothing has opened, migrated or dropped, but not Gale's own.
func (s *Store) Unopened() []string {
	return slices.DeleteFunc(slices.Clone(s.Restored), func(name string) bool { return Reserved(name) || s.has(name) })
}

// CheckOpened refuses a task that has opened and would leave restored records behind.
func (s *Store) CheckOpened() error {
	if unopened := s.Unopened(); len(unopened) > 0 {
		return fmt.Errorf("the state %q is stored, but this version does not open it; open it, move it to a new name with topology.MigrateFrom, or give it up with topology.DropState", unopened[0])
	}
	return nil
}

// Drop has the next Changes delete the restored records of a table, which cannot be opened as well.
func (s *Store) Drop(name string) error {
	t := new(Cells[struct{}])
	if err := t.join(s, name); err != nil {
		return err
	}
	t.cells = map[string]*Cell[struct{}]{}
	for r := range s.restored(name) {
		c := t.create(r.Key, r.Sub)
		c.flags = stored
		t.mark(c, dirty)
	}
	return nil
}
