package consensus

import (
	"slices"

	"github.com/galestream/gale/internal/cluster/consensus/voters"
)

// CanSpare reports whether the cluster would keep its quorum without the nodes
// that leaving picks, going by gossip's verdicts on the others.
func (g *Group) CanSpare(leaving func(id string) bool) bool {
	cluster := voters.Cluster{Expelled: map[string]bool{}}
	for _, m := range g.Members() {
		if m.Joined {
			cluster.Expelled[m.ID] = leaving(m.ID)
			cluster.Seats = append(cluster.Seats, voters.Seat{Node: m.node(), Voter: m.Voter, Healthy: m.Alive})
		}
		if m.Alive {
			cluster.Live = append(cluster.Live, m.node())
		}
	}
	return cluster.CanExpel()
}

// checkRemoval fails if the cluster has removed this node. It has to ask, as a
// node that is out of Raft gets no more of the log.
func (g *Group) checkRemoval(self status) error {
	if self.Cluster == "" {
		return nil
	}
	apis := g.contacts()
	for _, m := range g.Members() {
		apis = append(apis, m.API)
	}
	for _, r := range g.ask(slices.Compact(slices.Sorted(slices.Values(apis))), "") {
		if r.AskerGone && r.Cluster == self.Cluster {
			return g.dir.Retire(self.Cluster)
		}
	}
	return nil
}
