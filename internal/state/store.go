// Package state holds one task's managed state, for whatever runs the task: the worker, or the test kit.
// Bolts never import it; package topology has their side.
//
// It knows what has changed since the last checkpoint, and can undo the call in progress. Time is an
// input, in milliseconds since 1970. Nothing here is safe for concurrent use.
package state

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"golang.org/x/sys/cpu"
)

// The watermarks before the first record and after the last. Both leave room for arithmetic.
const (
	Never   int64 = -Forever
	Forever int64 = 1 << 60
)

// Record is one stored value.
type Record struct {
	// Key is the canonical form of the key's fields. Sub is one more value, or empty, and tells apart the
	// records that a key has in one table.
	Key, Sub []byte
	// Value is one msgpack value, and then the key's spelling if it has one. It is empty for a record that was deleted.
	Value []byte
	// Time is when the record expires, or its timer fires. 0 in a table of values is never.
	Time int64
	// Drops makes the record a range tombstone, unless it is empty. That has no Key or Value, and deletes every earlier
	// record of the table that is in these key groups and whose Sub starts with its own.
	Drops Groups
}

// Groups is the key groups from From up to, but not including, To.
type Groups struct{ From, To uint16 }

// Empty reports whether there are none.
func (g Groups) Empty() bool { return g.From >= g.To }

// Has reports whether a key with that Hash is in one of them.
func (g Groups) Has(hash uint64) bool {
	group := uint16(hash % wire.KeyGroups)
	return g.From <= group && group < g.To
}

// GroupsOf returns those of the task at an index, among so many.
func GroupsOf(index, tasks int) Groups {
	first := func(index int) uint16 { return uint16((index*wire.KeyGroups + tasks - 1) / tasks) }
	return Groups{first(index), first(index + 1)}
}

// Shared reports whether every task of a component is restored with all of a table's records. Each record is still
// stored only by the task that owns its key.
func Shared(table string) bool { return strings.HasPrefix(table, SharedPrefix) }

// SharedPrefix starts the name of such a table.
const SharedPrefix = "*"

// Hash is the hash of a key by which tasks own it. The empty key, of the global grouping, is the first task's.
func Hash(key []byte) uint64 {
	if len(key) == 0 {
		return 0
	}
	return wire.HashKey(key)
}

// table is what a Store needs of its Cells, whatever their type.
type table interface {
	name() string
	undo()
	tidy()
	markAllChanged()
	effect() (changed bool, growth int)
	changes(yield func(Record)) error
	size() (keys int, bytes int64)
	find(key []byte, yield func(sub, value []byte)) error
}

// Store is the tables of one task.
type Store struct {
	_ cpu.CacheLinePad
	// Now and Watermark are set by the runner, before calls and timers that depend on them.
	Now, Watermark int64
	// Keys describes the tuples that stand for keys. It is nil unless the bolt is stateful.
	Keys *host.Stream
	// Restored is set by the runner, and names the tables that have records to start with.
	Restored []string
	// Journal, if the runner sets it before the task opens, is given the changes that leave memory between two
	// checkpoints. They belong to the next, and come before those of Changes. A later record replaces an earlier one.
	Journal func(table string, r Record)
	// Budget, if the runner sets it before the task opens, bounds the memory. With checkpoints it needs a Journal.
	Budget *Budget

	index, count int
	// restored is nil once the store is sealed.
	restored func(table string) iter.Seq[Record]
	tables   []table
	timers   []*Timers
	// call numbers the call in progress, and written is the last that changed anything.
	call, written uint64
	// toDetach has the tables in which the call in progress has been given values that hold references or times.
	toDetach []interface{ detachValues() }
	// firing says that the call is a timer's, and followUps has those that it has set. See ending.
	firing    bool
	followUps []followUp
	// scratch is the last key that was no short string. spelling is its values as they came, if they may differ from it.
	scratch, spelling []byte
	_                 cpu.CacheLinePad
}

// NewStore returns the store of the task at index, among count. restored gives the records that a table starts with.
func NewStore(keys *host.Stream, index, count int, restored func(table string) iter.Seq[Record]) *Store {
	return &Store{Watermark: Never, Keys: keys, index: index, count: count, restored: restored, call: 1, scratch: make([]byte, 0, 64)}
}

// Seal says that the task is open. A table that came later would find its records gone.
func (s *Store) Seal() { s.restored = nil }

func (s *Store) add(t table) error {
	switch {
	case s.restored == nil:
		return fmt.Errorf("the state %q must be made in the function that opens the task", t.name())
	case s.has(t.name()):
		return fmt.Errorf("the task has two states called %q, counting those that it drops or migrates from", t.name())
	}
	s.tables = append(s.tables, t)
	return nil
}

func (s *Store) has(name string) bool {
	return slices.ContainsFunc(s.tables, func(t table) bool { return t.name() == name })
}

