package topology

import (
	"iter"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// Table is like State, with a map for each key. Its entries are stored, copied and expired one by one.
type Table[K string | int | int64, V any] struct {
	store *state.Store
	cells *state.Cells[V]
	sub   []byte
}

// NewTable returns the table of that name. Call it as you would NewState.
func NewTable[K string | int | int64, V any](task Task, name string, options ...StateOption) *Table[K, V] {
	o := optionsOf(options)
	o.Subs, o.TrackChanges, o.Entries = true, false, entryKind[K]()
	store := storeOf(task, name)
	return &Table[K, V]{store: store, cells: must(state.NewCells[V](store, name, o))}
}

func (t *Table[K, V]) place(key Tuple, entry K) (_, sub []byte) {
	t.sub = appendEntry(t.sub[:0], entry)
	return t.store.Key(key.input()), t.sub
}

func entryKind[K string | int | int64]() wire.Kind { return wire.KindOf(appendEntry(nil, *new(K))) }

func appendEntry[K string | int | int64](dst []byte, entry K) []byte {
	switch k := any(entry).(type) {
	case string:
		dst = wire.AppendString(dst, k)
	case int:
		dst = wire.AppendInt(dst, int64(k))
	case int64:
		dst = wire.AppendInt(dst, k)
	}
	return dst
}

// entryOf takes a sub-key of K's kind.
func entryOf[K string | int | int64](sub []byte) (entry K) {
	switch k := any(&entry).(type) {
	case *string:
		text, _ := wire.Payload(sub)
		*k = string(text)
	case *int:
		n, _ := wire.ToInt(sub)
		*k = int(n)
	case *int64:
		*k, _ = wire.ToInt(sub)
	}
	return entry
}

// At returns an entry of a key's map, to be changed before the call returns. A new one starts with the zero value.
func (t *Table[K, V]) At(key Tuple, entry K) *V { return &t.cells.At(t.place(key, entry)).Value }

// Get returns an entry, and whether it is there. It is as State.Get.
func (t *Table[K, V]) Get(key Tuple, entry K) (V, bool) { return t.cells.Get(t.place(key, entry)) }

// Peek is Get for a caller that changes nothing. It takes the same time however large the value is.
func (t *Table[K, V]) Peek(key Tuple, entry K) (V, bool) { return t.cells.Peek(t.place(key, entry)) }

// Set replaces an entry.
func (t *Table[K, V]) Set(key Tuple, entry K, value V) { *t.At(key, entry) = value }

// Delete removes an entry.
func (t *Table[K, V]) Delete(key Tuple, entry K) { t.cells.Delete(t.place(key, entry)) }

// Clear removes all the entries of a key.
func (t *Table[K, V]) Clear(key Tuple) { t.cells.Clear(t.store.Key(key.input())) }

// All yields the entries of a key, in ascending order. The loop may change the table, through its methods. Entries
// that it adds are not yielded.
func (t *Table[K, V]) All(key Tuple) iter.Seq2[K, V] {
	return scan[K](t.store, t.cells, key, nil, false)
}

// From is All from an entry on. Stopping early costs only what was yielded, however many entries the key has.
func (t *Table[K, V]) From(key Tuple, entry K) iter.Seq2[K, V] {
	return scan[K](t.store, t.cells, key, appendEntry(nil, entry), false)
}

// Before is like From, for the entries before one, in descending order.
func (t *Table[K, V]) Before(key Tuple, entry K) iter.Seq2[K, V] {
	return scan[K](t.store, t.cells, key, appendEntry(nil, entry), true)
}

// scan yields nothing if cells is nil.
func scan[K string | int | int64, V any](store *state.Store, cells *state.Cells[V], key Tuple, from []byte, backward bool) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		if cells == nil {
			return
		}
		for sub, value := range cells.Scan(store.Key(key.input()), from, backward) {
			if !yield(entryOf[K](sub), value) {
				return
			}
		}
	}
}
