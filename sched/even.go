package sched

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// Even assigns executors round robin over free slots that are interleaved across the nodes. It leaves
// running workers where they are, and adds to them only when no slot is free.
type Even struct{}

// Prepare implements Scheduler. Even has no settings.
func (Even) Prepare(config json.RawMessage) error { return ReadConfig(config, &struct{}{}) }

// Schedule implements Scheduler.
func (Even) Schedule(topologies []Topology, cluster Cluster) Plan {
	b := newPlacement(topologies, cluster)
	for _, j := range b.jobs {
		j.place(func(count int) {
			for _, n := range interleaved(b.nodes, j, count) {
				b.add(j, n, nil)
			}
		}, roundRobin)
	}
	for _, j := range b.jobs {
		j.explain(b.nodes, "the cluster")
		if j.reason != "" && len(j.Workers) > 0 {
			j.reason = fmt.Sprintf("running on %d of %d workers, because no more slots were free; run `gale rebalance` when there are", len(j.Workers), j.WantedWorkers())
		}
	}
	return b.plan()
}

// interleaved picks the nodes of up to count free slots, taking one from each in turn, the emptiest first.
func interleaved(nodes []*node, j *job, count int) []*node {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.free() == 0 || !n.Accepts(&j.Topology) })
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(b.free(), a.free()) })
	var picked []*node
	for round := 0; len(nodes) > 0 && round < nodes[0].free(); round++ {
		for _, n := range nodes {
			if len(picked) >= count {
				return picked
			}
			if round < n.free() {
				picked = append(picked, n)
			}
		}
	}
	return picked
}

// roundRobin gives each executor to the emptiest worker.
func roundRobin(_ *Topology, executors []int, workers []Worker) {
	for _, e := range executors {
		emptiest := &workers[lowest(len(workers), func(i int) int { return len(workers[i].Executors) })]
		emptiest.Executors = append(emptiest.Executors, e)
	}
}
