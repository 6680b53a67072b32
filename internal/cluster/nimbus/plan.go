package nimbus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/sched"
)

// traitsGrace is how long planning waits for a new node to publish its traits, so that a topology which is submitted as a
// cluster starts is not crowded onto the first node to do so.
const traitsGrace = time.Second

// planInput is all that a plan is made from.
type planInput struct {
	now    time.Time
	choice fsm.SchedulerChoice
	// live leaves out the topologies that have ended. The slots that they still have are Busy.
	live    []*fsm.Topology
	cluster sched.Cluster
	// lost and evicted give workers' ids by topology. The evicted are on a node that is being emptied,
	// is no longer a member or cannot start them, or are at a cut link.
	lost, evicted map[string][]int
	cuts          []fsm.Cut
	// awaitsTraits says that a new node is about to publish its traits.
	awaitsTraits bool
	// upgraded says that every node starts workers of this version.
	upgraded bool
}

// newPlanInput takes the nodes that can start workers, and adds what the state knows of them.
func newPlanInput(state *fsm.State, members []consensus.Member, usable sched.Cluster, lost map[string][]int, now time.Time) planInput {
	takesWork := map[string]bool{}
	for _, m := range members {
		takesWork[m.ID] = m.Joined && state.Departures[m.ID] == fsm.Stay
	}
	in := planInput{now: now, choice: state.Settings.Scheduler, lost: lost, evicted: map[string][]int{}, cuts: state.Cuts, upgraded: state.Format >= 2}
	// Nodes that cannot start workers are avoided as long as there is another.
	avoiding := slices.ContainsFunc(usable.Nodes, func(n sched.Node) bool { return takesWork[n.ID] && state.Traits[n.ID].Trouble == "" })
	busy := map[string][]int{}
	for _, t := range state.All() {
		if t.Outcome == "" {
			in.live = append(in.live, t)
		}
		for _, w := range t.Workers {
			if t.Outcome != "" {
				busy[w.Slot.Node] = append(busy[w.Slot.Node], w.Slot.Number)
			}
			// The workers of a topology that is stopping are about to go anyway, but across a cut they cannot finish.
			_, cut := state.Evicting(t.ID, w.ID)
			mustLeave := !takesWork[w.Slot.Node] || avoiding && slices.Contains(state.Traits[w.Slot.Node].Stranded, fsm.WorkerName(t.ID, w.ID))
			if (t.Stop == nil && mustLeave || cut) && !slices.Contains(lost[t.ID], w.ID) {
				in.evicted[t.ID] = append(in.evicted[t.ID], w.ID)
			}
		}
	}
	upFor := map[string]time.Duration{}
	for _, n := range state.Nodes {
		if !n.Since.IsZero() {
			upFor[n.ID] = max(now.Sub(n.Since), 0)
		}
	}
	for _, n := range usable.Nodes {
		switch traits, hasTraits := state.Traits[n.ID]; {
		case !takesWork[n.ID], avoiding && traits.Trouble != "":
		case hasTraits:
			n.Busy, n.Labels, n.Capacity, n.UpFor = busy[n.ID], traits.Labels, traits.Capacity, upFor[n.ID]
			in.cluster.Nodes = append(in.cluster.Nodes, n)
		case upFor[n.ID] < traitsGrace:
			in.awaitsTraits = true
		}
	}
	return in
}

// String is equal for two inputs that need the same plan, unless a plan was committed between them or time has passed.
func (in planInput) String() string {
	var text strings.Builder
	fmt.Fprint(&text, in.lost, in.evicted)
	for _, n := range in.cluster.Nodes {
		fmt.Fprint(&text, n.ID, n.Slots, n.Busy)
	}
	for _, t := range in.live {
		text.WriteString(t.ID)
	}
	return text.String()
}

// plan also returns the workers that it drops, by topology. Evicted workers are dropped as lost ones
// are, and nodes are avoided, except where that would leave a topology with none.
func (in planInput) plan(ctx context.Context, planner *Planner) (sched.Plan, map[string][]int, error) {
	// anywhere holds the topologies that avoid no node.
	evicted, anywhere := maps.Clone(in.evicted), map[string]bool{}
	for {
		dropped := map[string][]int{}
		for _, t := range in.live {
			dropped[t.ID] = slices.Concat(in.lost[t.ID], evicted[t.ID])
		}
		topologies := in.snapshot(dropped, anywhere)
		plan, err := in.planAround(ctx, planner, topologies)
		if err != nil {
			return nil, nil, err
		}
		settled := true
		for _, t := range topologies {
			switch {
			case len(plan[t.ID].Workers) > 0:
			case len(t.Workers) == 0 && len(t.Avoid) > 0:
				anywhere[t.ID] = true
				settled = false
			case len(evicted[t.ID]) > 0:
				delete(evicted, t.ID)
				delete(anywhere, t.ID)
				settled = false
			}
		}
		if settled {
			return plan, dropped, nil
		}
	}
}

// planAround calls the scheduler. If that ignores a topology's Avoid list, it hides those nodes and calls it again.
func (in planInput) planAround(ctx context.Context, planner *Planner, topologies []sched.Topology) (sched.Plan, error) {
	cluster := sched.Cluster{Nodes: slices.Clone(in.cluster.Nodes)}
	for {
		plan, err := planner.schedule(ctx, in.choice, topologies, cluster)
		nodes := avoidedButUsed(plan, topologies)
		if len(nodes) == 0 {
			return plan, err
		}
		cluster.Nodes = slices.DeleteFunc(cluster.Nodes, func(n sched.Node) bool { return slices.Contains(nodes, n.ID) })
	}
}

func (in planInput) snapshot(dropped map[string][]int, anywhere map[string]bool) []sched.Topology {
	var topologies []sched.Topology
	for _, t := range in.live {
		view := sched.Topology{ID: t.ID, Owner: t.Owner, Spec: t.Spec, Executors: t.Spec.Executors()}
		for _, w := range t.Workers {
			w.Age = in.now.Sub(w.Since)
			if !slices.Contains(dropped[t.ID], w.ID) {
				view.Workers = append(view.Workers, w.Worker)
			}
		}
		if !anywhere[t.ID] {
			view.Avoid = avoided(view, in.cuts, in.cluster, in.now)
		}
		topologies = append(topologies, view)
	}
	return topologies
}

// Preview returns the plan that a state would get, from what gossip knows, and so works on any node. If
// job is not nil it is added, in place of any live topology with its name.
func (p *Planner) Preview(ctx context.Context, state *fsm.State, members []consensus.Member, job *fsm.Job, now time.Time) (sched.Plan, error) {
	var unprobed liveness
	in := newPlanInput(state, members, unprobed.usable(members), nil, now)
	if job != nil {
		in.live = slices.DeleteFunc(in.live, func(t *fsm.Topology) bool { return t.Spec.Name == job.Spec.Name })
		in.live = append(in.live, &fsm.Topology{Job: *job})
	}
	plan, _, err := in.plan(ctx, p)
	return plan, err
}

// Displaced counts the executors of a running topology that a plan would move or stop.
func Displaced(t *fsm.Topology, plan sched.Plan) (executors int) {
	planned, ok := plan[t.ID]
	if !ok {
		return 0
	}
	for _, w := range t.Workers {
		var kept []int
		if i := slices.IndexFunc(planned.Workers, func(p sched.Worker) bool { return p.Slot == w.Slot }); i >= 0 {
			kept = planned.Workers[i].Executors
		}
		executors += len(slices.DeleteFunc(slices.Clone(w.Executors), func(e int) bool { return slices.Contains(kept, e) }))
	}
	return executors
}
