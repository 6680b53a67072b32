package cluster

import (
	"context"
	"runtime"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/topology"
	"github.com/pbnjay/memory"
)

const traitsTimeout = 5 * time.Second

// machineCapacity is what a node offers unless it is told otherwise.
func machineCapacity() topology.Resources {
	return topology.Resources{CPU: float64(runtime.GOMAXPROCS(0)), Memory: topology.Size(memory.TotalMemory())}
}

// publishTraits keeps this node's traits up to date in the replicated state. They are too large for gossip.
func (n *Node) publishTraits(ctx context.Context) {
	self := n.Group.Self().ID
	for ctx.Err() == nil {
		changed, state := n.Machine.Changed(), n.Machine.State()
		traits := n.Config.Traits
		traits.Trouble, traits.Stranded = n.supervisor.Trouble()
		traits.Trouble = strings.ToValidUTF8(traits.Trouble, "") // or it would differ after a trip through JSON
		if _, member := state.Node(self); member && !state.Traits[self].Equal(traits) {
			n.commitTraits(ctx, self, traits)
			backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		wait.Any(ctx, time.Second, changed)
	}
}

func (n *Node) commitTraits(ctx context.Context, self string, traits fsm.Traits) {
	ctx, cancel := context.WithTimeout(ctx, traitsTimeout)
	defer cancel()
	// Errors are ignored, because the caller compares the state again and retries.
	_, _ = n.Commit(ctx, fsm.Command{SetTraits: &fsm.SetTraits{Node: self, Traits: traits}})
	_ = n.Group.Sync(ctx)
}
