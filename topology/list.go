package topology

import (
	"fmt"
	"iter"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
)

// List is like State, with a list for each key. An item is encoded when it is appended, and decoded when it is read.
// Appending takes the same time however long the list is, and a checkpoint stores little more than the new items.
//
// An item of type []byte is read as a view, which is valid until the call returns and must not be changed.
type List[V any] struct {
	store *state.Store
	lists state.Lists
	items listItems[V]
}

// NewList returns the list of that name. Call it as you would NewState.
func NewList[V any](task Task, name string) *List[V] {
	store := storeOf(task, name)
	cells := must(state.NewCells[struct{}](store, name, listOptions[V](name)))
	return &List[V]{store: store, lists: state.ListsIn(cells), items: listItems[V]{name: name}}
}

// Append adds an item at the end of a key's list, and returns the list's length.
func (l *List[V]) Append(key Tuple, item V) int {
	return l.lists.Append(l.store.Key(key.input()), l.items.encode(item))
}

// All yields the items that a key's list has when the loop starts, oldest first. If the loop clears the list, it
// may end early.
func (l *List[V]) All(key Tuple) iter.Seq[V] {
	return func(yield func(V) bool) { l.items.each(l.lists, l.store.Key(key.input()), yield) }
}

// Len is the length of a key's list.
func (l *List[V]) Len(key Tuple) int { return l.lists.Len(l.store.Key(key.input())) }

// Clear empties a key's list.
func (l *List[V]) Clear(key Tuple) { l.lists.Clear(l.store.Key(key.input())) }

func listOptions[V any](name string) state.Options {
	options, err := state.ListOptions[V]()
	if err != nil {
		failOn(fmt.Errorf("the state %q cannot be stored: %w", name, err))
	}
	return options
}

type listItems[V any] struct {
	name  string
	codec state.Items[V]
}

func (it *listItems[V]) encode(item V) []byte {
	encoded, err := it.codec.Encode(item)
	if err != nil {
		panic(host.Misuse{Err: fmt.Errorf("an item of the state %q cannot be stored: %w", it.name, err)})
	}
	return encoded
}

func (it *listItems[V]) decode(encoded []byte) V {
	item, err := it.codec.Decode(encoded)
	if err != nil {
		failOn(fmt.Errorf("an item of the state %q cannot be read: %w", it.name, err))
	}
	return item
}

func (it *listItems[V]) each(lists state.Lists, key []byte, yield func(V) bool) {
	lists.Each(key, func(encoded []byte) bool { return yield(it.decode(encoded)) })
}
