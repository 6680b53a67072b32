package consensus

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/internal/cluster/gossip"
)

const neighbourCheck = time.Second

// checkNeighbours looks for what only other nodes can show, a mistake in this
// one's settings or its removal, for as long as it is not established.
func (g *Group) checkNeighbours() {
	for {
		changed := g.Changed()
		trouble, wait := "", refreshInterval
		if self := g.status(""); !self.Established {
			err := g.checkRemoval(self)
			if err == nil {
				err = g.checkName()
			}
			if err != nil {
				g.fail(err)
				return
			}
			trouble, wait = g.checkSeeds(self), neighbourCheck
		}
		g.view.explain(&g.view.seedTrouble, trouble)
		if !pause(g.ctx, wait, changed) {
			return
		}
	}
}

// checkName fails if another node has a better claim to this one's name. It
// asks that node, because gossip may still show this one's own past identity.
func (g *Group) checkName() error {
	members := g.gossip.Members()
	own := members[slices.IndexFunc(members, func(m gossip.Member) bool { return m.ID == g.self.ID })]
	for _, m := range members {
		if m.ID == own.ID || m.Name != own.Name || !m.Alive {
			continue
		}
		rival := g.ask([]string{m.API}, "")[0]
		rivalIsOlder := cmp.Or(cmp.Compare(m.Boot, own.Boot), cmp.Compare(m.ID, own.ID)) < 0
		if rival.ID == m.ID && yieldsName(g.status(""), rival.status, rivalIsOlder) {
			return fmt.Errorf("the live node at %s is already named %q: give this one another --name", m.API, m.Name)
		}
	}
	return nil
}

// yieldsName decides between two live nodes with one name. It never holds both
// ways round. Two that both have Raft state wait for a leader to settle it.
func yieldsName(self, rival status, rivalIsOlder bool) bool {
	switch {
	case self.Established:
		return false
	case self.Cluster != "":
		return rival.Established
	default:
		return rival.Cluster != "" || rivalIsOlder
	}
}

// checkSeeds describes a seed that answers but can never be joined.
func (g *Group) checkSeeds(self status) string {
	seeds := g.config.seeds()
	for i, r := range g.ask(seeds, "") {
		switch {
		case r.wrongSecret():
			return fmt.Sprintf("the node at %s has another GALE_SECRET", seeds[i])
		case r.Cluster != "" && self.Cluster != "" && r.Cluster != self.Cluster:
			return fmt.Sprintf("the node at %s is in another cluster, which this one can join only with an empty --data-dir", seeds[i])
		}
	}
	return ""
}
