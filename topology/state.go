package topology

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
)

// StateOption adjusts a State or a Table.
type StateOption func(*stateOptions)

type stateOptions struct{ set state.Options }

// TTL makes a value expire when it has not been changed for that long, in processing time.
func TTL(ttl time.Duration) StateOption {
	return func(o *stateOptions) { o.set.TTL = max(ttl.Milliseconds(), 1) }
}

// TrackChanges enables State.Changed.
func TrackChanges() StateOption { return func(o *stateOptions) { o.set.TrackChanges = true } }

// State holds a value for each key, and keeps it exact through any failure. A tuple's key is the fields that
// the bolt groups it by. Timers and iterators give a key as a Tuple that has only those fields. A decimal or a time
// in it has the digits or the offset that it had in the tuple which made the value or set the timer.
//
// Use it only in the calls that Gale makes, not from other goroutines. If a call fails, its changes are undone.
//
// V is anything that a tuple can carry, with no interface or Value in it. A value that holds a slice, map or pointer
// is copied when a call that has changed it returns. So it can safely refer to a tuple's Bytes or to a reused buffer.
// The copy takes time, so put a large collection in a Table or a List.
//
// When the call returns, a time.Time becomes what a restore would give: it keeps its offset, but not its zone's name or
// rules, and one in time.Local is in UTC. A map's key that this would change fails the topology, so call UTC on it.
type State[V any] struct {
	store   *state.Store
	cells   *state.Cells[V]
	tracked bool
}

// NewState returns the state of that name, as the last checkpoint had it. Call it in the function that opens
// a task of a bolt that is marked Stateful. A mistake panics, and so fails the topology. So does a stored
// value that V cannot hold in full; see MigrateFrom and DropField.
func NewState[V any](task Task, name string, options ...StateOption) *State[V] {
	o := optionsOf(options)
	store := storeOf(task, name)
	return &State[V]{store, must(state.NewCells[V](store, name, o)), o.TrackChanges}
}

func optionsOf(options []StateOption) state.Options {
	var o stateOptions
	for _, option := range options {
		option(&o)
	}
	return o.set
}

// storeOrNil returns nil for a spout whose state is not kept.
func storeOrNil(task Task) *state.Store {
	store, _ := task.Store().(*state.Store)
	return store
}

func storeOf(task Task, name string) *state.Store {
	store := unkeyedStoreOf(task, name)
	if store.Keys == nil {
		failOn(fmt.Errorf("it keeps state for each key, so it needs an input with the %s grouping, or the %s one for a single key", ByFields, Global))
	}
	return store
}

func unkeyedStoreOf(task Task, name string) *state.Store {
	store := storeOrNil(task)
	if c := task.Spec().Component(task.Component()); store == nil || c == nil || !c.Declared.Stateful {
		failOn(errors.New("it uses managed state, which only a bolt that is marked Stateful can do"))
	}
	checkStateName(name)
	return store
}

func checkStateName(name string) { failOn(checkID("the name of a state", name)) }

// failOn fails the topology, by a panic, unless err is nil.
func failOn(err error) {
	if err != nil {
		panic(host.Misuse{Err: Fatal(err)})
	}
}

func must[T any](v T, err error) T {
	failOn(err)
	return v
}

// At returns the value of a tuple's key, to be changed before the call returns. A new key starts with the zero value.
//
//	*counts.At(in)++
func (s *State[V]) At(key Tuple) *V { return &s.cells.At(s.store.Key(key.input()), nil).Value }

// Get returns the value of a key, and whether it has one. It copies nothing. Changing what the value points to changes
// the state, so Gale looks through a value with a slice, map or pointer when the call returns.
func (s *State[V]) Get(key Tuple) (V, bool) { return s.cells.Get(s.store.Key(key.input()), nil) }

// Peek is Get for a caller that changes nothing. It takes the same time however large the value is.
func (s *State[V]) Peek(key Tuple) (V, bool) { return s.cells.Peek(s.store.Key(key.input()), nil) }

// Set replaces the value of a key.
func (s *State[V]) Set(key Tuple, value V) { *s.At(key) = value }

// Delete removes a key.
func (s *State[V]) Delete(key Tuple) { s.cells.Delete(s.store.Key(key.input()), nil) }

// Len is the number of keys that this task has.
func (s *State[V]) Len() int { return s.cells.Len() }

// All yields this task's keys and their values, in no order. A key is valid for one iteration. Change
// a value through At or Set, not through what is yielded.
func (s *State[V]) All() iter.Seq2[Tuple, V] { return s.yield(s.cells.All()) }

// Changed is like All, for the keys that were set since Changed last yielded them. It needs TrackChanges. A
// checkpoint does not store which keys have changed, so iterate in Flush, which is called before each checkpoint.
func (s *State[V]) Changed() iter.Seq2[Tuple, V] {
	if !s.tracked {
		failOn(errors.New("it asks for the changed keys of a state that was made without TrackChanges"))
	}
	return s.yield(s.cells.Changed())
}

// keyChunk is how many bytes are allocated at a time for the keys of a loop.
const keyChunk = 512

func (s *State[V]) yield(entries iter.Seq[state.Entry[V]]) iter.Seq2[Tuple, V] {
	return func(yield func(Tuple, V) bool) {
		var in host.Input
		defer func() { in.Serial++ }()
		var key []byte
		for e := range entries {
			// No key overwrites another, since the loop may put its bytes into a state.
			key = key[len(key):]
			if cap(key) < len(e.Spelling) {
				key = make([]byte, 0, keyChunk)
			}
			key = append(key, e.Spelling...)
			if !yield(Tuple(s.store.Present(&in, key)), e.Value) {
				return
			}
		}
	}
}

// KeyStream gives the fields of a stateful bolt's keys. It is nil for any other component.
func (c *Component) KeyStream() *Stream {
	i := slices.IndexFunc(c.Inputs, Input.keyed)
	if !c.Declared.Stateful || i < 0 {
		return nil
	}
	return &Stream{Name: "key", Fields: c.Inputs[i].Fields}
}

func (in Input) keyed() bool { return in.Grouping == ByFields || in.Grouping == Global }
