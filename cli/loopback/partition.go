package loopback

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/internal/network"
)

// usablePorts is how many ports of a reserved block may be bound.
const usablePorts = 9

func (n *Node) cutFile() string { return filepath.Join(n.config.Dir, n.Name+".cut") }

// Cut is a fault on the links between two nodes.
type Cut struct {
	From, To *Node
	// Daemons cuts the ports of the nodes themselves, and Workers those of their workers.
	Daemons, Workers bool
	Mode             CutMode
}

// CutMode is the way in which links fail.
type CutMode string

// The modes. OneWay silences only what From sends.
const (
	Silent  CutMode = "silent"
	Refused CutMode = "refused"
	OneWay  CutMode = "one-way"
)

// Partition drops all traffic between some nodes, with their workers, and the rest. With no nodes it heals the cluster.
// Clients still reach every node's API.
func (c *Cluster) Partition(side ...*Node) error {
	var cuts []Cut
	for _, from := range side {
		for _, to := range c.Nodes {
			if !slices.Contains(side, to) {
				cuts = append(cuts, Cut{From: from, To: to, Daemons: true, Workers: true, Mode: Silent})
			}
		}
	}
	return c.Cut(cuts...)
}

// Cut replaces the faults on the links, including those of Partition. With no cuts it heals the cluster.
func (c *Cluster) Cut(cuts ...Cut) error {
	if !c.config.Breakable {
		return errors.New("only a Breakable cluster can have its links cut")
	}
	barriers := map[string][]network.Barrier{}
	for _, n := range c.Nodes {
		barriers[n.cutFile()] = nil
	}
	for _, cut := range cuts {
		there, back := network.Silent, network.Silent
		switch cut.Mode {
		case Refused:
			there, back = network.Refused, network.Refused
		case OneWay:
			there, back = network.Unsent, network.Unanswered
		}
		from, to := cut.From.cutFile(), cut.To.cutFile()
		barriers[from] = append(barriers[from], cut.barriers(cut.To, there)...)
		barriers[to] = append(barriers[to], cut.barriers(cut.From, back)...)
	}
	return network.Cut(barriers)
}

func (c Cut) barriers(at *Node, failure network.Failure) (all []network.Barrier) {
	for i := range usablePorts {
		if c.Daemons {
			all = append(all, network.Barrier{Port: at.Port + i, Failure: failure})
		}
		if c.Workers {
			all = append(all, network.Barrier{Port: at.firstWorkerPort + i, Failure: failure})
		}
	}
	return all
}
