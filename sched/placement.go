package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// placement is the working copy of a snapshot on which the built-in schedulers move workers about.
type placement struct {
	// nodes includes those that are not in the cluster but still have workers. They have no free slot.
	nodes []*node
	byID  map[string]*node
	jobs  []*job
	// changes counts the workers added and removed.
	changes int
}

type node struct {
	Node
	// occupants has the topology in each slot that is taken, or nil for one that is Busy.
	occupants map[int]*job
	// taken counts the slots below Slots that are in occupants.
	taken int
	// jobWorkers is scratch space for counting one job's workers. See countJobWorkers.
	jobWorkers int
	// vacated holds the free slots that a worker may be about to return to.
	vacated map[int]bool
	// reserved keeps running workers from being moved to the node, because an isolated topology is waiting for it.
	reserved bool
}

func (n *node) free() int { return n.Slots - n.taken }
func (n *node) load() int { return len(n.occupants) }

func (n *node) occupy(number int, j *job) {
	n.occupants[number] = j
	if number < n.Slots {
		n.taken++
	}
}

// runsOnly reports whether the node runs some job, and belongs accepts every job that it runs.
func (n *node) runsOnly(belongs func(*job) bool) (some bool) {
	for _, j := range n.occupants {
		if j != nil && !belongs(j) {
			return false
		}
		some = some || j != nil
	}
	return some
}

// job is a topology whose Workers may be changed.
type job struct {
	Topology
	reason string
}

func newPlacement(topologies []Topology, cluster Cluster) *placement {
	p := &placement{byID: map[string]*node{}}
	for _, n := range cluster.Nodes {
		added := p.addNode(n)
		for _, number := range n.Busy {
			added.occupy(number, nil)
		}
	}
	for _, t := range topologies {
		j := &job{Topology: t}
		j.Workers = nil
		for _, w := range t.Workers {
			if p.nodeOf(w) == nil {
				p.addNode(Node{ID: w.Slot.Node})
			}
			// A node may have come back with other labels. The labels of a node that cannot start workers are not known.
			if n := p.nodeOf(w); n.Slots == 0 || n.hasLabels(&t) {
				w.Executors = slices.Clone(w.Executors)
				p.restore(j, w)
			}
		}
		p.jobs = append(p.jobs, j)
	}
	return p
}

func (p *placement) addNode(n Node) *node {
	added := &node{Node: n, occupants: map[int]*job{}, vacated: map[int]bool{}}
	p.nodes = append(p.nodes, added)
	p.byID[n.ID] = added
	return added
}

func (p *placement) nodeOf(w Worker) *node { return p.byID[w.Slot.Node] }

// add starts a worker in a node's lowest free slot. It uses a vacated slot only if no other is free.
func (p *placement) add(j *job, n *node, executors []int) {
	number := -1
	for i := 0; i < n.Slots && (number < 0 || n.vacated[number]); i++ {
		if _, taken := n.occupants[i]; !taken && (number < 0 || !n.vacated[i]) {
			number = i
		}
	}
	p.restore(j, Worker{Slot: Slot{n.ID, number}, Executors: executors})
}

// restore gives a job a worker whose slot is free.
func (p *placement) restore(j *job, w Worker) {
	p.nodeOf(w).occupy(w.Slot.Number, j)
	j.Workers = append(j.Workers, w)
	p.changes++
}

// remove takes away the workers that unwanted picks, and returns them.
func (p *placement) remove(j *job, unwanted func(Worker) bool) (removed []Worker) {
	j.Workers = slices.DeleteFunc(j.Workers, func(w Worker) bool {
		if !unwanted(w) {
			return false
		}
		n := p.nodeOf(w)
		delete(n.occupants, w.Slot.Number)
		if w.Slot.Number < n.Slots {
			n.taken--
		}
		removed = append(removed, w)
		p.changes++
		return true
	})
	return removed
}

