package transform

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// shape is the output of a bolt that makes new fields: those that it keeps of its input, and then its own.
type shape struct {
	in     *input
	kept   []int
	fields []string
}

// newShape keeps nothing unless keep or drop is set, and never a field that the bolt computes.
func newShape(in *input, made []string, keep bool, drop []string) (shape, error) {
	for i, field := range drop {
		if !slices.Contains(in.fields, field) {
			return shape{}, setting.Errorf(fmt.Sprintf("drop[%d]", i), "unknown field %.80q; the input has %q", field, in.fields)
		}
	}
	s := shape{in: in}
	for i, field := range in.fields {
		if (keep || len(drop) > 0) && !slices.Contains(drop, field) && !slices.Contains(made, field) {
			s.kept, s.fields = append(s.kept, i), append(s.fields, field)
		}
	}
	s.fields = append(s.fields, made...)
	return s, nil
}

// row starts a tuple with the kept fields.
func (s shape) row(out topology.Output) *topology.Row {
	row := out.Row()
	for _, field := range s.kept {
		graph.CopyFields(row, s.in.tuple, s.in.places[field])
	}
	return row
}

// checkCount refuses a long list before any work is done on its items.
func checkCount(name string, n, limit int) error {
	if n > limit {
		return setting.Errorf(name, "%d are too many; the limit is %d", n, limit)
	}
	return nil
}
