package dataplane

import (
	"context"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

const StopLimit = stopLimit

// RunOnDisk is like Run for a topology's only worker, which has a tiny budget.
func RunOnDisk(open func(*epoch.Epoch) (state.Disk, error)) func(context.Context, Config) error {
	return func(ctx context.Context, config Config) error {
		defer config.Listener.Close()
		w := newWorker(ctx, config, system.Real{}, link.NewMesh(config.Identity, config.Handshake, config.Network, config.Log))
		w.newBudget = func(e *epoch.Epoch) *state.Budget {
			return state.NewBudget(tinyBudget, func() (state.Disk, error) { return open(e) })
		}
		defer w.AwaitGoroutines()
		return w.run()
	}
}

// Step is a bolt that can be chained.
type Step func(topology.Task) (topology.Bolt, error)

func (Step) Declare([]topology.Source) (topology.Declaration, error) {
	return topology.Declaration{}, nil
}
func (s Step) OpenBolt(t topology.Task) (topology.Bolt, error) { return s(t) }
func (Step) Chainable() bool                                   { return true }
