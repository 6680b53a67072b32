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

// part is what a Store needs of its Cells, whatever their type.
type part interface {
	info() *partInfo
	checkLoans()
	undo()
	detachValues()
	settle()
	tidy()
	evict(share float64) (freed bool)
	effect() (changed bool, growth int)
	changes(all bool, yield func(table string, r Record)) error
	read(key []byte, yield func(table string, r Record)) error
}

// partInfo is the same in Cells of every type.
type partInfo struct {
	name string
	// place is its index in Store.parts.
	place int
	// pinned says that it never spills, and takes nothing from the budget.
	pinned bool
	// transient says that no checkpoint has it.
	transient bool
	// unsettled says that it is in Store.unsettled, and everStored that a checkpoint has had any of it.
	unsettled, everStored bool
	// call is the last that changed it, and fetchedAt the last that read it from the disk.
	call, fetchedAt uint64
	// records and bytes are as in Usage. spilledRecords and spilled are the part of those that is only on disk.
	records, spilledRecords int
	bytes, spilled          int64
	// charged is the memory that it takes. measuredAt and sampledAt tell whether it has grown since that was worked out.
	charged                        int64
	measuredAt, sampledAt, samples int
}

func (p *partInfo) info() *partInfo { return p }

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

	groups Groups
	// restored is nil once the store is sealed.
	restored func(table string) iter.Seq[Record]
	names    []string
	parts    []part
	alarms   []Alarm
	// schedules are among the alarms. drops has the range tombstones that wait for Changes.
	schedules []*Schedule
	drops     []tableRecord
	// call numbers the call in progress, and written is the last that changed anything.
	call, written uint64
	// unsettled has the tables with work to do when the call in progress ends.
	unsettled []part
	// storeAll says that the next Changes is to pass on every record.
	storeAll bool
	// broken is why the store can never be checkpointed again.
	broken error

	// memory is what it has charged to the budget. It last spilled after the call spilledAt, and does not try again
	// while it has no more than stuckAt.
	memory, stuckAt int64
	spilledAt       uint64
	disk            Disk
	diskNumber      uint32
	// fetched is the bytes that the call in progress has brought back from the disk.
	fetched int64

	// firing says that the call is a timer's, and followUps has those that it has set. See ending.
	firing    bool
	followUps []followUp
	// scratch is the last key that was no short string. spelling is its values as they came, if they may differ from it.
	scratch, spelling []byte
	_                 cpu.CacheLinePad
}

type tableRecord struct {
	table string
	Record
}

// NewStore returns the store of the task at index, among count. restored gives the records that a table starts with,
// each valid until the next.
func NewStore(keys *host.Stream, index, count int, restored func(table string) iter.Seq[Record]) *Store {
	return &Store{Watermark: Never, Keys: keys, groups: GroupsOf(index, count), restored: restored, call: 1, scratch: make([]byte, 0, 64)}
}

// Seal says that the task is open. A table that came later would find its records gone.
func (s *Store) Seal() { s.restored = nil }

// claim takes a table's name.
func (s *Store) claim(name string) error {
	switch {
	case s.restored == nil:
		return fmt.Errorf("the state %q must be made in the function that opens the task", name)
	case slices.Contains(s.names, name):
		return fmt.Errorf("the task has two states called %q, counting those that it drops or migrates from", name)
	}
	s.names = append(s.names, name)
	return nil
}

func (s *Store) add(p part) {
	p.info().place = len(s.parts)
	s.parts = append(s.parts, p)
}

// remove frees a part, between calls.
func (s *Store) remove(p part) {
	info, last := p.info(), len(s.parts)-1
	s.parts[info.place] = s.parts[last]
	s.parts[info.place].info().place = info.place
	s.parts = slices.Delete(s.parts, last, last+1)
	s.unsettled = slices.DeleteFunc(s.unsettled, func(o part) bool { return o == p })
	s.charge(-info.charged)
	s.stuckAt = 0
}

