package topology

import (
	"iter"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// spoutTablePrefix makes a table one of Gale's own, whose keys need not be those of a grouping.
const spoutTablePrefix = "__spout."

// SpoutState is what a spout remembers under keys of its own choosing, where that is too much for its positions.
// A checkpoint stores the values that have changed, together with the effects of all that the spout has emitted
// by then. Without checkpoints the values last only as long as the task.
//
// Each key belongs to one task, which OwnerOf names, and moves if the number of tasks changes. Use the state only
// in the calls that Gale makes, not from other goroutines. A call that fails does not undo its changes.
//
// V is as for State.
type SpoutState[V any] struct {
	task  Task
	store *state.Store
	cells *state.Cells[V]
	key   []byte
	// tidied is when expired values were last freed, in milliseconds.
	tidied int64
}

// NewSpoutState returns the state of that name, as the last checkpoint had it. Call it in the function that opens
// a spout's task. Of the options it takes TTL. A mistake panics, which there fails the topology.
func NewSpoutState[V any](task Task, name string, options ...StateOption) *SpoutState[V] {
	store := must(storeOrNil(task), checkID("the name of a state", name))
	if store == nil {
		nothing := func(string) iter.Seq[state.Record] { return func(func(state.Record) bool) {} }
		store = state.NewStore(nil, task.Index(), task.Count(), nothing)
	}
	store.Now = task.Now().UnixMilli()
	cells := must(state.NewCells[V](store, spoutTablePrefix+name, state.Options{TTL: optionsOf(options).TTL}))
	return &SpoutState[V]{task: task, store: store, cells: cells}
}

// OwnerOf returns the Task.Index of the task, among so many, that owns a key of a SpoutState.
func OwnerOf(key string, tasks int) int {
	return wire.Owner(state.Hash(wire.AppendString(nil, key)), tasks)
}

// prepare comes before each use. It ends the last, whose changes are never undone.
func (s *SpoutState[V]) prepare() {
	s.store.Keep()
	s.store.Now = s.task.Now().UnixMilli()
	if since := s.store.Now - s.tidied; since < 0 || since >= 1000 {
		s.tidied = s.store.Now
		s.store.Tidy()
	}
}

func (s *SpoutState[V]) encode(key string) []byte {
	s.key = wire.AppendString(s.key[:0], key)
	return s.key
}

// Get returns the value of a key, and whether it has one.
func (s *SpoutState[V]) Get(key string) (V, bool) {
	s.prepare()
	return valueOf(s.cells.Get(s.encode(key), nil))
}

// Set replaces the value of a key. It panics if the key is another task's.
func (s *SpoutState[V]) Set(key string, value V) {
	s.prepare()
	s.cells.At(s.encode(key), nil).Value = value
	s.store.Keep() // This copies what the value refers to.
}

// Delete removes a key.
func (s *SpoutState[V]) Delete(key string) {
	s.prepare()
	s.cells.Delete(s.encode(key), nil)
}

// Len is the number of keys that this task has in memory, where one that has expired can stay for up to its TTL more.
func (s *SpoutState[V]) Len() int {
	s.prepare()
	return s.cells.Len()
}
