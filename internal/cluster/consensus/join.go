package consensus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/galestream/gale/internal/cluster/consensus/founding"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

const (
	foundingRetry = 200 * time.Millisecond
	// loneFounderDelay is for a node whose only seed is itself. It may be a member whose disk was wiped, and it has nobody
	// to ask. So it gives its old cluster time to dial it before it founds a new one.
	loneFounderDelay = 3 * gossip.RejoinInterval
)

// joiner is what an empty node remembers from one attempt to the next.
type joiner struct {
	*Group
	started time.Time
	// memberSeen names a node that was seen to be in a cluster. After that this node never founds a cluster, even if that
	// one goes silent.
	memberSeen string
}

// joinOrFound runs until this node has founded a cluster or a leader has
// called it into one.
func (g *Group) joinOrFound() {
	j := joiner{Group: g, started: time.Now()}
	for g.identity.Cluster() == "" {
		changed := g.Changed()
		g.view.setWaiting(&g.view.founding, j.attempt())
		if !wait.Any(g.ctx, foundingRetry, changed) {
			return
		}
	}
}

// attempt founds the cluster if this node may, and says what it waits for.
func (j *joiner) attempt() string {
	self := j.status("").Node
	var visible []founding.Node
	for _, m := range j.gossip.Members() {
		j.observe(m.Name, m.Cluster)
		if m.Alive {
			visible = append(visible, founding.Node{ID: m.ID, Name: m.Name, API: m.API, Expect: m.Expect})
		}
	}
	switch {
	case j.memberSeen != "":
		return fmt.Sprintf("waiting for the leader of %s's cluster to add this node", j.memberSeen)
	case self.Expect == 0:
		return j.waitingForSeeds()
	}
	if waiting := founding.Nominate(self, visible); waiting != "" {
		return waiting
	}

	asked := time.Now()
	founders, waiting := founding.Decide(self, j.askForPledges(visible))
	switch {
	case waiting != "":
		return waiting
	case len(founders) == 1 && time.Since(j.started) < loneFounderDelay:
		return "waiting a moment before founding a cluster, in case one already knows this address"
	case time.Since(asked) > founding.Window:
		return "waiting for the other nodes to answer in time"
	}
	if err := j.found(founders); err != nil && !errors.Is(err, errOtherCluster) && j.ctx.Err() == nil {
		j.fail(fmt.Errorf("found the cluster: %w", err))
	}
	return "waiting for the new cluster's first election"
}

func (j *joiner) observe(name, cluster string) {
	if j.memberSeen == "" && cluster != "" {
		j.memberSeen = name
	}
}

// askForPledges asks every seed and every visible node for its pledge.
func (j *joiner) askForPledges(visible []founding.Node) []founding.Answer {
	apis := j.config.seeds()
	seeds := len(apis)
	for _, n := range visible {
		if !slices.Contains(apis, n.API) {
			apis = append(apis, n.API)
		}
	}
	var answers []founding.Answer
	for i, r := range j.ask(apis, j.self.ID) {
		j.observe(r.Name, r.Cluster)
		answers = append(answers, founding.Answer{Node: r.Node, Pledged: r.Pledged, Seed: i < seeds})
	}
	return answers
}

// waitingForSeeds is what a node waits for until it has heard from anyone.
func (g *Group) waitingForSeeds() string {
	return "waiting to reach a cluster through " + strings.Join(g.config.Join, ", ")
}

// found bootstraps Raft. The other founders enter the cluster when this node
// asks for their votes.
func (g *Group) found(founders []founding.Node) error {
	var initial []raft.Server
	for i, n := range founders {
		entry := server(voters.Node{ID: n.ID, Name: n.Name, Peer: network.PeerAddr(n.API)})
		if i >= voters.Target(len(founders)) {
			entry.Suffrage = raft.Nonvoter
		}
		initial = append(initial, entry)
	}
	if err := g.identity.found(initial, func() error {
		return await(g.ctx, g.raft.BootstrapCluster(raft.Configuration{Servers: initial}))
	}); err != nil {
		return err
	}
	g.config.Log.Info("founded a cluster", "cluster", g.identity.Cluster(), "nodes", len(founders))
	return nil
}
