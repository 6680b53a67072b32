// Package founding decides which empty node, if any, may found a cluster. It
// has no clock, socket or goroutine.
//
// A round has three steps. Nominate picks one node from those in gossip. That
// node asks every node in sight, and every seed, for a Pledge. Decide then
// weighs the answers. Nominate only keeps nodes from competing: safety comes
// from pledges, of which a node gives one at a time, and from the majority of
// seeds that any two founders would have to share.
package founding

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// Lease is how long a pledge binds a node.
	Lease = 3 * time.Second
	// Window is how long after asking a founder may act on the answers. The
	// rest of the lease is for making the cluster known.
	Window = Lease / 2
)

// Node is what founding needs to know of a node.
type Node struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	API     string `json:"api"`
	Expect  int    `json:"expect"`  // Zero for a node that never founds.
	Cluster string `json:"cluster"` // Empty for a node with no Raft state.
}

// Pledge is a node's promise to help no other founder for a while. The zero
// value is free.
type Pledge struct {
	founder string
	until   time.Time
}

// Grant gives or renews the pledge, unless another founder holds it.
func (p *Pledge) Grant(founder string, now time.Time) bool {
	if p.founder != founder && now.Before(p.until) {
		return false
	}
	p.founder, p.until = founder, now.Add(Lease)
	return true
}

// Nominate returns "" if self should ask for pledges, and otherwise what it
// waits for. The visible nodes are live and empty, and include self.
func Nominate(self Node, visible []Node) (waiting string) {
	alike := map[int]int{}
	for _, n := range visible {
		alike[n.Expect]++
	}
	ready := func(n Node) bool { return n.Expect > 0 && alike[n.Expect] >= n.Expect }
	if !ready(self) {
		return tooFew(alike[self.Expect], self.Expect, len(visible))
	}
	first := self
	for _, n := range visible {
		if ready(n) && n.ID < first.ID {
			first = n
		}
	}
	if first.ID != self.ID {
		return fmt.Sprintf("waiting for %s to found the cluster", first.Name)
	}
	return ""
}

func tooFew(alike, expect, all int) string {
	text := fmt.Sprintf("waiting for %d nodes to found a cluster: %d so far", expect, alike)
	if all > alike {
		text += fmt.Sprintf(", and %d with another --expect", all-alike)
	}
	return text
}

// Answer is the outcome of asking one address for a pledge. Node is zero if
// nothing answered.
type Answer struct {
	Node
	Pledged bool
	Seed    bool // The address is one that the founder was told to join.
}

// Decide returns the nodes with which self may found a cluster, itself first,
// or else what it waits for. The answers include its own.
func Decide(self Node, answers []Answer) (founders []Node, waiting string) {
	pledged := map[string]Node{}
	seeds := map[string]bool{} // By id, so that a node with two names counts once.
	silentSeeds := 0
	for _, a := range answers {
		switch {
		case a.ID == "" && a.Seed:
			silentSeeds++
		case a.ID == "":
		case a.Cluster != "":
			return nil, fmt.Sprintf("waiting to enter the cluster that %s is in", a.Name)
		case !a.Pledged:
			return nil, fmt.Sprintf("waiting for %s, which is helping another node found the cluster", a.Name)
		default:
			pledged[a.ID] = a.Node
			if a.Seed {
				seeds[a.ID] = true
			}
		}
	}

	alike := 0
	names := map[string]bool{}
	for _, n := range pledged {
		if names[n.Name] {
			return nil, "waiting for one of two nodes with the same name to stop"
		}
		names[n.Name] = true
		if n.Expect == self.Expect {
			alike++
		}
		if n.ID != self.ID {
			founders = append(founders, n)
		}
	}
	if _, own := pledged[self.ID]; !own || self.Expect == 0 || alike < self.Expect {
		return nil, tooFew(alike, self.Expect, len(pledged))
	}
	if len(seeds) <= silentSeeds {
		return nil, fmt.Sprintf("waiting for most of the nodes in --join to answer, in case they have a cluster: %d of %d so far",
			len(seeds), len(seeds)+silentSeeds)
	}
	slices.SortFunc(founders, func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Insert(founders, 0, self), ""
}
