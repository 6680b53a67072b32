package sched

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// board is the working copy of a snapshot on which the built-in schedulers move workers about.
type board struct {
	// nodes includes those that are not in the cluster but still have workers. They have no free slot.
	nodes []*node
	byID  map[string]*node
	jobs  []*job
	// changes counts the workers added and removed.
	changes int
}

type node struct {
	Node
	// holders has the topology in each slot that is taken, or nil for one that is Busy.
	holders map[int]*job
	// taken counts the slots below Slots that are in holders.
	taken int
	// own is scratch space for counting one topology's workers.
	own int
	// vacated holds the free slots that a worker may be about to return to.
	vacated map[int]bool
	// spared keeps what already runs from being spread to the node.
	spared bool
}

func (n *node) free() int { return n.Slots - n.taken }
func (n *node) load() int { return len(n.holders) }

func (n *node) hold(number int, j *job) {
	n.holders[number] = j
	if number < n.Slots {
		n.taken++
	}
}

// only reports whether the node has workers of jobs that belong, and of no other live one.
func (n *node) only(belongs func(*job) bool) (some bool) {
	for _, j := range n.holders {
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

func newBoard(topologies []Topology, cluster Cluster) *board {
	b := &board{byID: map[string]*node{}}
	for _, n := range cluster.Nodes {
		added := b.addNode(n)
		for _, number := range n.Busy {
			added.hold(number, nil)
		}
	}
	for _, t := range topologies {
		j := &job{Topology: t}
		j.Workers = nil
		for _, w := range t.Workers {
			if b.nodeOf(w) == nil {
				b.addNode(Node{ID: w.Slot.Node})
			}
			// A node may have come back with other labels. Of one that cannot start workers nothing is known.
			if n := b.nodeOf(w); n.Slots == 0 || n.hasLabels(&t) {
				w.Executors = slices.Clone(w.Executors)
				b.restore(j, w)
			}
		}
		b.jobs = append(b.jobs, j)
	}
	return b
}

func (b *board) addNode(n Node) *node {
	added := &node{Node: n, holders: map[int]*job{}, vacated: map[int]bool{}}
	b.nodes, b.byID[n.ID] = append(b.nodes, added), added
	return added
}

func (b *board) nodeOf(w Worker) *node { return b.byID[w.Slot.Node] }

// add starts a worker in a node's lowest free slot, sparing those that are vacated if it can.
func (b *board) add(j *job, n *node, executors []int) {
	number := -1
	for i := 0; i < n.Slots && (number < 0 || n.vacated[number]); i++ {
		if _, taken := n.holders[i]; !taken && (number < 0 || !n.vacated[i]) {
			number = i
		}
	}
	b.restore(j, Worker{Slot: Slot{n.ID, number}, Executors: executors})
}

// restore gives a job a worker whose slot is free.
func (b *board) restore(j *job, w Worker) {
	b.nodeOf(w).hold(w.Slot.Number, j)
	j.Workers = append(j.Workers, w)
	b.changes++
}

// remove takes away the workers that unwanted picks, and returns them.
func (b *board) remove(j *job, unwanted func(Worker) bool) (removed []Worker) {
	j.Workers = slices.DeleteFunc(j.Workers, func(w Worker) bool {
		if !unwanted(w) {
			return false
		}
		n := b.nodeOf(w)
		delete(n.holders, w.Slot.Number)
		if w.Slot.Number < n.Slots {
			n.taken--
		}
		removed = append(removed, w)
		b.changes++
		return true
	})
	return removed
}

// confine removes the workers of some jobs that are not on some nodes.
func (b *board) confine(jobs []*job, nodes []*node) {
	inside := map[string]bool{}
	for _, n := range nodes {
		inside[n.ID] = true
	}
	for _, j := range jobs {
		b.remove(j, func(w Worker) bool { return !inside[w.Slot.Node] })
	}
}

// maxPasses is far more than any board has been seen to need.
const maxPasses = 16

// untilStable repeats a pass until it changes nothing, so that a plan is its own next plan.
func (b *board) untilStable(pass func()) Plan {
	for before, passes := -1, 0; b.changes != before && passes < maxPasses; passes++ {
		before = b.changes
		pass()
	}
	return b.plan()
}

func (b *board) plan() Plan {
	plan := Plan{}
	for _, j := range b.jobs {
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

// countOwn sets each node's own to the number of a job's workers on it, until undo is called.
func (b *board) countOwn(j *job) (undo func()) {
	for _, w := range j.Workers {
		b.nodeOf(w).own++
	}
	return func() {
		for _, w := range j.Workers {
			b.nodeOf(w).own = 0
		}
	}
}

// explain says why a job that may use some nodes, which are known to the user as where, lacks workers.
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
		why = "the only free slots are across a link that is cut, or has only just healed"
	default:
		why = "it gets more once a node with a free slot has settled"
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

// least returns the first of the nodes that qualify with the lowest rank, or nil.
func least(nodes []*node, qualifies func(*node) bool, compare func(a, b *node) int) *node {
	var best *node
	for _, n := range nodes {
		if (best == nil || compare(n, best) < 0) && qualifies(n) {
			best = n
		}
	}
	return best
}

func byLoad(a, b *node) int { return cmp.Compare(a.load(), b.load()) }
