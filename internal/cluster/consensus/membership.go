package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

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
