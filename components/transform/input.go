// Package transform has bolts that filter, reshape, route and parse tuples, one at a time and with no state.
//
// A bolt with several inputs has the fields of them all, in the order in which they first appear, and takes
// those that a tuple lacks for nil. A tuple on which an expression or a parser fails is a topology.BadRecord.
package transform

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/topology"
)

func faultf(path, format string, args ...any) error {
	return &topology.SpecError{Path: path, Message: fmt.Sprintf(format, args...)}
}

// input shows the tuples of all a bolt's sources as having the same fields.
type input struct {
	fields  []string
	sources []source

	tuple topology.Tuple
	// places is that of the tuple's source.
	places []int
}

type source struct {
	topology.Source
	// places gives, for each of the input's fields, its place in this source's tuples or -1.
	places []int
}

func newInput(sources []topology.Source) *input {
	in := new(input)
	for _, s := range sources {
		for _, field := range s.Available {
			if !slices.Contains(in.fields, field) {
				in.fields = append(in.fields, field)
			}
		}
	}
	for _, s := range sources {
		places := make([]int, len(in.fields))
		for i, field := range in.fields {
			places[i] = slices.Index(s.Available, field)
		}
		in.sources = append(in.sources, source{s, places})
	}
	return in
}

// sourcesOf returns what the task's bolt was given when it declared itself.
func sourcesOf(task topology.Task) (sources []topology.Source) {
	spec := task.Spec()
	for _, in := range spec.Component(task.Component()).Inputs {
		from := spec.Component(in.From)
		sources = append(sources, topology.Source{Input: in, Available: from.Declared.Streams[from.StreamIndex(in.Stream)].Fields})
	}
	return sources
}

// isRead reports whether any bolt reads a stream of the task's.
func isRead(task topology.Task, stream string) bool {
	return slices.ContainsFunc(task.Spec().Bolts, func(c topology.Component) bool {
		return slices.ContainsFunc(c.Inputs, func(in topology.Input) bool {
			return in.From == task.Component() && (in.Stream == stream || in.Stream == "" && stream == topology.DefaultStream)
		})
	})
}

// take makes t the current tuple.
func (in *input) take(t topology.Tuple) {
	i := 0
	for i < len(in.sources)-1 && (in.sources[i].From != t.Source() || in.sources[i].Stream != t.Stream()) {
		i++
	}
	in.tuple, in.places = t, in.sources[i].places
}

// Value implements expression.Record.
func (in *input) Value(field int) any {
	if place := in.places[field]; place >= 0 {
		return in.tuple.At(place).Any()
	}
	return nil
}

// copyTo adds a field as it is encoded.
func (in *input) copyTo(row *topology.Row, field int) {
	if place := in.places[field]; place >= 0 {
		row.Value(in.tuple.At(place))
	} else {
		row.Any(nil)
	}
}

// forward emits the current tuple with all the input's fields.
func (in *input) forward(out topology.Output) {
	row := out.Row()
	for field := range in.fields {
		in.copyTo(row, field)
	}
	row.Emit()
}

// checkText checks the setting that names the field to parse, where "" is the first.
func (in *input) checkText(field string) error {
	for i, s := range in.sources {
		switch {
		case len(s.Available) == 0:
			return faultf(fmt.Sprintf("inputs[%d]", i), "%s emits no field to parse", s.From)
		case field != "" && !slices.Contains(s.Available, field):
			return faultf("with.field", "unknown field %.80q; %s emits %q", field, s.From, s.Available)
		}
	}
	return nil
}

// text returns a view of the field that checkText has checked.
func (in *input) text(field string) (text []byte, err error) {
	if field == "" {
		field = in.tuple.Fields()[0]
	}
	defer func() {
		if recover() != nil { // a tuple tells a value's type in no other way without copying it
			err = topology.BadRecord(fmt.Errorf("field %q holds %.80s, not text", field, fmt.Sprint(in.tuple.Field(field))))
		}
	}()
	return in.tuple.Bytes(field), nil
}
