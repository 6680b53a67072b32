// Package transform has bolts that filter, reshape, route and parse tuples, one at a time and with no state.
//
// A bolt with several inputs has the fields of them all, in the order in which they first appear, and takes
// those that a tuple lacks for nil. A tuple on which an expression or a parser fails is a topology.BadRecord.
package transform

import (
	"fmt"
	"maps"
	"slices"

	"github.com/galestream/gale/components/internal/expression"
	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/value"
	"golang.org/x/sys/cpu"
)

// input shows the tuples of all a bolt's sources as having the same fields.
type input struct {
	_       cpu.CacheLinePad
	fields  []string
	types   map[string]value.Type
	sources []topology.Source
	// indexes gives, for each source, where each field is in its tuples. See graph.Union.
	indexes [][]int

	// tuple is the current one, and places is the entry of indexes for its source.
	tuple  topology.Tuple
	places []int
	_      cpu.CacheLinePad
}

func newInput(sources []topology.Source) *input {
	in := &input{sources: sources, types: commonTypes(sources)}
	in.fields, in.indexes = graph.Union(sources)
	return in
}

// commonTypes returns the type of each field that has the same in all the sources that have the field.
func commonTypes(sources []topology.Source) map[string]value.Type {
	types := map[string]value.Type{}
	for _, source := range sources {
		maps.Copy(types, source.Types)
	}
	for _, source := range sources {
		maps.DeleteFunc(types, func(field string, t value.Type) bool {
			return source.Types[field] != t && slices.Contains(source.Available, field)
		})
	}
	return types
}

// declare returns the declaration of a bolt that forwards its tuples.
func (in *input) declare() topology.Declaration {
	d := topology.Fields(in.fields...)
	d.Types = in.types
	return d
}

// compile is expression.Compile or CompileCondition, for these fields and their types.
func (in *input) compile(text string, compile func(string, []string) (*expression.Expression, error)) (*expression.Expression, error) {
	e, err := compile(text, in.fields)
	if err != nil {
		return nil, err
	}
	return e, e.CheckTypes(in.types)
}

// take makes t the current tuple.
func (in *input) take(t topology.Tuple) {
	i := 0
	for i < len(in.sources)-1 && (in.sources[i].From != t.Source() || in.sources[i].Stream != t.Stream()) {
		i++
	}
	in.tuple, in.places = t, in.indexes[i]
}

// Scalar implements expression.Record.
func (in *input) Scalar(field int) value.Scalar {
	if place := in.places[field]; place >= 0 {
		return in.tuple.At(place).Scalar()
	}
	return value.Scalar{}
}

// Value implements expression.Record.
func (in *input) Value(field int) any {
	if place := in.places[field]; place >= 0 {
		return in.tuple.At(place).Exact()
	}
	return nil
}

// forward emits the current tuple with all the input's fields.
func (in *input) forward(out topology.Output) {
	if len(in.sources) == 1 {
		out.Row().Tuple(in.tuple).Emit()
		return
	}
	graph.CopyFields(out.Row(), in.tuple, in.places...).Emit()
}

// text returns a view of a field, or with "" of the first.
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
