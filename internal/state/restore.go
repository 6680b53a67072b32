package state

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/galestream/gale/internal/wire"
)

// load fills a table with its restored records, and with those that migrate into it.
func (t *Cells[V]) load() error {
	s, records := t.store, 0
	for range s.records(t.title) {
		records++
	}
	t.cells = make(map[string]*Cell[V], records)
	fit := fitting{drop: t.options.DropFields}
	for r := range s.records(t.title) {
		c := t.create(r.Key, r.Sub)
		fit.dropped = false
		if err := t.codec.restore(r, t.options.Entries, &fit, &c.Value); err != nil {
			return fmt.Errorf("the stored state %q does not fit the type that it is opened with: %w; to convert it, open it under a new name with topology.MigrateFrom", t.title, err)
		}
		c.flags = stored
		t.resize(c, len(c.id)+len(r.Value))
		t.admit(c, r.Time)
		if fit.dropped {
			t.mark(c, dirty)
		}
	}
	for _, m := range t.options.Migrations {
		if err := t.migrate(m); err != nil {
			return fmt.Errorf("cannot migrate the state %q to %q: %w", m.from, t.title, err)
		}
	}
	return nil
}

// admit brings a restored cell to life.
func (t *Cells[V]) admit(c *Cell[V], time int64) {
	c.time = time
	t.revive(c)
	if t.options.TTL > 0 {
		t.expiry.adopt(c, t.store.Now+t.options.TTL)
	}
}

// restore decodes a record that an earlier version of the code may have stored. entries is as in Options.
func (c codec[V]) restore(r Record, entries wire.Kind, fit *fitting, value *V) error {
	err := checkEntry(r.Sub, entries)
	if err == nil {
		err = c.decodeFitting(r.Value, fit, value)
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
		fit, want := fitting{drop: o.DropFields}, oldEntries
		if want == anyEntries {
			want = o.Entries
		}
		return func(r Record, value any) (sub []byte, err error) {
			var old Old
			if err := codec.restore(r, want, &fit, &old); err != nil {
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
	case m.from == t.title:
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
	for r := range t.store.records(m.from) {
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
		t.admit(c, r.Time)
		t.mark(c, dirty)
	}
	return t.store.Drop(m.from)
}

func (s *Store) records(table string) iter.Seq[Record] {
	if s.sealed {
		return func(func(Record) bool) {}
	}
	return s.restored(table)
}

// Unopened names the restored tables that nothing has opened, migrated or dropped, but not Gale's own.
func (s *Store) Unopened() []string {
	return slices.DeleteFunc(slices.Clone(s.Restored), func(name string) bool { return Reserved(name) || s.Has(name) })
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
	d := &dropped{title: name}
	for r := range s.records(name) {
		d.places = append(d.places, [2]string{string(r.Key), string(r.Sub)})
	}
	return s.add(d)
}

// dropped is a table that has only deletions to pass on.
type dropped struct {
	title string
	// places has each record's key and sub-key.
	places [][2]string
}

func (d *dropped) name() string                             { return d.title }
func (*dropped) undo()                                      {}
func (*dropped) tidy()                                      {}
func (*dropped) markAllChanged()                                      {}
func (*dropped) effect() (changed bool, growth int)         { return false, 0 }
func (*dropped) size() (int, int64)                         { return 0, 0 }
func (*dropped) find([]byte, func(sub, value []byte)) error { return nil }

func (d *dropped) changes(yield func(Record)) error {
	for _, place := range d.places {
		yield(Record{Key: []byte(place[0]), Sub: []byte(place[1])})
	}
	d.places = nil
	return nil
}
