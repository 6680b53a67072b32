package task

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// Streams returns the streams that a component declares.
func Streams(c *topology.Component) []host.Stream {
	var streams []host.Stream
	for _, s := range c.Declared.Streams {
		streams = append(streams, host.Stream{Component: c.ID, Name: s.Name, Fields: s.Fields})
	}
	return streams
}

// InputStream returns a stream as the bolt with this input sees it.
func InputStream(in topology.Input, s host.Stream) *host.Stream {
	s.Keyed = in.Grouping == topology.ByFields || in.Grouping == topology.Global
	s.ToAll = in.Grouping == topology.All
	s.Key = nil
	for i := 0; s.Keyed && i < len(in.Fields); i++ {
		s.Key = append(s.Key, slices.Index(s.Fields, in.Fields[i]))
	}
	return &s
}

// keyStream describes the tuples that stand for a stateful bolt's keys. It is nil for any other component.
func keyStream(c *topology.Component) *host.Stream {
	keys := c.KeyStream()
	if keys == nil {
		return nil
	}
	byAll := topology.Input{Grouping: topology.ByFields, Fields: keys.Fields}
	return InputStream(byAll, host.Stream{Component: c.ID, Name: keys.Name, Fields: keys.Fields})
}

// View presents values, which are encoded one after another, as a tuple that a task has emitted.
func View(s *host.Stream, task int, values []byte) *host.Input {
	return &host.Input{Stream: s, Task: task, Values: wire.Split(values, len(s.Fields))}
}

// taskRange is the ids of one component's tasks.
type taskRange struct{ first, last int }

func directReaders(spec *topology.Spec, c *topology.Component) [][]taskRange {
	readers := make([][]taskRange, len(c.Declared.Streams))
	for _, bolt := range spec.Bolts {
		for _, in := range bolt.Inputs {
			if in.From == c.ID && in.Grouping == topology.Direct {
				ids, stream := spec.TaskIDs(bolt.ID), c.StreamIndex(in.Stream)
				readers[stream] = append(readers[stream], taskRange{ids[0], ids[len(ids)-1]})
			}
		}
	}
	return readers
}

// CheckRoute returns an error unless an emit names a task exactly when its stream is read with the direct grouping,
// and names one that does so.
func (t *Task) CheckRoute(route host.Route) error {
	if route.Task == 0 && len(t.direct[route.Stream]) == 0 {
		return nil
	}
	return t.checkDirect(int(route.Stream), int(route.Task))
}

func (t *Task) checkDirect(stream, to int) error {
	name := t.Call.Streams[stream].Name
	if to == 0 {
		return fmt.Errorf("%s emitted on stream %q without naming a task, but its subscribers use the direct grouping", t.Component(), name)
	}
	if !slices.ContainsFunc(t.direct[stream], func(r taskRange) bool { return r.first <= to && to <= r.last }) {
		return fmt.Errorf("%s emitted directly to task %d, which does not read stream %q with the direct grouping", t.Component(), to, name)
	}
	return nil
}
