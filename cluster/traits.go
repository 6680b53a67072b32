package cluster

import (
	"context"
	"runtime"
	"strings"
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
		traits := n.Config.Traits
		traits.Trouble, traits.Stranded = n.supervisor.Trouble()
		traits.Trouble = strings.ToValidUTF8(traits.Trouble, "") // or it would differ after a trip through JSON
		if _, member := state.Node(self); member && !state.Traits[self].Equal(traits) {
			n.introduce(ctx, self, traits)
			backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		select {
		case <-changed:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}

func (n *Node) introduce(ctx context.Context, self string, traits fsm.Traits) {
	ctx, cancel := context.WithTimeout(ctx, introduceLimit)
	defer cancel()
	// Whatever comes of these, the state says whether to try again.
	_, _ = n.Commit(ctx, fsm.Command{Introduce: &fsm.Introduce{Node: self, Traits: traits}})
	_ = n.Group.Sync(ctx)
}
