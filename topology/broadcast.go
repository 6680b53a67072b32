package topology

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
)

// Broadcast is a map that is the same in all of a bolt's tasks, for rules or settings. Any call can read it. Only a
// tuple that came by the all grouping can change it, so that every task makes the same change.
//
// A checkpoint stores one copy, which every task gets back, however many there are by then. So a change must depend on
// nothing but its tuple and the map. Send the changes from one task, or tasks may see them in different orders.
//
// V is as for State. Change a value only through At or Set.
type Broadcast[K string | int | int64, V any] struct {
	cells *state.Cells[V]
	name  string
	key   []byte
	// names has the entries in order, if sortedAt is the table's version.
	names    []K
	sortedAt uint64
}

// NewBroadcast returns the map of that name. Call it as you would NewState. The bolt needs no keyed input for it.
func NewBroadcast[K string | int | int64, V any](task Task, name string) *Broadcast[K, V] {
	store := unkeyedStoreOf(task, name)
	b := &Broadcast[K, V]{name: name}
	b.cells = must(state.NewCells[V](store, state.SharedPrefix+name, state.Options{Keys: entryKind[K]()}))
	return b
}

func (b *Broadcast[K, V]) keyOf(entry K) []byte {
	b.key = appendEntry(b.key[:0], entry)
	return b.key
}

func (b *Broadcast[K, V]) checkSentToAll(in Tuple) {
	if s := in.input().Stream; !s.ToAll {
		panic(host.Misuse{Err: fmt.Errorf("the broadcast state %q was changed for a tuple from %s, which did not come by the %s grouping, so the other tasks would miss the change", b.name, s.Component, All)})
	}
}

// Get returns an entry, and whether it is there. It copies nothing.
func (b *Broadcast[K, V]) Get(entry K) (V, bool) { return b.cells.Peek(b.keyOf(entry), nil) }

// At returns an entry, to be changed for a tuple before the call returns. A new one starts with the zero value.
func (b *Broadcast[K, V]) At(in Tuple, entry K) *V {
	b.checkSentToAll(in)
	return &b.cells.At(b.keyOf(entry), nil).Value
}

// Set replaces an entry, for a tuple.
func (b *Broadcast[K, V]) Set(in Tuple, entry K, value V) { *b.At(in, entry) = value }

// Delete removes an entry, for a tuple.
func (b *Broadcast[K, V]) Delete(in Tuple, entry K) {
	b.checkSentToAll(in)
	b.cells.Delete(b.keyOf(entry), nil)
}

// Len is the number of entries.
func (b *Broadcast[K, V]) Len() int { return b.cells.Len() }

// All yields the entries in ascending order. Those that the loop adds are left out.
func (b *Broadcast[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if version := b.cells.Version(); version != b.sortedAt {
			b.names, b.sortedAt = make([]K, 0, b.Len()), version
			for e := range b.cells.All() {
				b.names = append(b.names, entryOf[K](e.Key))
			}
			slices.SortFunc(b.names, cmp.Compare)
		}
		for _, name := range b.names {
			if value, ok := b.Get(name); ok && !yield(name, value) {
				return
			}
		}
	}
}
