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
// that was not there when the worker was placed, and has since settled.
type Default struct{ config settling }

// Prepare implements Scheduler. The one setting is settle, a duration.
func (d *Default) Prepare(config json.RawMessage) error { return ReadConfig(config, &d.config) }

// Schedule implements Scheduler.
func (d *Default) Schedule(topologies []Topology, cluster Cluster) Plan {
	b := newBoard(topologies, cluster)
	return b.untilStable(func() {
		pool{board: b, nodes: b.nodes, jobs: b.jobs, name: "the cluster", settle: d.config.settle()}.spread()
	})
}

// pool is some jobs and the nodes that they alone use, on which all their workers are.
type pool struct {
	*board
	nodes []*node
	jobs  []*job
	// name is what the user knows the nodes as.
	name   string
	settle time.Duration
	// eager moves workers to a settled node even if it was there when they were placed.
	eager bool
}

func (p pool) settled(n *node) bool { return n.UpFor >= p.settle && !n.spared }

// spread is the Default scheduler within a pool. What is lost or waiting gets slots before what only wants more.
func (p pool) spread() {
	// Among those that wait, the ones that ask for labels have the least choice.
	urgency := func(j *job) int { return 2*min(len(j.Workers), 1) + min(len(j.Spec.Config.NodeLabels), 1) }
	for _, j := range slices.SortedStableFunc(slices.Values(p.jobs), func(a, b *job) int { return urgency(b) - urgency(a) }) {
		p.place(j)
	}
	for _, j := range p.jobs {
		for len(j.Workers) > 0 && len(j.Workers) < j.WantedWorkers() && p.addWorkers(j, 1, true) > 0 {
			relieve(&j.Topology)
		}
	}
	for moved := true; moved; {
		moved = p.moveOne()
	}
	for _, j := range p.jobs {
		j.explain(p.nodes, p.name)
	}
}

// place puts unplaced executors into new workers or, if no slot is free, into the surviving ones.
func (p pool) place(j *job) {
	unplaced, running := j.Unplaced(), len(j.Workers)
	if len(unplaced) == 0 {
		return
	}
	if p.addWorkers(j, min(j.WantedWorkers()-running, len(unplaced)), false) == 0 {
		running = 0
	}
	if len(j.Workers) > 0 {
		share(&j.Topology, unplaced, j.Workers[running:])
	}
}

// addWorkers adds up to count empty workers on any nodes or only on settled ones, and returns how many.
func (p pool) addWorkers(j *job, count int, onlySettled bool) (added int) {
	defer p.countOwn(j)()
	for ; added < count; added++ {
		n := least(p.nodes,
			func(n *node) bool { return n.free() > 0 && (!onlySettled || p.settled(n)) && n.Accepts(&j.Topology) },
			func(a, b *node) int { return cmp.Or(a.own-b.own, byLoad(a, b)) })
		if n == nil {
			break
		}
		p.add(j, n, nil)
		n.own++
	}
	return added
}

// moveOne moves a worker to a node with at least two fewer, from the fullest that has one which may go.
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
	for _, number := range slices.Sorted(maps.Keys(from.holders)) {
		j := from.holders[number]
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