// evictOutside removes those of the jobs' workers that are not on one of the nodes.
func (p *placement) evictOutside(jobs []*job, nodes []*node) {
	inside := map[string]bool{}
	for _, n := range nodes {
		inside[n.ID] = true
	}
	for _, j := range jobs {
		p.remove(j, func(w Worker) bool { return !inside[w.Slot.Node] })
	}
}

// maxPasses is far more than any placement has been seen to need.
const maxPasses = 16

// untilStable repeats a pass until it changes nothing, so that scheduling again from the plan gives the same plan.
func (p *placement) untilStable(pass func()) Plan {
	for before, passes := -1, 0; p.changes != before && passes < maxPasses; passes++ {
		before = p.changes
		pass()
	}
	return p.plan()
}

func (p *placement) plan() Plan {
	plan := Plan{}
	for _, j := range p.jobs {
		for _, w := range j.Workers {
			slices.Sort(w.Executors)
		}
		if len(j.Workers) == 0 {
			j.Workers = nil
		}
		plan[j.ID] = Assignment{Workers: j.Workers, Reason: j.reason}
	}
	return plan
}

// countJobWorkers sets each node's jobWorkers to the number of a job's workers on it, until undo is called.
func (p *placement) countJobWorkers(j *job) (undo func()) {
	for _, w := range j.Workers {
		p.nodeOf(w).jobWorkers++
	}
	return func() {
		for _, w := range j.Workers {
			p.nodeOf(w).jobWorkers = 0
		}
	}
}

// place puts a job's unplaced executors into new workers or, if no slot is free, into the surviving ones. addWorkers
// adds up to count empty workers to the job, and assign divides the executors between some workers.
func (j *job) place(addWorkers func(count int), assign func(t *Topology, executors []int, workers []Worker)) {
	unplaced, running := j.Unplaced(), len(j.Workers)
	if len(unplaced) == 0 {
		return
	}
	addWorkers(min(j.WantedWorkers()-running, len(unplaced)))
	if len(j.Workers) > running {
		assign(&j.Topology, unplaced, j.Workers[running:])
	} else if running > 0 {
		assign(&j.Topology, unplaced, j.Workers)
	}
}

// explain sets the reason why a job has too few workers. nodes are those that it may use, and where is their name in
// the message.
func (j *job) explain(nodes []*node, where string) {
	have, want := len(j.Workers), j.WantedWorkers()
	j.reason = ""
	if have >= want {
		return
	}
	labelled := func(n *node) bool { return n.Slots > 0 && n.hasLabels(&j.Topology) }
	why := "no slot is free in " + where
	switch labels := j.labels(); {
	case labels != "" && !slices.ContainsFunc(nodes, labelled):
		why = fmt.Sprintf("no node in %s has the labels %s", where, labels)
	case !slices.ContainsFunc(nodes, func(n *node) bool { return labelled(n) && n.free() > 0 }):
		if labels != "" {
			why += " on a node with the labels " + labels
		}
	case !slices.ContainsFunc(nodes, func(n *node) bool { return n.Accepts(&j.Topology) && n.free() > 0 }):
		why = "the only free slots are across a link that is cut, or was until just now"
	default:
		why = "it gets more once a node with a free slot has been up for the settle time"
	}
	j.reason = "waiting: " + why
	if have > 0 {
		j.reason = fmt.Sprintf("running on %d of %d workers: %s", have, want, why)
	}
}

func (j *job) labels() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(j.Spec.Config.NodeLabels)) {
		pairs = append(pairs, key+"="+j.Spec.Config.NodeLabels[key])
	}
	return strings.Join(pairs, ",")
}

// bestNode returns the lowest of the nodes that qualify, or nil. On a tie it returns the first.
func bestNode(nodes []*node, qualifies func(*node) bool, compare func(a, b *node) int) *node {
	var best *node
	for _, n := range nodes {
		if (best == nil || compare(n, best) < 0) && qualifies(n) {
			best = n
		}
	}
	return best
}

func byLoad(a, b *node) int { return cmp.Compare(a.load(), b.load()) }
