package consensus

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/internal/cluster/consensus/founding"
	"github.com/galestream/gale/internal/cluster/consensus/voters"
	"github.com/galestream/gale/internal/cluster/gossip"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/network"
)

const neighbourCheck = time.Second

// checkNeighbours asks other nodes whether this one has been removed, has a name that is taken, or has seeds that it can
// never join. It does so for as long as this node is not established in a cluster.
func (g *Group) checkNeighbours() {
	for {
		changed := g.Changed()
		trouble, delay := "", refreshInterval
		if self := g.status(""); !self.Established {
			err := g.checkRemoval(self)
			if err == nil {
				err = g.checkName()
			}
			if err != nil {
				g.fail(err)
				return
			}
			trouble, delay = g.checkSeeds(self), neighbourCheck
		}
		g.view.setWaiting(&g.view.seedTrouble, trouble)
		if !wait.Any(g.ctx, delay, changed) {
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
		if rival.ID == m.ID && losesNameTo(g.status(""), rival.status, rivalIsOlder) {
			return fmt.Errorf("the live node at %s is already named %q: give this one another --name", m.API, m.Name)
		}
	}
	return nil
}

// losesNameTo decides which of two live nodes with one name must give it up. It is never true for both. If both have Raft
// state, they wait for a leader to decide.
func losesNameTo(self, rival status, rivalIsOlder bool) bool {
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

// CanSpare reports whether the cluster would keep its quorum without the nodes that leaving picks. Gossip says which of the
// others are alive.
func (g *Group) CanSpare(leaving func(id string) bool) bool {
	cluster := voters.Cluster{Expelled: map[string]bool{}}
	for _, m := range g.Members() {
		if m.Joined {
			cluster.Expelled[m.ID] = leaving(m.ID)
			cluster.Servers = append(cluster.Servers, voters.Server{Node: m.node(), Voter: m.Voter, Healthy: m.Alive})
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

const (
	statusPath = "/consensus/status"

	askTimeout   = time.Second
	parallelAsks = 64
)

// status is what a node answers when it is asked directly. Unlike gossip, it is never stale and never comes from a node that
// has died.
type status struct {
	founding.Node
	// Established means that it holds its name in a cluster that has a leader.
	Established bool `json:"established"`
	// Pledged answers a request that named a founder.
	Pledged bool `json:"pledged"`
	// AskerGone says that its cluster has removed the node that asked.
	AskerGone bool `json:"asker_gone,omitempty"`
}

// status pledges this node to founder, if that is not "", and describes it.
func (g *Group) status(founder string) status {
	pledged := founder != "" && g.identity.grant(founder)
	_, led := g.Leader()
	named := func(s voters.Server) bool { return s.ID == g.self.ID && s.Name == g.self.Name }
	return status{
		Node:        founding.Node{ID: g.self.ID, Name: g.self.Name, API: g.self.API, Expect: g.config.Expect, Cluster: g.identity.Cluster()},
		Established: led && slices.ContainsFunc(servers(g.raft), named),
		Pledged:     pledged,
	}
}

func (g *Group) serveStatus(r *http.Request, _ struct{}) status {
	s := g.status(r.URL.Query().Get("founder"))
	s.AskerGone = g.config.FSM.Gone(r.URL.Query().Get("asker"))
	return s
}

// reply is a status, or why there is none.
type reply struct {
	status
	err error
}

func (r reply) wrongSecret() bool { return errors.As(r.err, new(*tls.CertificateVerificationError)) }

// ask gets the status of the node at each API address, all at once.
func (g *Group) ask(apis []string, founder string) []reply {
	ctx, cancel := context.WithTimeout(g.ctx, askTimeout)
	defer cancel()
	return wait.All(parallelAsks, apis, func(api string) reply {
		if api == g.self.API {
			return reply{status: g.status(founder)}
		}
		s, err := CallJSON[status](ctx, g, network.PeerAddr(api), statusPath+"?asker="+g.self.ID+"&founder="+founder, nil)
		return reply{s, err}
	})
}
