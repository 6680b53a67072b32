package nimbus

import (
	"fmt"
	"maps"
	"slices"

	"github.com/galestream/gale/cluster/consensus"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/sched"
)

// situation is all that a plan is made from.
type situation struct {
	live    []*fsm.Topology
	cluster sched.Cluster
	// lost and evicted give workers' ids by topology. The evicted run, but on a node that is being
	// emptied or is no longer a member.
	lost, evicted map[string][]int
}

func newSituation(state *fsm.State, members []consensus.Member, usable sched.Cluster, lost map[string][]int) situation {
	welcoming := map[string]bool{}
	for _, m := range members {
		welcoming[m.ID] = m.Joined && state.Departures[m.ID] == fsm.Stay
	}
	s := situation{live: slices.DeleteFunc(state.All(), (*fsm.Topology).AtRest), lost: lost, evicted: map[string][]int{}}
	s.cluster.Nodes = slices.DeleteFunc(slices.Clone(usable.Nodes), func(n sched.Node) bool { return !welcoming[n.ID] })
	for _, t := range s.live {
		for _, w := range t.Workers {
			// The workers of a topology that is stopping are about to go anyway.
			if t.Stop == nil && !welcoming[w.Slot.Node] && !slices.Contains(lost[t.ID], w.ID) {
				s.evicted[t.ID] = append(s.evicted[t.ID], w.ID)
			}
		}
	}
	return s
}

// String is the same for two situations that need the same plan, unless one has been committed between them.
func (s situation) String() string {
	text := fmt.Sprint(s.cluster, s.lost, s.evicted)
	for _, t := range s.live {
		text += t.ID
	}
	return text
}

// plan also returns the workers that it drops, by topology. Evicted workers are dropped as lost ones
// are, except where that would leave a topology with none.
func (s situation) plan(scheduler sched.Scheduler) (sched.Plan, map[string][]int, error) {
	evicted := maps.Clone(s.evicted)
	for {
		dropped := map[string][]int{}
		for _, t := range s.live {
			dropped[t.ID] = slices.Concat(s.lost[t.ID], evicted[t.ID])
		}
		topologies := snapshot(s.live, dropped)
		plan := scheduler.Schedule(topologies, s.cluster)
		if err := sched.Check(plan, topologies, s.cluster); err != nil {
			return nil, nil, fmt.Errorf("the scheduler's plan is not valid: %w", err)
		}
		before := len(evicted)
		if maps.DeleteFunc(evicted, func(id string, _ []int) bool { return len(plan[id].Workers) == 0 }); len(evicted) == before {
			return plan, dropped, nil
		}
	}
}

// snapshot leaves out dropped workers. A topology that has ended keeps all of its own, so that it holds
// its slots while it drains and is given no more.
func snapshot(live []*fsm.Topology, dropped map[string][]int) []sched.Topology {
	var topologies []sched.Topology
	for _, t := range live {
		view := sched.Topology{ID: t.ID, Owner: t.Owner, Spec: t.Spec, Executors: t.Spec.Executors()}
		for _, w := range t.Workers {
			if t.Outcome != "" || !slices.Contains(dropped[t.ID], w.ID) {
				view.Workers = append(view.Workers, w.Worker)
			}
		}
		topologies = append(topologies, view)
	}
	return topologies
}
