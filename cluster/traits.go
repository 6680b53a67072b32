package cluster

import (
	"context"
	"runtime"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/topology"
	"github.com/pbnjay/memory"
)

const introduceLimit = 5 * time.Second

// machineCapacity is what a node offers unless it is told otherwise.
func machineCapacity() topology.Resources {
	return topology.Resources{CPU: float64(runtime.GOMAXPROCS(0)), Memory: topology.Size(memory.TotalMemory())}
}

// keepIntroduced makes the replicated state have this node's traits, which are too large for gossip.
func (n *Node) keepIntroduced(ctx context.Context) {
	self := n.Group.Self().ID
	for ctx.Err() == nil {
		changed, state := n.Machine.Changed(), n.Machine.State()
		if _, member := state.Node(self); member && !state.Traits[self].Equal(n.Config.Traits) {
			n.introduce(ctx, self)
			backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (n *Node) introduce(ctx context.Context, self string) {
	ctx, cancel := context.WithTimeout(ctx, introduceLimit)
	defer cancel()
	// Whatever comes of these, the state says whether to try again.
	_, _ = n.Commit(ctx, fsm.Command{Introduce: &fsm.Introduce{Node: self, Traits: n.Config.Traits}})
	_ = n.Group.Sync(ctx)
}
