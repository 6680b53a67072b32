// Package sched decides where executors run. A scheduler is a pure function from a snapshot of the
// cluster to a plan; the nimbus checks the plan and commits it.
package sched

import (
	"encoding/json"

	"github.com/galestream/gale/topology"
)

// Scheduler places executors in slots.
type Scheduler interface {
	// Prepare is called once, with the scheduler's settings, which may be empty.
	Prepare(config json.RawMessage) error
	// Schedule must not modify its arguments, and must give the same plan for the same input.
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
}

// Cluster lists the nodes that can start workers, by name. A worker that outlived its node's daemon
// may be on a node that is not listed.
type Cluster struct {
	Nodes []Node
}

// Node has slots numbered from 0.
type Node struct {
	ID    string
	Name  string
	Slots int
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
}

// Plan gives an assignment for each topology, by id. A topology that is left out keeps its Workers.
type Plan map[string]Assignment

// Assignment places either all of a topology's executors or none.
type Assignment struct {
	Workers []Worker `json:"workers,omitempty"`
	// Reason says why the topology has no workers, or fewer than it asked for.
	Reason string `json:"reason,omitempty"`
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
