package pane

import (
	"slices"

	"github.com/galestream/gale/topology"
)

// Field finds a field in one tuple after another, by trying first where it was in the last. It is for one goroutine.
type Field struct {
	Name  string
	index int
}

// Of is Tuple.Field.
func (f *Field) Of(in topology.Tuple) topology.Value {
	if fields := in.Fields(); uint(f.index) >= uint(len(fields)) || fields[f.index] != f.Name {
		f.index = slices.Index(fields, f.Name)
		return in.Field(f.Name)
	}
	return in.At(f.index)
}
