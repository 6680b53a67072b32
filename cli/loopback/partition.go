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

// Partition silences every link between some nodes, with their workers, and the rest. With none it
// heals. Clients still reach every node's API.
func (c *Cluster) Partition(side ...*Node) error {
	if !c.config.Breakable {
		return errors.New("only a Breakable cluster can be partitioned")
	}
	cuts := map[string][]int{}
	for _, n := range c.Nodes {
		var ports []int
		for _, other := range c.Nodes {
			if slices.Contains(side, n) != slices.Contains(side, other) {
				for i := range usablePorts {
					ports = append(ports, other.Port+i, other.firstWorkerPort+i)
				}
			}
		}
		cuts[n.cutFile()] = ports
	}
	return network.Cut(cuts)
}
