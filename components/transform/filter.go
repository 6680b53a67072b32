package transform

import (
	"github.com/galestream/gale/components/internal/expression"
	"github.com/galestream/gale/components/internal/graph"
	"github.com/galestream/gale/components/internal/setting"
	"github.com/galestream/gale/topology"
)

// Filter passes on the tuples for which a condition is true. The others add to its counter dropped.
type Filter struct {
	Where string `json:"where" doc:"Required. An expression that gives true for the tuples to keep, such as: status >= 500."`
}

// About describes it for `gale components`.
func (Filter) About() string {
	return "Passes on, unchanged, the tuples for which an expression is true."
}

// Declare implements topology.BoltType.
func (f Filter) Declare(sources []topology.Source) (topology.Declaration, error) {
	b, err := f.build(sources)
	return b.in.declare(), err
}

// OpenBolt implements topology.BoltType.
func (f Filter) OpenBolt(task topology.Task) (topology.Bolt, error) {
	b, err := f.build(graph.Inputs(task))
	b.dropped = task.Counter("dropped")
	return &b, topology.Fatal(err)
}

func (f Filter) build(sources []topology.Source) (filter, error) {
	in := newInput(sources)
	where, err := in.compile(f.Where, expression.CompileCondition)
	return filter{in: in, where: where}, setting.Wrap("where", err)
}

type filter struct {
	in      *input
	where   *expression.Expression
	dropped *topology.Counter
}

func (f *filter) Execute(t topology.Tuple, out topology.Output) error {
	f.in.take(t)
	keep, err := f.where.Test(f.in)
	switch {
	case err != nil:
		return topology.BadRecord(err)
	case keep:
		f.in.forward(out)
	default:
		f.dropped.Add(1)
	}
	return nil
}
