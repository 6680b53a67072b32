package sched

import (
	"fmt"
	"slices"

	"github.com/galestream/gale/topology"
)

// Check says what is wrong with a plan for a snapshot.
func Check(plan Plan, topologies []Topology, cluster Cluster) error {
	slots, holder := map[string]int{}, map[Slot]string{}
	for _, node := range cluster.Nodes {
		slots[node.ID] = node.Slots
		for _, number := range node.Busy {
			holder[Slot{node.ID, number}] = "a topology that is draining"
		}
	}
	known := 0
	for _, t := range topologies {
		assignment, planned := plan[t.ID]
		if planned {
			known++
		} else {
			assignment = Assignment{Workers: t.Workers}
		}
		for _, w := range assignment.Workers {
			if other, held := holder[w.Slot]; held {
				return fmt.Errorf("slot %d of node %s is given to both %s and %s", w.Slot.Number, w.Slot.Node, other, t.Spec.Name)
			}
			holder[w.Slot] = t.Spec.Name
			kept := slices.ContainsFunc(t.Workers, func(old Worker) bool { return old.Slot == w.Slot })
			if !kept && (w.Slot.Number < 0 || w.Slot.Number >= slots[w.Slot.Node]) {
				return fmt.Errorf("%s is given slot %d of node %s, which does not exist", t.Spec.Name, w.Slot.Number, w.Slot.Node)
			}
		}
		if unplaced := t.Unplaced(); !planned && len(unplaced) > 0 {
			return fmt.Errorf("it leaves out %s, which has %d executors to place or to give a reason for", t.Spec.Name, len(unplaced))
		}
		if planned {
			if err := checkAssignment(assignment, t); err != nil {
				return fmt.Errorf("%s: %w", t.Spec.Name, err)
			}
		}
	}
	if known != len(plan) {
		return fmt.Errorf("the plan has %d topologies that were not asked for", len(plan)-known)
	}
	return nil
}

func checkAssignment(a Assignment, t Topology) error {
	if len(a.Workers) == 0 {
		if a.Reason == "" {
			return fmt.Errorf("none of its %d executors is placed, and no reason is given", len(t.Executors))
		}
		return nil
	}
	if len(a.Workers) > topology.MaxWorkers {
		return fmt.Errorf("it has %d workers, and the limit is %d", len(a.Workers), topology.MaxWorkers)
	}
	times := make([]int, len(t.Executors))
	for _, w := range a.Workers {
		if len(w.Executors) == 0 {
			return fmt.Errorf("the worker in slot %d of node %s has no executors", w.Slot.Number, w.Slot.Node)
		}
		for _, e := range w.Executors {
			if e < 0 || e >= len(times) {
				return fmt.Errorf("it has no executor %d", e)
			}
			times[e]++
		}
	}
	for e, n := range times {
		if n != 1 {
			return fmt.Errorf("executor %d of %s is placed %d times", e, t.Executors[e].Component, n)
		}
	}
	return nil
}