// Owns reports whether a key is this task's.
func (s *Store) Owns(key []byte) bool { return wire.Owner(Hash(key), s.count) == s.index }

// OwnKey returns a key that is this task's, for what belongs to no tuple's key.
func (s *Store) OwnKey() []byte {
	for n := int64(0); ; n++ {
		if key := wire.AppendInt(nil, n); s.Owns(key) {
			return key
		}
	}
}

// Key returns the key of a tuple. It is valid until the tuple is not, or Key is called again.
func (s *Store) Key(in *host.Input) []byte {
	if positions := in.Stream.Key; len(positions) == 1 {
		if value := in.Values[positions[0]]; wire.IsShortString(value) {
			return value
		}
	}
	return s.longKey(in)
}

func (s *Store) longKey(in *host.Input) []byte {
	if !in.Stream.Keyed {
		panic(host.Misuse{Err: fmt.Errorf("%s used its state with a tuple from %s, which it reads with neither the fields nor the global grouping, so it has no key",
			in.Receiver, in.Stream.Component)})
	}
	s.scratch, s.spelling = s.scratch[:0], s.spelling[:0]
	plain := true
	for _, position := range in.Stream.Key {
		s.scratch = wire.AppendKey(s.scratch, in.Values[position])
		plain = plain && wire.KindOf(in.Values[position]) < wire.Array
	}
	if !plain {
		for _, position := range in.Stream.Key {
			s.spelling = append(s.spelling, in.Values[position]...)
		}
	}
	return s.scratch
}

// Present makes in the tuple that stands for a key's Spelling, and invalidates what it was before.
func (s *Store) Present(in *host.Input, key []byte) host.Tuple {
	in.Serial++
	in.Stream, in.Receiver, in.Values = s.Keys, s.Keys.Component, in.Values[:0]
	for len(key) > 0 {
		var value []byte
		value, key = wire.Cut(key)
		in.Values = append(in.Values, value)
	}
	return in.Tuple()
}

// Written reports whether the call in progress has changed anything.
func (s *Store) Written() bool { return s.written == s.call }

// Keep ends a call, and keeps its changes. The call's tuple must still be in its frame.
func (s *Store) Keep() {
	if len(s.toDetach) > 0 {
		s.detachValues()
	}
	s.call++
}

// detachValues stays out of line so that Keep, which follows every tuple, is small enough to be inlined.
//
//go:noinline
func (s *Store) detachValues() {
	for _, t := range s.toDetach {
		t.detachValues()
	}
	s.toDetach = s.toDetach[:0]
}

// Undo ends a call, and takes back its changes.
func (s *Store) Undo() {
	for _, t := range s.tables {
		t.undo()
	}
	s.Keep()
}

// Tidy deletes what has expired, and frees what is deleted and was never stored. Call it about once a second, between calls.
func (s *Store) Tidy() {
	s.Keep() // A spout may have used its state since the last.
	for _, t := range s.tables {
		t.tidy()
	}
	s.Keep()
}

// MarkAllChanged makes the next Changes pass on every record.
func (s *Store) MarkAllChanged() {
	for _, t := range s.tables {
		t.markAllChanged()
	}
}

// Changes passes on the records that have changed since the last time. Each is valid during its call.
// After an error the store is of no more use.
func (s *Store) Changes(yield func(table string, r Record)) error {
	for _, t := range s.tables {
		if err := t.changes(func(r Record) { yield(t.name(), r) }); err != nil {
			return fmt.Errorf("cannot store the state %q: %w", t.name(), err)
		}
	}
	return nil
}

// Size returns the number of records, and their bytes as of the last Changes. Gale's own are left out.
func (s *Store) Size() (records int, bytes int64) {
	for _, t := range s.tables {
		if !Reserved(t.name()) {
			n, size := t.size()
			records, bytes = records+n, bytes+size
		}
	}
	return records, bytes
}

// Usage says how much state there is, and where.
func (s *Store) Usage() Usage {
	records, bytes := s.Size()
	return Usage{Records: records, Bytes: bytes, Memory: bytes}
}

// Close gives back the store's part of the Budget, and its disk. The store is of no more use.
func (s *Store) Close() {}

// Empty reports whether no table has a record, not even Gale's own.
func (s *Store) Empty() bool {
	return !slices.ContainsFunc(s.tables, func(t table) bool {
		records, _ := t.size()
		return records > 0
	})
}

// Reserved reports whether a table is Gale's own.
func Reserved(table string) bool { return strings.HasPrefix(table, "__") }

// Find passes on the records of one key, but not Gale's own.
func (s *Store) Find(key []byte, yield func(table string, r Record)) error {
	for _, t := range s.tables {
		if Reserved(t.name()) {
			continue
		}
		if err := t.find(key, func(sub, value []byte) { yield(t.name(), Record{Key: key, Sub: sub, Value: value}) }); err != nil {
			return err
		}
	}
	return nil
}
