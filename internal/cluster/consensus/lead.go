package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

const handOverTimeout = time.Second

// Lead runs work once for each term in which this node leads, until ctx ends or the Group closes. When work starts, the
// state machine has everything that earlier leaders committed. It must return when its context ends, and the next term's
// work waits until it has.
func (g *Group) Lead(ctx context.Context, work func(termCtx context.Context)) {
	for ctx.Err() == nil && g.ctx.Err() == nil {
		_, leaderTerm := g.view.current()
		termCtx, cancel := within(ctx, leaderTerm.ctx)
		if leaderTerm.leader == g.self.ID && g.catchUp(termCtx, leaderTerm.term) {
			work(termCtx)
		}
		<-termCtx.Done()
		cancel()
	}
}

// catchUp passes a barrier in the given term, or reports false.
func (g *Group) catchUp(termCtx context.Context, term uint64) bool {
	for g.barriers.pass(termCtx) != nil {
		if !backoff.Sleep(termCtx, firstRetry) {
			return false
		}
	}
	return g.raft.CurrentTerm() == term
}

// handOver transfers leadership, so that the cluster need not wait for an election. It picks the successor itself, because
// Raft may pick a dead node.
func (g *Group) handOver() {
	ctx, cancel := context.WithTimeout(g.ctx, handOverTimeout)
	defer cancel()
	for _, srv := range servers(g.raft) {
		if g.raft.State() != raft.Leader || ctx.Err() != nil {
			return
		}
		if !srv.Voter || !g.transport.healthy(srv.ID) {
			continue
		}
		successor := server(srv.Node)
		if err := await(ctx, g.raft.LeadershipTransferToServer(successor.ID, successor.Address)); err != nil {
			g.config.Log.Info("could not hand over leadership", "to", srv.Name, "error", err)
		} else {
			g.config.Log.Info("handed over leadership", "to", srv.Name)
		}
	}
}

// within returns a child of ctx that also ends when bound does.
func within(ctx, bound context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(bound, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Raft does not announce that a follower has caught up, so the leader checks: soon after a change, and then less and less
// often.
const (
	firstCheckAfter = 10 * time.Millisecond
	slowestCheck    = time.Second
)

// maintainVoters makes the changes that package voters plans, for one term as leader.
func (g *Group) maintainVoters(termCtx context.Context) {
	var deadSince map[string]time.Time
	for delay := firstCheckAfter; ; delay = min(2*delay, slowestCheck) {
		changed := g.Changed()
		var cluster voters.Cluster
		cluster, deadSince = g.describeCluster(deadSince)
		if step, ok := voters.Next(cluster); ok {
			if err := await(termCtx, g.reconfigure(termCtx, step)); err == nil {
				g.config.Log.Info("changed the cluster's members", "action", step.Action, "member", step.Node.Name, "id", step.Node.ID)
				delay = firstCheckAfter
			} else if termCtx.Err() == nil {
				g.config.Log.Warn("could not change the cluster's members", "action", step.Action, "member", step.Node.Name, "error", err)
			}
		}
		if !wait.Any(termCtx, delay, changed) {
			return
		}
		select {
		case <-changed:
			delay = firstCheckAfter
		default:
		}
	}
}

// describeCluster is the input of voters.Next. It takes and returns the time at which each dead server was first found dead.
func (g *Group) describeCluster(deadBefore map[string]time.Time) (voters.Cluster, map[string]time.Time) {
	cluster := voters.Cluster{Leader: g.self.ID, Servers: servers(g.raft), Expelled: map[string]bool{}}
	members := g.gossip.Members()
	slices.SortStableFunc(members, func(a, b gossip.Member) int { return cmp.Compare(a.Boot, b.Boot) })
	live := map[string]bool{}
	for _, m := range members {
		live[m.ID] = m.Alive
		if m.Alive {
			cluster.Expelled[m.ID] = g.config.FSM.Expelled(m.ID)
			cluster.Live = append(cluster.Live, voters.Node{ID: m.ID, Name: m.Name, Peer: network.PeerAddr(m.API)})
		}
	}
	now := time.Now()
	deadSince := map[string]time.Time{}
	for i := range cluster.Servers {
		srv := &cluster.Servers[i]
		cluster.Expelled[srv.ID] = g.config.FSM.Expelled(srv.ID)
		srv.Healthy = srv.ID == g.self.ID || g.transport.healthy(srv.ID)
		if !srv.Healthy && !live[srv.ID] {
			deadSince[srv.ID] = cmp.Or(deadBefore[srv.ID], now)
			srv.DeadFor = now.Sub(deadSince[srv.ID])
		}
	}
	return cluster, deadSince
}

func (g *Group) reconfigure(termCtx context.Context, step voters.Step) raft.Future {
	s := server(step.Node)
	switch step.Action {
	case voters.Promote:
		return g.raft.AddVoter(s.ID, s.Address, 0, enqueueTimeout)
	case voters.Demote:
		return g.raft.DemoteVoter(s.ID, 0, enqueueTimeout)
	case voters.Remove:
		return g.raft.RemoveServer(s.ID, 0, enqueueTimeout)
	case voters.HandOver:
		return g.raft.LeadershipTransferToServer(s.ID, s.Address)
	case voters.Update:
		return g.changeAddress(termCtx, s)
	default:
		return g.raft.AddNonvoter(s.ID, s.Address, 0, enqueueTimeout)
	}
}

// changeAddress changes a server's address and keeps its vote. Raft then rewrites a record that it reads without a lock
// after each append. So the replies to appends are held back until Raft's main loop has moved on to another request.
func (g *Group) changeAddress(termCtx context.Context, s raft.Server) raft.Future {
	g.transport.replies.Lock()
	defer g.transport.replies.Unlock()
	change := g.raft.AddNonvoter(s.ID, s.Address, 0, enqueueTimeout)
	_ = await(termCtx, g.raft.VerifyLeader()) // The change's own future reports any failure.
	return change
}
