package cluster

// This file has what a node commits about itself and its workers: events for the timeline, and its traits.

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/control"
)

const (
	// maxPendingEvents bounds the events that wait to be committed. Any more are dropped.
	maxPendingEvents = 64
	eventTimeout     = 10 * time.Second
	traitsTimeout    = 5 * time.Second
	// stopEventTimeout is how long a node that is stopping tries to say so.
	stopEventTimeout = 300 * time.Millisecond
)

// queueEvent takes a command that only the timeline needs. It never blocks.
func (n *Node) queueEvent(cmd fsm.Command) {
	select {
	case n.pendingEvents <- cmd:
	default:
	}
}

func (n *Node) noteWorkerExit(m fsm.WorkerExited) { n.queueEvent(fsm.Command{WorkerExited: &m}) }

// noteAborts looks in a worker's report for aborted checkpoints that are not on the timeline yet.
func (n *Node) noteAborts(r *control.Report) {
	if a := (fsm.Aborts{Topology: r.Topology, Epoch: r.Epoch, Count: r.Checkpoints.Aborted}); n.Machine.State().Lacks(a) {
		n.queueEvent(fsm.Command{Aborts: &a})
	}
}

func (n *Node) commitEvents(ctx context.Context) {
	for {
		select {
		case cmd := <-n.pendingEvents:
			if cmd.Aborts == nil || n.explainAborts(ctx, cmd.Aborts) {
				n.commitEvent(ctx, eventTimeout, cmd)
			}
		case <-ctx.Done():
			return
		}
	}
}

// explainAborts sets the cause of some aborts. It reports false if they are on the timeline by now.
func (n *Node) explainAborts(ctx context.Context, a *fsm.Aborts) bool {
	state := n.Machine.State()
	if !state.Lacks(*a) {
		return false
	}
	t, seen := state.Topologies[a.Topology], n.Surveyor.Collect(ctx, a.Topology)
	a.Cause = "it was refused, or not done in time; see `gale status " + t.Spec.Name + "`"
	var longest time.Duration
	for _, w := range t.Workers {
		for id, component := range seen.Report(t, w).Components {
			if b := component.Blocking; b != nil && b.For > longest {
				longest, a.Cause = b.For, fmt.Sprintf("task %d of %s held it up: %s", b.Task, id, b.Why)
			}
		}
	}
	return true
}

// commitStopEvent lets the timeline tell a stop from a crash.
func (n *Node) commitStopEvent() {
	if _, led := n.Group.Leader(); led {
		n.commitEvent(context.Background(), stopEventTimeout, fsm.Command{NodeStopping: &fsm.NodeStopping{Node: n.Group.Self().ID}})
	}
}

func (n *Node) commitEvent(ctx context.Context, limit time.Duration, cmd fsm.Command) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if _, err := n.Commit(ctx, cmd); err != nil {
		n.Config.Log.Debug("an event may be missing from the timeline", "error", err)
	}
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
