package topology

import (
	"iter"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
)

// Windows says which windows hold a pane. A pane is a stretch of time that no window starts or ends within, and is
// named by its start. A window holds the panes from its start up to its end. All are milliseconds since 1970.
type Windows interface {
	// Next returns the first window that holds a pane and ends after a time, if there is one. A later pane's is no earlier.
	Next(pane, after int64) (start, end int64, ok bool)
}

// Panes is state for windows that are the same for every key. It is what the window and join bolts are built on.
//
// Its states are kept by pane first, and then by key. So no key needs a timer: closing a window is a scan of its
// panes, and a pane is dropped whole after its last window.
type Panes struct {
	task     Task
	store    *state.Store
	schedule *state.Schedule
}

// NewPanes returns the panes of that name. Call it as you would NewState.
//
// When the clock reaches a window's end, onClose is called once for each key that has anything in its panes. It is
// called as a timer's function is, but many keys share one call: if it fails for one, it is undone and called again
// for all of them. onClose may be nil. If the name is that of stored Timers, each is taken for the end of a window that
// is yet to close.
func NewPanes(task Task, name string, clock Clock, windows Windows, onClose func(key Tuple, start, end int64, out Output) error) *Panes {
	store := storeOf(task, name)
	checkClock(task, clock)
	var closeKey func(host.Tuple, int64, int64, host.Output) error
	if onClose != nil {
		closeKey = func(key host.Tuple, start, end int64, out host.Output) error {
			return onClose(Tuple(key), start, end, Output(out))
		}
	}
	return &Panes{task, store, must(state.NewSchedule(store, name, bool(clock), windows.Next, closeKey))}
}

// Now returns how far time has come for a key: its windows that end at or before that are closed. Do not write to a
// pane that has no other window.
func (p *Panes) Now(key Tuple) int64 {
	return p.schedule.Closed(func() []byte { return p.store.Key(key.input()) })
}

// PaneState has a value for each key in each pane. It is stored as a Table[int64, V] whose entries are the panes.
type PaneState[V any] struct {
	store *state.Store
	panes *state.Panes[V]
}

// NewPaneState returns the state of that name. Call it as you would NewState. Only the options that migrate apply.
func NewPaneState[V any](p *Panes, name string, options ...StateOption) *PaneState[V] {
	o := optionsOf(options)
	return &PaneState[V]{storeOf(p.task, name), must(state.NewPanes[V](p.schedule, name, state.Options{DropFields: o.DropFields, Migrations: o.Migrations}))}
}

// At returns the value of a key in a pane, to be changed before the call returns. A new one starts with the zero value.
func (s *PaneState[V]) At(key Tuple, pane int64) *V {
	return &s.panes.Open(pane).At(s.store.Key(key.input()), nil).Value
}

// Get returns the value of a key in a pane, and whether it has one. Change a value only through At.
func (s *PaneState[V]) Get(key Tuple, pane int64) (value V, ok bool) {
	if cells := s.panes.Pane(pane); cells != nil {
		return cells.Peek(s.store.Key(key.input()), nil)
	}
	return value, false
}

// Closing is for the function that closes a window. It yields the key's values in the window's panes, oldest first,
// with no lookups. They must not be changed.
func (s *PaneState[V]) Closing() iter.Seq2[int64, V] { return s.panes.Closing }

// PaneTable has a map for each key in each pane.
type PaneTable[K string | int | int64, V any] struct {
	store *state.Store
	panes *state.Panes[V]
	sub   []byte
}

// NewPaneTable returns the table of that name. Call it as you would NewState.
func NewPaneTable[K string | int | int64, V any](p *Panes, name string) *PaneTable[K, V] {
	return &PaneTable[K, V]{store: storeOf(p.task, name), panes: must(state.NewPanes[V](p.schedule, name, state.Options{Subs: true, Entries: entryKind[K]()}))}
}

// At returns an entry, to be changed before the call returns. A new one starts with the zero value.
func (t *PaneTable[K, V]) At(key Tuple, pane int64, entry K) *V {
	t.sub = appendEntry(t.sub[:0], entry)
	return &t.panes.Open(pane).At(t.store.Key(key.input()), t.sub).Value
}

// Get returns an entry, and whether it is there. Change a value only through At.
func (t *PaneTable[K, V]) Get(key Tuple, pane int64, entry K) (value V, ok bool) {
	if cells := t.panes.Pane(pane); cells != nil {
		t.sub = appendEntry(t.sub[:0], entry)
		return cells.Peek(t.store.Key(key.input()), t.sub)
	}
	return value, false
}

// All yields the entries of a key in a pane, as Table.All does.
func (t *PaneTable[K, V]) All(key Tuple, pane int64) iter.Seq2[K, V] {
	return scan[K](t.store, t.panes.Pane(pane), key, nil, false)
}

// PaneList has a list for each key in each pane. Its items are as those of a List.
type PaneList[V any] struct {
	store *state.Store
	panes *state.Panes[struct{}]
	items listItems[V]
}

// NewPaneList returns the list of that name. Call it as you would NewState.
func NewPaneList[V any](p *Panes, name string) *PaneList[V] {
	return &PaneList[V]{storeOf(p.task, name), must(state.NewPanes[struct{}](p.schedule, name, listOptions[V](name))), listItems[V]{name: name}}
}

// Append adds an item at the end of a key's list in a pane, and returns the list's length.
func (l *PaneList[V]) Append(key Tuple, pane int64, item V) int {
	return state.ListsIn(l.panes.Open(pane)).Append(l.store.Key(key.input()), l.items.encode(item))
}

// All yields the items that a key's list in a pane has when the loop starts, oldest first.
func (l *PaneList[V]) All(key Tuple, pane int64) iter.Seq[V] {
	return func(yield func(V) bool) {
		l.items.each(state.ListsIn(l.panes.Pane(pane)), l.store.Key(key.input()), yield)
	}
}

// Len is the length of a key's list in a pane.
func (l *PaneList[V]) Len(key Tuple, pane int64) int {
	return state.ListsIn(l.panes.Pane(pane)).Len(l.store.Key(key.input()))
}

// Closing is for the function that closes a window. It yields the key's items in the window's panes, oldest first.
func (l *PaneList[V]) Closing() iter.Seq[V] {
	return func(yield func(V) bool) {
		state.ClosingItems(l.panes, func(encoded []byte) bool { return yield(l.items.decode(encoded)) })
	}
}
