package window

import (
	"strconv"
	"strings"

	"github.com/galestream/gale/components/internal/pane"
	"github.com/galestream/gale/topology"
)

// storage is where a task's columns keep their panes. Windows on a grid of time have the same panes for every key, which
// topology.Panes closes and drops. Sessions and counted windows have panes of their own for each key, in plain tables.
type storage struct {
	*pane.Intake
	task topology.Task
	// shared is nil unless every key has the same panes.
	shared *topology.Panes
}

// paneValues has a V for each pane of each key. Both of its forms are stored alike.
type paneValues[V any] struct {
	shared *topology.PaneState[V]
	own    *topology.Table[int64, V]
	found  []paneValue[V] // scratch
}

type paneValue[V any] struct {
	pane  int64
	value V
}

func newPaneValues[V any](s storage, name string, options ...topology.StateOption) *paneValues[V] {
	if s.shared != nil {
		return &paneValues[V]{shared: topology.NewPaneState[V](s.shared, name, options...)}
	}
	return &paneValues[V]{own: topology.NewTable[int64, V](s.task, name, options...)}
}

func (p *paneValues[V]) at(key topology.Tuple, pane int64) *V {
	if p.shared != nil {
		return p.shared.At(key, pane)
	}
	return p.own.At(key, pane)
}

func (p *paneValues[V]) get(key topology.Tuple, pane int64) (V, bool) {
	if p.shared != nil {
		return p.shared.Get(key, pane)
	}
	return p.own.Peek(key, pane)
}

// delete is only for a key's own panes.
func (p *paneValues[V]) delete(key topology.Tuple, pane int64) { p.own.Delete(key, pane) }

// ofWindow returns what the window that is being closed has, in order, until the next call. Shared panes need no list.
func (p *paneValues[V]) ofWindow(key topology.Tuple, panes []int64) []paneValue[V] {
	p.found = p.found[:0]
	if p.shared != nil {
		for pane, value := range p.shared.Closing() {
			p.found = append(p.found, paneValue[V]{pane, value})
		}
	}
	for _, pane := range panes {
		if value, ok := p.own.Peek(key, pane); ok {
			p.found = append(p.found, paneValue[V]{pane, value})
		}
	}
	return p.found
}

// paneEntries has a map for each pane of each key. A plain table names an entry by its pane, a colon and its own name.
type paneEntries[V any] struct {
	shared *topology.PaneTable[string, V]
	own    *topology.Table[string, V]
	name   []byte // scratch
}

func newPaneEntries[V any](s storage, name string) *paneEntries[V] {
	if s.shared == nil {
		return &paneEntries[V]{own: topology.NewTable[string, V](s.task, name)}
	}
	shared := topology.NewPaneTable[string, V](s.shared, name+"-entries")
	// Older versions had a plain table here too.
	topology.MigrateTable(s.task, name, func(key topology.Tuple, name string, value V) error {
		number, entry, _ := strings.Cut(name, ":")
		pane, err := strconv.ParseInt(number, 10, 64)
		if err == nil {
			*shared.At(key, pane, entry) = value
		}
		return err
	})
	return &paneEntries[V]{shared: shared}
}

// nameOf returns a name that is valid until the next.
func (p *paneEntries[V]) nameOf(pane int64, entry string) string {
	p.name = append(append(strconv.AppendInt(p.name[:0], pane, 10), ':'), entry...)
	return view(p.name)
}

func (p *paneEntries[V]) at(key topology.Tuple, pane int64, entry string) *V {
	if p.shared != nil {
		return p.shared.At(key, pane, entry)
	}
	return p.own.At(key, p.nameOf(pane, entry))
}

// get gives the zero value for an entry that is not there.
func (p *paneEntries[V]) get(key topology.Tuple, pane int64, entry string) (value V) {
	if p.shared != nil {
		value, _ = p.shared.Get(key, pane, entry)
	} else {
		value, _ = p.own.Peek(key, p.nameOf(pane, entry))
	}
	return value
}

// delete is only for a key's own panes.
func (p *paneEntries[V]) delete(key topology.Tuple, pane int64, entry string) {
	p.own.Delete(key, p.nameOf(pane, entry))
}
