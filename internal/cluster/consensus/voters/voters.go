// Package voters plans the leader's changes to the Raft configuration, one
// step at a time. It has no clock, socket or goroutine.
package voters

import (
	"slices"
	"time"
)

// ReplaceAfter is how long a voter stays dead before a spare takes its vote.
const ReplaceAfter = 5 * time.Second

// Target returns how many of a cluster's nodes should vote.
func Target(nodes int) int {
	if nodes >= 5 {
		return 5
	}
	return min(nodes, 3)
}

// Node is an identity, with the name and peer address that it goes by.
type Node struct {
	ID, Name, Peer string
}

// Server is a node as the Raft configuration records it.
type Server struct {
	Node
	Voter bool
	// Healthy means that it answers the leader and has what is committed.
	Healthy bool
	// DeadFor is how long it has been neither live nor healthy.
	DeadFor time.Duration
}

// Cluster is what the leader knows.
type Cluster struct {
	Leader  string
	Servers []Server
	// Live has the nodes that are alive according to gossip, as they describe themselves. Of two new nodes with one name,
	// the earlier in the list gets it.
	Live []Node
	// Expelled has the ids of the nodes that must leave the configuration, and never join it.
	Expelled map[string]bool
}

// Action is a kind of change.
type Action string

// The changes that a Step can make.
const (
	Add      Action = "add" // As a non-voter.
	Update   Action = "update"
	Promote  Action = "promote"
	Demote   Action = "demote"
	Remove   Action = "remove"
	HandOver Action = "hand over" // Leadership, to the node.
)

// Step is one change. Node holds the name and address to record.
type Step struct {
	Action Action
	Node   Node
}

// Next returns the next change, or false if there is none to make. No step
// takes away the leader's vote or leaves healthy voters short of a majority.
func Next(c Cluster) (Step, bool) {
	c.Live = slices.DeleteFunc(slices.Clone(c.Live), func(n Node) bool { return c.Expelled[n.ID] })
	for _, plan := range []func() (Step, bool){c.dropSuperseded, c.recordLive, c.expel, c.demoteSurplus, c.promoteSpare} {
		if step, ok := plan(); ok {
			return step, true
		}
	}
	return Step{}, false
}

// dropSuperseded removes what a wiped node leaves behind: a dead identity
// whose name a live node has, or whose address a newcomer has.
func (c Cluster) dropSuperseded() (Step, bool) {
	for _, server := range c.Servers {
		if server.Healthy || c.live(server.ID) || server.ID == c.Leader {
			continue
		}
		for _, n := range c.Live {
			if _, known := c.server(n.ID); n.Name == server.Name || (n.Peer == server.Peer && !known) {
				return Step{Remove, server.Node}, true
			}
		}
	}
	return Step{}, false
}

// recordLive adds new nodes, and records a node's new address or name.
func (c Cluster) recordLive() (Step, bool) {
	for _, n := range c.Live {
		if slices.ContainsFunc(c.Servers, func(s Server) bool { return s.Name == n.Name && s.ID != n.ID }) {
			continue
		}
		switch server, known := c.server(n.ID); {
		case !known:
			return Step{Add, n}, true
		case server.Node != n:
			return Step{Update, n}, true
		}
	}
	return Step{}, false
}

// CanExpel reports whether the nodes that stay, with their spares promoted, have a quorum.
func (c Cluster) CanExpel() bool {
	staying := c.staying()
	voters, healthy := staying.votes()
	promoted := min(len(staying.spares()), max(0, Target(len(staying.Servers))-voters))
	return majority(healthy+promoted, voters+promoted)
}

// expel removes a server, once a spare has its vote and another node leads.
func (c Cluster) expel() (Step, bool) {
	staying := c.staying()
	if len(staying.Servers) == len(c.Servers) {
		return Step{}, false
	}
	if voters, _ := staying.votes(); voters < Target(len(staying.Servers)) && len(staying.spares()) > 0 {
		return Step{Promote, staying.spares()[0].Node}, true
	}
	if successor := slices.IndexFunc(staying.Servers, func(s Server) bool { return s.Voter && s.Healthy }); successor >= 0 && c.Expelled[c.Leader] {
		return Step{HandOver, staying.Servers[successor].Node}, true
	}
	voters, healthy := c.votes()
	for _, s := range c.Servers {
		if c.Expelled[s.ID] && s.ID != c.Leader && (!s.Voter || !s.Healthy || majority(healthy-1, voters-1)) {
			return Step{Remove, s.Node}, true
		}
	}
	return Step{}, false
}

func (c Cluster) staying() Cluster {
	c.Servers = slices.DeleteFunc(slices.Clone(c.Servers), func(s Server) bool { return c.Expelled[s.ID] })
	return c
}

// spares lists the non-voters that could be given a vote.
func (c Cluster) spares() []Server {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(s Server) bool { return s.Voter || !s.Healthy || !c.live(s.ID) })
}

// demoteSurplus takes the vote of the voter that is of least use.
func (c Cluster) demoteSurplus() (Step, bool) {
	voters, healthy := c.votes()
	if voters <= Target(len(c.Servers)) {
		return Step{}, false
	}
	var worst Server
	for _, s := range c.Servers {
		if s.Voter && s.ID != c.Leader && (worst.ID == "" || (!s.Healthy && (worst.Healthy || s.DeadFor > worst.DeadFor))) {
			worst = s
		}
	}
	if worst.Healthy {
		healthy--
	}
	return Step{Demote, worst.Node}, majority(healthy, voters-1)
}

// promoteSpare fills a vacancy, or begins to replace a dead voter. The spare
// gets its vote first; the dead one is then surplus.
func (c Cluster) promoteSpare() (Step, bool) {
	voters, healthy := c.votes()
	target := Target(len(c.Servers))
	if slices.ContainsFunc(c.Servers, func(s Server) bool { return s.Voter && s.DeadFor >= ReplaceAfter }) {
		target++
	}
	spares := c.spares()
	if len(spares) == 0 || voters >= target {
		return Step{}, false
	}
	return Step{Promote, spares[0].Node}, majority(healthy+1, voters+1)
}

func majority(part, whole int) bool { return 2*part > whole }

func (c Cluster) votes() (voters, healthy int) {
	for _, s := range c.Servers {
		if s.Voter {
			voters++
			if s.Healthy {
				healthy++
			}
		}
	}
	return voters, healthy
}

func (c Cluster) live(id string) bool {
	return slices.ContainsFunc(c.Live, func(n Node) bool { return n.ID == id })
}

func (c Cluster) server(id string) (Server, bool) {
	for _, s := range c.Servers {
		if s.ID == id {
			return s, true
		}
	}
	return Server{}, false
}
