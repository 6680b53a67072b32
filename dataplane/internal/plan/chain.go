package plan

import (
	"slices"

	"github.com/galestream/gale/topology"
)

// Chained reports whether a bolt's input is a link in a chain, as topology.Chainable describes.
func (p *Plan) Chained(bolt *Component, in topology.Input) bool {
	code, ok := p.Code.Bolts[bolt.ID].(topology.Chainable)
	return ok && code.Chainable() && !bolt.Declared.Stateful &&
		in.Grouping == topology.Shuffle && p.Spec.Component(in.From).Parallelism == bolt.Parallelism
}

// Partner pairs the executors of two chained components off, and returns the one that a sender gets. As many pairs as
// possible share a worker.
func (p Placement) Partner(senders, receivers []topology.Executor, sender int) topology.Executor {
	free := slices.Clone(receivers)
	// ahead counts the senders before this one that have no partner in their worker.
	ahead := 0
	for _, s := range senders {
		i := slices.IndexFunc(free, func(r topology.Executor) bool { return p[r.ID] == p[s.ID] })
		switch {
		case i >= 0 && s.ID == sender:
			return free[i]
		case i >= 0:
			free = slices.Delete(free, i, i+1)
		case s.ID < sender:
			ahead++
		}
	}
	return free[ahead]
}
