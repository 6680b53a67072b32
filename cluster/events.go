package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

const (
	// maxNews bounds what waits to be put on the timeline. More is dropped.
	maxNews   = 64
	newsLimit = 10 * time.Second
	// farewellLimit is how long a node that is stopping tries to say so.
	farewellLimit = 300 * time.Millisecond
)

// news is a command that only the timeline needs.
type news = fsm.Command

// announce never blocks.
func (n *Node) announce(cmd news) {
	select {
	case n.news <- cmd:
	default:
	}
}

func (n *Node) noteWorkerExit(m fsm.WorkerExited) { n.announce(news{WorkerExited: &m}) }

// noteAborts looks in a worker's report for checkpoints that the timeline lacks.
func (n *Node) noteAborts(r *control.Report) {
	if a := (fsm.Aborts{Topology: r.Topology, Epoch: r.Epoch, Count: r.Checkpoints.Aborted}); n.Machine.State().Lacks(a) {
		n.announce(news{Aborts: &a})
	}
}

func (n *Node) spreadNews(ctx context.Context) {
	for {
		select {
		case cmd := <-n.news:
			if cmd.Aborts == nil || n.explain(ctx, cmd.Aborts) {
				n.tell(ctx, newsLimit, cmd)
			}
		case <-ctx.Done():
			return
		}
	}
}

// explain gives aborts their cause, or reports that they are no longer news.
func (n *Node) explain(ctx context.Context, a *fsm.Aborts) bool {
	state := n.Machine.State()
	if !state.Lacks(*a) {
		return false
	}
	t, seen := state.Topologies[a.Topology], n.Surveyor.Take(ctx, a.Topology)
	a.Cause = "it was refused, or not done in time; see `gale status " + t.Spec.Name + "`"
	var longest time.Duration
	for _, w := range t.Workers {
		for id, f := range seen.Report(t, w).Components {
			if b := f.Blocking; b != nil && b.For > longest {
				longest, a.Cause = b.For, fmt.Sprintf("task %d of %s held it up: %s", b.Task, id, b.Why)
			}
		}
	}
	return true
}

// announceStop lets the timeline tell a stop from a crash.
func (n *Node) announceStop() {
	if _, led := n.Group.Leader(); led {
		n.tell(context.Background(), farewellLimit, news{NodeStopping: &fsm.NodeStopping{Node: n.Group.Self().ID}})
	}
}

func (n *Node) tell(ctx context.Context, limit time.Duration, cmd news) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if _, err := n.Commit(ctx, cmd); err != nil {
		n.Config.Log.Debug("an event may be missing from the timeline", "error", err)
	}
}
