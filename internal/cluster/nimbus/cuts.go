package nimbus

import (
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/sched"
)

const (
	// firstCooldown is how long after a cut has healed a running topology may spread across it again. Each relapse
	// makes that four times as long, up to longestCooldown.
	firstCooldown   = 30 * time.Second
	longestCooldown = 2 * time.Hour
)

func cooldownAfter(cut fsm.Cut) time.Duration {
	return min(firstCooldown<<(2*min(cut.Relapses, 8)), longestCooldown)
}

// openOutages returns the outages that have no evicted worker yet, or none if none of those has lasted long enough to be a
// cut. Once one has, all count as cuts, because one fault breaks many links and their reports do not arrive together.
func openOutages(state *fsm.State, t *fsm.Topology, outages []survey.Outage) []survey.Outage {
	open := slices.DeleteFunc(slices.Clone(outages), func(o survey.Outage) bool {
		return slices.ContainsFunc(o.Ends[:], func(w fsm.Worker) bool {
			_, evicted := state.Evicting(t.ID, w.ID)
			return evicted
		})
	})
	if !slices.ContainsFunc(open, func(o survey.Outage) bool { return o.Cut }) {
		return nil
	}
	return open
}

// cutsFor chooses the end of each outage that has to move. unreached holds the nodes at which the leader cannot reach
// the daemon or a worker.
func cutsFor(state *fsm.State, t *fsm.Topology, outages []survey.Outage, unreached map[string]bool) []fsm.Cut {
	// peers has the nodes that each node is cut from, and links counts each worker's outages.
	peers, links := map[string]map[string]bool{}, map[int]int{}
	note := func(a, b string) {
		for node, peer := range map[string]string{a: b, b: a} {
			if peers[node] == nil {
				peers[node] = map[string]bool{}
			}
			peers[node][peer] = true
		}
	}
	for _, cut := range state.Cuts {
		if cut.Lasts() {
			note(cut.Kept.Node, cut.Left.Node)
		}
	}
	for _, o := range outages {
		note(o.Ends[0].Slot.Node, o.Ends[1].Slot.Node)
		links[o.Ends[0].ID]++
		links[o.Ends[1].ID]++
	}
	// The worker that moves is, in order of priority: the one on the node that is cut from most others, the one that the
	// leader cannot reach either, the one with most outages, so that fewest workers move, and the one that listens.
	suspicion := func(w fsm.Worker) []int {
		rank := []int{len(peers[w.Slot.Node]), 0, links[w.ID], w.ID}
		if unreached[w.Slot.Node] {
			rank[1] = 1
		}
		return rank
	}
	var suspects []fsm.Worker
	for _, o := range outages {
		suspects = append(suspects, o.Ends[:]...)
	}
	slices.SortFunc(suspects, func(a, b fsm.Worker) int { return slices.Compare(suspicion(b), suspicion(a)) })

	var cuts []fsm.Cut
	open := slices.Clone(outages)
	for _, suspect := range suspects {
		open = slices.DeleteFunc(open, func(o survey.Outage) bool {
			cut := o.Link(t)
			// A node's workers go together, or some would be left on each side of the cut.
			leaves := func(end fsm.CutEnd) bool {
				return end.Worker == suspect.ID || end.Node == suspect.Slot.Node && cut.Kept.Node != cut.Left.Node
			}
			if leaves(cut.Kept) {
				cut.Kept, cut.Left = cut.Left, cut.Kept
			}
			if !leaves(cut.Left) {
				return false
			}
			cut.Evicted = []string{fsm.WorkerName(t.ID, cut.Left.Worker)}
			cuts = append(cuts, cut)
			return true
		})
	}
	return cuts
}

// leaderCut returns the cut between the leader and a node, and whether it adds anything to the state.
func leaderCut(state *fsm.State, leader, node fsm.CutEnd, why string) (cut fsm.Cut, isNew bool) {
	cut = fsm.Cut{Kept: leader, Left: node, Why: why}
	for _, t := range state.All() {
		for _, w := range t.Workers {
			if _, evicted := state.Evicting(t.ID, w.ID); w.Slot.Node == node.Node && t.Outcome == "" && !evicted {
				cut.Evicted = append(cut.Evicted, fsm.WorkerName(t.ID, w.ID))
			}
		}
	}
	known := slices.ContainsFunc(state.Cuts, func(old fsm.Cut) bool { return old.Lasts() && old.Same(cut) })
	return cut, !known || len(cut.Evicted) > 0
}

// avoided lists the nodes that must get no new worker of a topology, so that it does not come to lie across a cut.
// A cut holds for every topology, whichever found it.
func avoided(t sched.Topology, cuts []fsm.Cut, cluster sched.Cluster, now time.Time) []string {
	if len(t.Workers) == 0 && t.WantedWorkers() == 1 {
		return nil
	}
	has := func(node string) bool {
		return slices.ContainsFunc(t.Workers, func(w sched.Worker) bool { return w.Slot.Node == node })
	}
	var avoid []string
	var onNeitherSide []fsm.Cut
	for _, cut := range cuts {
		kept, left := cut.Kept.Node, cut.Left.Node
		switch {
		// The cooldown protects only running topologies. One that is starting loses little if the cut comes back.
		case !cut.Lasts() && (len(t.Workers) == 0 || now.Sub(cut.Healed) >= cooldownAfter(cut)):
		case has(kept) && has(left) && kept != left && cut.Topology != t.ID:
		case has(kept):
			avoid = append(avoid, left)
		case has(left):
			avoid = append(avoid, kept)
		default:
			onNeitherSide = append(onNeitherSide, cut)
		}
	}
	// A topology that is on neither side of a cut may use one side. The latest cut is the best guide to which.
	for _, cut := range slices.Backward(onNeitherSide) {
		usable := slices.ContainsFunc(cluster.Nodes, func(n sched.Node) bool { return n.ID == cut.Kept.Node })
		if usable && !slices.Contains(avoid, cut.Kept.Node) {
			avoid = append(avoid, cut.Left.Node)
		}
	}
	slices.Sort(avoid)
	return slices.Compact(avoid)
}

// avoidedButUsed lists the nodes on which a plan starts a worker of a topology that avoids them.
func avoidedButUsed(plan sched.Plan, topologies []sched.Topology) (nodes []string) {
	for _, t := range topologies {
		for _, w := range plan[t.ID].Workers {
			running := slices.ContainsFunc(t.Workers, func(old sched.Worker) bool { return old.Slot == w.Slot })
			if !running && slices.Contains(t.Avoid, w.Slot.Node) {
				nodes = append(nodes, w.Slot.Node)
			}
		}
	}
	return nodes
}
