package fsm

import (
	"fmt"
	"slices"
	"strings"
)

// maxExpelled is how many removed identities are remembered.
const maxExpelled = 1024

// Departure says whether an admin is draining or removing a node. A removal has three steps: Remove while the node is
// emptied, Expelled while it is taken out of Raft, and then Gone.
type Departure string

// The departures.
const (
	Stay   Departure = ""
	Drain  Departure = "drain"
	Remove Departure = "remove"
)

// Expelled reports whether a node must leave Raft, or stay out of it.
func (s *State) Expelled(id string) bool { return slices.Contains(s.ExpelledIDs, id) }

// Gone reports whether a node's removal from Raft is committed, so that the quorum no longer needs it.
func (s *State) Gone(id string) bool {
	_, member := s.Node(id)
	return !member && s.Expelled(id)
}

// NodeNamed returns the member with a name, or an error that lists the members.
func (s *State) NodeNamed(name string) (Node, error) {
	var names []string
	for _, n := range s.Nodes {
		if n.Name == name {
			return n, nil
		}
		names = append(names, n.Name)
	}
	return Node{}, fmt.Errorf("there is no node called %.80q; the nodes are %s", name, strings.Join(names, ", "))
}

// On lists the topologies that have a worker on a node, oldest first.
func (s *State) On(node string) []*Topology {
	return slices.DeleteFunc(s.All(), func(t *Topology) bool {
		return !slices.ContainsFunc(t.Workers, func(w Worker) bool { return w.Slot.Node == node })
	})
}

func (c change) depart(d Depart) Result {
	node, err := c.NodeNamed(d.Name)
	stays := func(n Node) bool { return n.ID != node.ID && c.Departures[n.ID] != Remove }
	switch {
	case err != nil:
		return refuse(NotFound, "%v", err)
	case d.How != Remove && c.Expelled(node.ID):
		return refuse(Conflict, "the removal of %s can no longer be undone; once it has exited, start it with an empty data directory", node.Name)
	case d.How == Drain && c.Departures[node.ID] == Remove:
		return refuse(Conflict, "%s is being removed; `gale drain %[1]s --undo` cancels that", node.Name)
	case d.How == Remove && !slices.ContainsFunc(c.Nodes, stays):
		return refuse(Conflict, "%s is the last node, and a cluster needs one; add another first, or just stop it", node.Name)
	}
	c.Departures = withEntry(c.Departures, node.ID, d.How)
	if d.How == Stay {
		delete(c.Departures, node.ID)
	}
	c.Plans++ // A plan that is under way may place work there.
	return Result{Node: node.ID}
}

func (c change) expel(id string) Result {
	if c.Departures[id] != Remove || len(c.On(id)) > 0 {
		return refuse(Conflict, "the node is not ready to be removed")
	}
	if !c.Expelled(id) {
		c.ExpelledIDs = appendBounded(c.ExpelledIDs, id, maxExpelled)
	}
	return Result{}
}

// pruneDeparted drops what is kept about nodes that are no longer members.
func (c change) pruneDeparted() {
	c.Departures, c.Traits = ofMembers(c.Departures, c.Nodes), ofMembers(c.Traits, c.Nodes)
	c.pruneCuts()
}

func ofMembers[V any](byNode map[string]V, members []Node) map[string]V {
	kept := map[string]V{}
	for _, n := range members {
		if v, has := byNode[n.ID]; has {
			kept[n.ID] = v
		}
	}
	return kept
}
