package topology

import (
	"iter"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// SpoutState is keyed state for a spout, for data that is too large for its positions. The spout chooses the keys.
// Each checkpoint stores the values that have changed, so they stay consistent with what the spout has emitted.
// Without checkpoints the values last only as long as the task.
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
// a spout's task. TTL is the only option that applies. A mistake panics, and so fails the topology.
func NewSpoutState[V any](task Task, name string, options ...StateOption) *SpoutState[V] {
	checkStateName(name)
	store := storeOrNil(task)
	if store == nil {
		nothing := func(string) iter.Seq[state.Record] { return func(func(state.Record) bool) {} }
		store = state.NewStore(nil, task.Index(), task.Count(), nothing)
	}
	store.Now = task.Now().UnixMilli()
	cells := must(state.NewCells[V](store, state.SpoutPrefix+name, state.Options{TTL: optionsOf(options).TTL}))
	return &SpoutState[V]{task: task, store: store, cells: cells}
}

// OwnerOf returns the Task.Index of the task, out of that many tasks, that owns a key of a SpoutState.
func OwnerOf(key string, tasks int) int {
	return wire.Owner(state.Hash(wire.AppendString(nil, key)), tasks)
}

// prepare comes before each use. It commits the changes of the last, and frees expired values once a second.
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
	return s.cells.Get(s.encode(key), nil)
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

// Len is the number of keys that this task has. An expired key can be counted for up to one more TTL.
func (s *SpoutState[V]) Len() int {
	s.prepare()
	return s.cells.Len()
}
