package sched

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Even deals executors round robin over free slots that are interleaved across the nodes. It leaves
// running workers where they are, and adds to them only when no slot is free.
type Even struct{}

// Prepare implements Scheduler. Even has no settings.
func (Even) Prepare(json.RawMessage) error { return nil }

// Schedule implements Scheduler.
func (Even) Schedule(topologies []Topology, cluster Cluster) Plan {
	taken := map[Slot]bool{}
	for _, t := range topologies {
		for _, w := range t.Workers {
			taken[w.Slot] = true
		}
	}
	plan := Plan{}
	for _, t := range topologies {
		workers := t.Workers
		if unplaced := t.Unplaced(); len(unplaced) > 0 {
			slots := interleaved(cluster, taken)
			slots = slots[:max(0, min(len(slots), t.WantedWorkers()-len(workers), len(unplaced)))]
			for _, slot := range slots {
				taken[slot] = true
			}
			workers = deal(unplaced, workers, slots)
		}
		assignment := Assignment{Workers: workers}
		if len(workers) == 0 {
			assignment.Reason = "waiting for a free slot; add a node or kill a topology"
		} else if len(workers) < t.WantedWorkers() {
			assignment.Reason = fmt.Sprintf("running on %d of %d workers, as no more slots were free; rebalance once there are",
				len(workers), t.WantedWorkers())
		}
		plan[t.ID] = assignment
	}
	return plan
}

// interleaved lists the free slots, taking one from each node in turn, the emptiest node first.
func interleaved(cluster Cluster, taken map[Slot]bool) []Slot {
	var byNode [][]Slot
	for _, node := range cluster.Nodes {
		var free []Slot
		for number := range node.Slots {
			if slot := (Slot{node.ID, number}); !taken[slot] {
				free = append(free, slot)
			}
		}
		byNode = append(byNode, free)
	}
	slices.SortStableFunc(byNode, func(a, b []Slot) int { return cmp.Compare(len(b), len(a)) })
	var slots []Slot
	for round := 0; len(byNode) > 0 && round < len(byNode[0]); round++ {
		for _, free := range byNode {
			if round < len(free) {
				slots = append(slots, free[round])
			}
		}
	}
	return slots
}

// deal gives each executor to the emptiest of the new workers or, if there are none, of the running ones.
func deal(executors []int, running []Worker, slots []Slot) []Worker {
	workers := slices.Clone(running)
	for _, slot := range slots {
		workers = append(workers, Worker{Slot: slot})
	}
	takers := workers
	if len(slots) > 0 {
		takers = workers[len(running):]
	}
	if len(takers) == 0 {
		return nil
	}
	for i := range takers {
		takers[i].Executors = slices.Clone(takers[i].Executors)
	}
	for _, e := range executors {
		emptiest := &takers[0]
		for i := range takers {
			if len(takers[i].Executors) < len(emptiest.Executors) {
				emptiest = &takers[i]
			}
		}
		emptiest.Executors = append(emptiest.Executors, e)
	}
	return workers
}
