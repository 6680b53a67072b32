package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/network"
)

// Nothing announces that a follower has caught up, so the leader looks: soon
// after a change, and then less and less often.
const (
	firstUpkeepPause = 10 * time.Millisecond
	lastUpkeepPause  = time.Second
)

// keepVoters carries out the voters package's plan for one spell of leadership.
func (g *Group) keepVoters(spell context.Context) {
	var deadSince map[string]time.Time
	for wait := firstUpkeepPause; ; wait = min(2*wait, lastUpkeepPause) {
		changed := g.Changed()
		var cluster voters.Cluster
		cluster, deadSince = g.survey(deadSince)
		if step, ok := voters.Next(cluster); ok {
			if err := await(spell, g.reconfigure(spell, step)); err == nil {
				g.config.Log.Info("changed the cluster's members", "action", step.Action, "member", step.Node.Name, "id", step.Node.ID)
				wait = firstUpkeepPause
			} else if spell.Err() == nil {
				g.config.Log.Warn("could not change the cluster's members", "action", step.Action, "member", step.Node.Name, "error", err)
			}
		}
		if !pause(spell, wait, changed) {
			return
		}
		select {
		case <-changed:
			wait = firstUpkeepPause
		default:
		}
	}
}

// survey describes the cluster. It takes and returns the time at which each
// dead seat was first found so.
func (g *Group) survey(deadBefore map[string]time.Time) (voters.Cluster, map[string]time.Time) {
	cluster := voters.Cluster{Leader: g.self.ID, Seats: seats(g.raft), Expelled: map[string]bool{}}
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
	for i := range cluster.Seats {
		seat := &cluster.Seats[i]
		cluster.Expelled[seat.ID] = g.config.FSM.Expelled(seat.ID)
		seat.Healthy = seat.ID == g.self.ID || g.transport.healthy(seat.ID)
		if !seat.Healthy && !live[seat.ID] {
			deadSince[seat.ID] = cmp.Or(deadBefore[seat.ID], now)
			seat.DeadFor = now.Sub(deadSince[seat.ID])
		}
	}
	return cluster, deadSince
}

func (g *Group) reconfigure(spell context.Context, step voters.Step) raft.Future {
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
		return g.readdress(spell, s)
	default:
		return g.raft.AddNonvoter(s.ID, s.Address, 0, enqueueTimeout)
	}
}

// readdress changes a server's address and leaves its vote. Raft then rewrites
// a record that it reads without a lock after each append, so those are held
// until its main loop has moved on to another request.
func (g *Group) readdress(spell context.Context, s raft.Server) raft.Future {
	g.transport.replies.Lock()
	defer g.transport.replies.Unlock()
	change := g.raft.AddNonvoter(s.ID, s.Address, 0, enqueueTimeout)
	_ = await(spell, g.raft.VerifyLeader()) // The change's own future reports any failure.
	return change
}
