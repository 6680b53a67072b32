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
	"github.com/galestream/gale/internal/network"
)

const (
	foundingRetry = 200 * time.Millisecond
	// loneFounderDelay is for a node whose only seed is itself. Nobody that it
	// can ask knows whether it was wiped, so it gives a cluster that misses it
	// the time to call.
	loneFounderDelay = 3 * gossip.RejoinInterval
)

// seeker is what an empty node remembers from one attempt to the next.
type seeker struct {
	*Group
	started time.Time
	// witness is a node that was seen in a cluster. Having seen one, this node
	// never founds another, even if that cluster then goes silent.
	witness string
}

// seekCluster runs until this node has founded a cluster or a leader has
// called it into one.
func (g *Group) seekCluster() {
	s := seeker{Group: g, started: time.Now()}
	for g.identity.Cluster() == "" {
		changed := g.Changed()
		g.view.explain(&g.view.founding, s.attempt())
		if !pause(g.ctx, foundingRetry, changed) {
			return
		}
	}
}

// attempt founds the cluster if this node may, and says what it waits for.
func (s *seeker) attempt() string {
	self := s.status("").Node
	var visible []founding.Node
	for _, m := range s.gossip.Members() {
		s.observe(m.Name, m.Cluster)
		if m.Alive {
			visible = append(visible, founding.Node{ID: m.ID, Name: m.Name, API: m.API, Expect: m.Expect})
		}
	}
	switch {
	case s.witness != "":
		return fmt.Sprintf("waiting for the leader of %s's cluster to add this node", s.witness)
	case self.Expect == 0:
		return s.seedsWait()
	}
	if waiting := founding.Nominate(self, visible); waiting != "" {
		return waiting
	}

	asked := time.Now()
	founders, waiting := founding.Decide(self, s.canvass(visible))
	switch {
	case waiting != "":
		return waiting
	case len(founders) == 1 && time.Since(s.started) < loneFounderDelay:
		return "waiting a moment before founding a cluster, in case one already knows this address"
	case time.Since(asked) > founding.Window:
		return "waiting for the other nodes to answer in time"
	}
	if err := s.found(founders); err != nil && !errors.Is(err, errOtherCluster) && s.ctx.Err() == nil {
		s.fail(fmt.Errorf("found the cluster: %w", err))
	}
	return "waiting for the new cluster's first election"
}

func (s *seeker) observe(name, cluster string) {
	if s.witness == "" && cluster != "" {
		s.witness = name
	}
}

// canvass asks every seed and every visible node for its pledge.
func (s *seeker) canvass(visible []founding.Node) []founding.Answer {
	apis := s.config.seeds()
	seeds := len(apis)
	for _, n := range visible {
		if !slices.Contains(apis, n.API) {
			apis = append(apis, n.API)
		}
	}
	var answers []founding.Answer
	for i, r := range s.ask(apis, s.self.ID) {
		s.observe(r.Name, r.Cluster)
		answers = append(answers, founding.Answer{Node: r.Node, Pledged: r.Pledged, Seed: i < seeds})
	}
	return answers
}

// seedsWait is what a node waits for until it has heard from anyone.
func (g *Group) seedsWait() string {
	return "waiting to reach a cluster through " + strings.Join(g.config.Join, ", ")
}

// found bootstraps Raft. The other founders enter the cluster when this node
// asks for their votes.
func (g *Group) found(founders []founding.Node) error {
	var servers []raft.Server
	for i, n := range founders {
		entry := server(voters.Node{ID: n.ID, Name: n.Name, Peer: network.PeerAddr(n.API)})
		if i >= voters.Target(len(founders)) {
			entry.Suffrage = raft.Nonvoter
		}
		servers = append(servers, entry)
	}
	if err := g.identity.found(servers, func() error {
		return await(g.ctx, g.raft.BootstrapCluster(raft.Configuration{Servers: servers}))
	}); err != nil {
		return err
	}
	g.config.Log.Info("founded a cluster", "cluster", g.identity.Cluster(), "nodes", len(founders))
	return nil
}
