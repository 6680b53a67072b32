package sched

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// Default spreads workers evenly over the nodes, and executors evenly over the workers, keeping those
// that talk to each other together where that costs no balance. It moves a healthy worker only to a node
// that was not there when the worker was placed, and has since been up for the settle time.
type Default struct{ config settling }

// Prepare implements Scheduler. The one setting is settle, a duration.
func (d *Default) Prepare(config json.RawMessage) error { return ReadConfig(config, &d.config) }

// Schedule implements Scheduler.
func (d *Default) Schedule(topologies []Topology, cluster Cluster) Plan {
	b := newPlacement(topologies, cluster)
	return b.untilStable(func() {
		pool{placement: b, nodes: b.nodes, jobs: b.jobs, name: "the cluster", settle: d.config.settle()}.spread()
	})
}

// pool is a group of jobs and the nodes that only they use. All the workers of those jobs are on those nodes.
type pool struct {
	*placement
	nodes []*node
	jobs  []*job
	// name is what messages call the nodes.
	name   string
	settle time.Duration
	// eager moves workers to a settled node even if it was there when they were placed.
	eager bool
}

func (p pool) settled(n *node) bool { return n.UpFor >= p.settle && !n.reserved }

// spread is the Default scheduler within a pool. Executors that have no worker get slots first, and then jobs that run
// on fewer workers than they asked for.
func (p pool) spread() {
	// Among those that wait, the ones that ask for labels have the least choice.
	urgency := func(j *job) int { return 2*min(len(j.Workers), 1) + min(len(j.Spec.Config.NodeLabels), 1) }
	for _, j := range slices.SortedStableFunc(slices.Values(p.jobs), func(a, b *job) int { return urgency(b) - urgency(a) }) {
		j.place(func(count int) { p.addWorkers(j, count, false) }, distribute)
	}
	for _, j := range p.jobs {
		for len(j.Workers) > 0 && len(j.Workers) < j.WantedWorkers() && p.addWorkers(j, 1, true) > 0 {
			fillNewWorker(&j.Topology)
		}
	}
	for moved := true; moved; {
		moved = p.moveOne()
	}
	for _, j := range p.jobs {
		j.explain(p.nodes, p.name)
	}
}

// addWorkers adds up to count empty workers on any nodes or only on settled ones, and returns how many.
func (p pool) addWorkers(j *job, count int, onlySettled bool) (added int) {
	defer p.countJobWorkers(j)()
	for ; added < count; added++ {
		n := bestNode(p.nodes,
			func(n *node) bool { return n.free() > 0 && (!onlySettled || p.settled(n)) && n.Accepts(&j.Topology) },
			func(a, b *node) int { return cmp.Or(a.jobWorkers-b.jobWorkers, byLoad(a, b)) })
		if n == nil {
			break
		}
		p.add(j, n, nil)
		n.jobWorkers++
	}
	return added
}

// moveOne moves one worker to a node that has at least two workers fewer, from the fullest node that has a movable one.
func (p pool) moveOne() bool {
	nodes := slices.Clone(p.nodes)
	slices.SortStableFunc(nodes, byLoad)
	for _, to := range nodes {
		if to.free() == 0 || !p.settled(to) {
			continue
		}
		for _, from := range slices.Backward(nodes) {
			if from.load() < to.load()+2 {
				break
			}
			if j, w := p.movable(from, to); j != nil {
				p.remove(j, func(other Worker) bool { return other.Slot == w.Slot })
				p.add(j, to, w.Executors)
				return true
			}
		}
	}
	return false
}

// movable picks the worker whose move spreads its own topology best, and then the one with the fewest executors.
func (p pool) movable(from, to *node) (best *job, worker Worker) {
	bestGain := 0
	for _, number := range slices.Sorted(maps.Keys(from.occupants)) {
		j := from.occupants[number]
		if j == nil || !to.Accepts(&j.Topology) {
			continue
		}
		var w Worker
		gain := 0
		for _, other := range j.Workers {
			switch other.Slot.Node {
			case to.ID:
				gain--
			case from.ID:
				gain++
				if other.Slot.Number == number {
					w = other
				}
			}
		}
		if (p.eager || w.Age > to.UpFor) && gain > 0 && cmp.Or(bestGain-gain, len(w.Executors)-len(worker.Executors)) < 0 {
			best, worker, bestGain = j, w, gain
		}
	}
	return best, worker
}
