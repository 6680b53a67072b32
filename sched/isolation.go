package sched

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Isolation gives named topologies whole nodes, and only takes nodes that are empty: one that does not
// fit waits. On those nodes, and on the rest for all other topologies, it places as Default does.
type Isolation struct {
	config struct {
		settling
		// Nodes is by the name of a topology.
		Nodes map[string]int `json:"nodes"`
	}
}

// Prepare implements Scheduler. The settings are nodes and settle.
func (s *Isolation) Prepare(config json.RawMessage) error {
	if err := ReadConfig(config, &s.config); err != nil {
		return err
	}
	return checkNodeCounts("nodes", s.config.Nodes)
}

// Schedule implements Scheduler.
func (s *Isolation) Schedule(topologies []Topology, cluster Cluster) Plan {
	b := newPlacement(topologies, cluster)
	return b.untilStable(func() {
		for _, n := range b.nodes {
			n.reserved = false
		}
		var isolated []*pool
		shared := &pool{placement: b, nodes: slices.Clone(b.nodes), name: "the nodes that are not isolated", settle: s.config.settle()}
		for _, j := range b.jobs {
			if s.nodesFor(j) == 0 {
				shared.jobs = append(shared.jobs, j)
				continue
			}
			p := &pool{placement: b, jobs: []*job{j}, name: "its own nodes", settle: shared.settle, eager: true}
			p.takeOwnNodes(shared, s.nodesFor(j))
			b.evictOutside(p.jobs, p.nodes)
			isolated = append(isolated, p)
		}
		for _, p := range isolated {
			s.isolate(p, shared)
		}
		shared.spread()
	})
}

// nodesFor returns how many nodes a job is isolated on. That is at most its number of workers, since a node belongs to
// a job only while it runs one of them.
func (s *Isolation) nodesFor(j *job) int { return min(s.config.Nodes[j.Spec.Name], j.WantedWorkers()) }

// isolate starts a job only when it can have all its nodes. A running job that has lost some carries on with the rest.
func (s *Isolation) isolate(p, shared *pool) {
	j := p.jobs[0]
	want := s.nodesFor(j)
	empty := slices.DeleteFunc(slices.Clone(shared.nodes), func(n *node) bool { return n.load() > 0 || n.Slots == 0 || !n.Accepts(&j.Topology) })
	if len(j.Workers) == 0 && len(empty) < want {
		j.reason = fmt.Sprintf("waiting: it needs empty nodes to be isolated on, and other topologies are not evicted for it (needed: %d, empty: %d)", want, len(empty))
		if labels := j.labels(); labels != "" {
			j.reason += "; they need the labels " + labels
		}
		for _, n := range empty {
			n.reserved = true
		}
		return
	}
	slices.SortStableFunc(empty, func(a, b *node) int { return b.Slots - a.Slots })
	for _, n := range empty[:min(len(empty), want-len(p.nodes))] {
		p.take(shared, n)
	}
	p.spread()
	used := len(slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.load() == 0 }))
	if j.reason == "" && used < want {
		j.reason = fmt.Sprintf("running on %d of the %d nodes that it is isolated on: it takes the next node that is empty and has been up for the settle time", used, want)
	}
}
