package gossip

import (
	"encoding/json"
	"fmt"

	"github.com/hashicorp/memberlist"
)

// maxClusterID is the room kept in a node's metadata for SetCluster.
const maxClusterID = 64

// Member is what a node says about itself, and whether it still answers.
type Member struct {
	ID      string `json:"-"` // Travels as the memberlist name.
	Name    string `json:"name"`
	API     string `json:"api"`
	PID     int    `json:"pid"`
	Slots   int    `json:"slots"`
	Expect  int    `json:"expect"`
	Cluster string `json:"cluster"` // Empty until the node has entered one.
	// Format is the highest version of Raft commands that it can apply, or 0 for the first.
	Format int `json:"format,omitempty"`
	// Boot is when the node started, in Unix nanoseconds by its own clock. It
	// tells one run from the next, which memberlist does not.
	Boot  int64 `json:"boot"`
	Alive bool  `json:"-"`
}

func (m Member) encode() []byte {
	meta, _ := json.Marshal(m) // Strings and integers always encode.
	return meta
}

func decodeMember(node *memberlist.Node) (Member, error) {
	m := Member{ID: node.Name, Alive: true}
	if err := json.Unmarshal(node.Meta, &m); err != nil {
		return Member{}, fmt.Errorf("unreadable metadata from %s: %w", node.Address(), err)
	}
	return m, nil
}

// foreignTo reports whether the two have entered different clusters.
func (m Member) foreignTo(other Member) bool {
	return m.Cluster != "" && other.Cluster != "" && m.Cluster != other.Cluster
}
