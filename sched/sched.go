// Package sched decides where executors run. A scheduler is a pure function from a snapshot of the
// cluster to a plan; the leader checks the plan and commits it.
package sched

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/galestream/gale/topology"
)

// Scheduler places executors in slots.
type Scheduler interface {
	// Prepare is called once, with the scheduler's settings as a JSON object. ReadConfig decodes them.
	Prepare(config json.RawMessage) error
	// Schedule is called after every change, and every few seconds. It must give the same plan for the
	// same input, and change nothing in a cluster that needs no change.
	Schedule(topologies []Topology, cluster Cluster) Plan
}

// Topology is one topology that wants to run. They come oldest first.
type Topology struct {
	ID    string
	Owner string
	Spec  *topology.Spec
	// Executors is everything to place, indexed by executor id.
	Executors []topology.Executor
	// Workers is the current assignment, without the workers that are known to be lost.
	Workers []Worker
	// Avoid lists the ids of the nodes that must not get a new worker of this topology, because of a cut link. Workers
	// that are already there may stay.
	Avoid []string
}

// Cluster lists the nodes that can start workers, by name. A worker that outlived its node's process
// may be on a node that is not listed, and may stay there.
type Cluster struct {
	Nodes []Node
}

// Node has slots numbered from 0.
type Node struct {
	ID    string
	Name  string
	Slots int
	// Busy lists the slots of topologies that have ended and are still draining. They cannot be given out.
	Busy   []int
	Labels map[string]string
	// Capacity is what its workers may need together.
	Capacity topology.Resources
	// UpFor is how long ago it joined, or came back from being lost.
	UpFor time.Duration
}

// Slot is room for one worker.
type Slot struct {
	Node   string `json:"node"`
	Number int    `json:"number"`
}

// Worker is the executors that share a slot.
type Worker struct {
	Slot      Slot  `json:"slot"`
	Executors []int `json:"executors"`
	// Age is how long it has had the slot. A plan need not set it.
	Age time.Duration `json:"-"`
}

// Plan gives an assignment for each topology, by id. A topology with no Unplaced executors may be left
// out, and keeps its Workers.
type Plan map[string]Assignment

// Assignment places either all of a topology's executors or none.
type Assignment struct {
	Workers []Worker `json:"workers,omitempty"`
	// Reason says why the topology has no workers, or fewer than it asked for.
	Reason string `json:"reason,omitempty"`
}

// Edge says that tuples flow from one component to another.
type Edge struct {
	From, To string
	Grouping topology.Grouping
}

// Edges lists the topology's edges.
func (t *Topology) Edges() []Edge {
	var edges []Edge
	for _, bolt := range t.Spec.Bolts {
		for _, in := range bolt.Inputs {
			edges = append(edges, Edge{in.From, bolt.ID, in.Grouping})
		}
	}
	return edges
}

// Accepts reports whether the node may get a new worker of a topology: it has the labels that the topology asks
// for, and is not one to Avoid.
func (n *Node) Accepts(t *Topology) bool { return n.hasLabels(t) && !slices.Contains(t.Avoid, n.ID) }

func (n *Node) hasLabels(t *Topology) bool {
	for key, value := range t.Spec.Config.NodeLabels {
		if has, ok := n.Labels[key]; !ok || has != value {
			return false
		}
	}
	return true
}

// FreeSlots lists, for each of the cluster's nodes, the slots that none of the topologies has.
func FreeSlots(topologies []Topology, cluster Cluster) [][]Slot {
	taken := map[Slot]bool{}
	for _, t := range topologies {
		for _, w := range t.Workers {
			taken[w.Slot] = true
		}
	}
	free := make([][]Slot, len(cluster.Nodes))
	for i, node := range cluster.Nodes {
		for number := range node.Slots {
			if slot := (Slot{node.ID, number}); !taken[slot] && !slices.Contains(node.Busy, number) {
				free[i] = append(free[i], slot)
			}
		}
	}
	return free
}

// Unplaced lists the executors that are in none of the topology's Workers.
func (t *Topology) Unplaced() []int {
	placed := make([]bool, len(t.Executors))
	for _, w := range t.Workers {
		for _, e := range w.Executors {
			placed[e] = true
		}
	}
	var unplaced []int
	for e := range placed {
		if !placed[e] {
			unplaced = append(unplaced, e)
		}
	}
	return unplaced
}

// WantedWorkers is the number that the spec asks for, or the number of executors if that is lower.
func (t *Topology) WantedWorkers() int { return min(t.Spec.Workers, len(t.Executors)) }
