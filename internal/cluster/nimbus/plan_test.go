package nimbus

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

func planEvenly(state *fsm.State, members []consensus.Member, usable sched.Cluster) (sched.Plan, map[string][]int, error) {
	return newPlanInput(state, members, usable, nil, time.Time{}).plan(context.Background(), NewPlanner(sched.Builtin()))
}

// drawPlaced returns nodes, and a state whose topologies have been scheduled on them.
func drawPlaced(t *rapid.T) (state *fsm.State, members []consensus.Member, usable sched.Cluster) {
	for i := range rapid.IntRange(1, 4).Draw(t, "nodes") {
		members = append(members, consensus.Member{ID: fmt.Sprint("n", i), Joined: true, Alive: true, Slots: rapid.IntRange(0, 3).Draw(t, "slots")})
	}
	state = fsm.NewState()
	state.Settings.Scheduler.Name, state.Traits = "even", map[string]fsm.Traits{}
	for _, m := range members {
		state.Traits[m.ID] = fsm.Traits{}
	}
	for i := range rapid.IntRange(1, 4).Draw(t, "topologies") {
		spec := &topology.Spec{Name: fmt.Sprint("t", i), Workers: rapid.IntRange(1, 3).Draw(t, "workers"),
			Spouts: []topology.Component{{ID: "in", Parallelism: 3, Declared: topology.Fields("n")}}}
		state, _ = state.Apply(state.Index+1, fsm.Command{Submit: &fsm.Job{ID: spec.Name, Spec: spec}})
	}
	usable = new(newLiveness()).usable(members)
	plan, _, err := planEvenly(state, members, usable)
	if err != nil {
		t.Fatal(err)
	}
	state, _ = state.Apply(state.Index+1, fsm.Command{Assign: &fsm.Assign{Plans: state.Plans, Plan: plan}})
	return state, members, usable
}

func TestDrainingMovesWhatCanMoveAndStopsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state, members, usable := drawPlaced(t)
		state.Departures = map[string]fsm.Departure{}
		free := 0
		for _, m := range members {
			state.Departures[m.ID] = rapid.SampledFrom([]fsm.Departure{fsm.Stay, fsm.Drain, fsm.Remove}).Draw(t, "departure")
			if state.Departures[m.ID] == fsm.Stay {
				free += m.Slots
			}
		}
		plan, dropped, err := planEvenly(state, members, usable)
		if err != nil {
			t.Fatal(err)
		}
		departing := func(w sched.Worker) bool { return state.Departures[w.Slot.Node] != fsm.Stay }
		stuck := false
		for id, job := range state.Topologies {
			planned := plan[id].Workers
			pinned := slices.ContainsFunc(planned, departing)
			free -= len(slices.DeleteFunc(slices.Clone(planned), departing))
			stuck = stuck || pinned
			if len(job.Workers) > 0 && len(planned) == 0 || pinned && len(planned) != len(job.Workers) {
				t.Fatalf("%s goes from %v to %v", id, job.Workers, planned)
			}
			for _, w := range job.Workers {
				kept := slices.ContainsFunc(planned, func(p sched.Worker) bool { return p.Slot == w.Slot })
				if kept == slices.Contains(dropped[id], w.ID) || pinned && !departing(w.Worker) || kept != (pinned || !departing(w.Worker)) {
					t.Fatalf("%s goes from %v to %v, dropping %v", id, job.Workers, planned, dropped[id])
				}
			}
		}
		if stuck && free > 0 {
			t.Fatalf("a topology stays although %d slots are free: %v", free, plan)
		}
	})
}