// fail breaks the store, unless err is nil.
func (s *Store) fail(table string, err error) {
	if err != nil && s.broken == nil {
		s.broken = fmt.Errorf("cannot store the state %q: %w", table, err)
	}
}

// mustRead ends the call in progress if a value could not be read, and breaks the store.
func (s *Store) mustRead(table string, err error) {
	if err != nil {
		s.fail(table, err)
		panic(host.Misuse{Err: fmt.Errorf("cannot read the state %q: %w", table, err)})
	}
}

// Owns reports whether a key is this task's.
func (s *Store) Owns(key []byte) bool { return s.groups.Has(Hash(key)) }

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
func (s *Store) Written() bool {
	for _, p := range s.unsettled {
		p.checkLoans()
	}
	return s.written == s.call
}

// Keep ends a call, and keeps its changes. The call's tuple must still be in its frame. Cells may then move.
func (s *Store) Keep() {
	if len(s.unsettled) > 0 {
		s.settle()
	}
	s.call++
}

// settle stays out of line so that Keep, which follows every tuple, is small enough to be inlined.
//
//go:noinline
func (s *Store) settle() {
	// A value may point into another table, so all are detached before any cell moves.
	for _, p := range s.unsettled {
		p.detachValues()
	}
	memory := s.memory
	for _, p := range s.unsettled {
		p.settle()
	}
	clear(s.unsettled)
	s.unsettled, s.fetched = s.unsettled[:0], 0
	if s.memory > memory {
		s.spill()
	}
}

// Undo ends a call, and takes back its changes.
func (s *Store) Undo() {
	for _, p := range s.parts {
		p.undo()
	}
	for _, schedule := range s.schedules {
		schedule.undo()
	}
	s.Keep()
}

// Tidy deletes what has expired, and gives way to the worker's other stores. Call it about once a second, between calls.
func (s *Store) Tidy() {
	s.Keep() // A spout may have used its state since the last.
	for _, p := range s.parts {
		p.tidy()
	}
	s.Keep()
	s.stuckAt = 0
	s.spill()
}

// MarkAllChanged makes the next Changes pass on every record.
func (s *Store) MarkAllChanged() { s.storeAll = true }

// Changes passes on the records that have changed since the last time, and have not gone to the Journal. Each is valid
// during its call. After an error the store is of no more use.
func (s *Store) Changes(yield func(table string, r Record)) error {
	s.Keep()
	for _, schedule := range s.schedules {
		schedule.saveProgress()
	}
	for _, drop := range s.drops {
		yield(drop.table, drop.Record)
	}
	for i := 0; i < len(s.parts) && s.broken == nil; i++ {
		s.fail(s.parts[i].info().name, s.parts[i].changes(s.storeAll, yield))
	}
	s.drops, s.storeAll = nil, false
	s.Keep()
	return s.broken
}

// Usage says how much state there is, and where.
func (s *Store) Usage() Usage {
	u := Usage{Memory: s.memory}
	for _, p := range s.parts {
		info := p.info()
		u.Spilled += info.spilled
		if !Reserved(info.name) {
			u.Records += info.records
			u.Bytes += info.bytes
		}
	}
	return u
}

// Size returns the Records and Bytes of Usage.
func (s *Store) Size() (records int, bytes int64) {
	u := s.Usage()
	return u.Records, u.Bytes
}

// Empty reports whether no table has a record, not even Gale's own.
func (s *Store) Empty() bool {
	return !slices.ContainsFunc(s.parts, func(p part) bool { return p.info().records > 0 && !p.info().transient })
}

// Reserved reports whether a table is Gale's own.
func Reserved(table string) bool { return strings.HasPrefix(table, "__") }

// Find passes on the records of one key, but not Gale's own. It comes between calls.
func (s *Store) Find(key []byte, yield func(table string, r Record)) error {
	for _, p := range s.parts {
		if name := p.info().name; Reserved(name) || Shared(name) {
			continue
		}
		if err := p.read(key, yield); err != nil {
			return err
		}
	}
	return nil
}
