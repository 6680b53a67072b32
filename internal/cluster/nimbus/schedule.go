package nimbus

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/sched"
)

const (
	// replanEvery is how often a plan is made though nothing has changed but the time.
	replanEvery = 2 * time.Second
	maxParallel = 32
)

// scheduleLoop is separate from run, so that a slow scheduler does not delay a kill.
func (n *nimbus) scheduleLoop(ctx context.Context) {
	for ctx.Err() == nil {
		stateChanged, groupChanged := n.Machine.Changed(), n.Group.Changed()
		if err := n.schedule(ctx); err != nil && ctx.Err() == nil {
			n.Log.Warn("cannot commit a plan yet", "error", err)
		}
		wait.Any(ctx, time.Until(backoff.Beat(time.Now(), reconcileEvery)), stateChanged, groupChanged, n.bell)
	}
}

func (n *nimbus) schedule(ctx context.Context) error {
	state, members, now := n.Machine.State(), n.Group.Members(), time.Now()
	n.mu.Lock()
	usable, lost := n.liveness.usable(members), n.liveness.lostWorkers(state)
	n.mu.Unlock()
	in := newPlanInput(state, members, usable, lost, now)
	input := fmt.Sprint(state.Plans, in, now.Truncate(replanEvery))
	if input == n.planned || in.awaitsTraits {
		return nil
	}
	plan, dropped, planErr := in.plan(ctx, n.Planner)
	if err := n.recordSchedulerProblem(ctx, state, planErr); err != nil {
		return err
	}
	if assign := n.changes(ctx, in, plan, dropped); len(assign.Plan) > 0 {
		assign.Plans = state.Plans
		if result, err := n.commit(ctx, fsm.Command{Assign: assign}); err != nil || result.Refusal != "" {
			return err
		}
	}
	n.planned = input
	return nil
}

// recordSchedulerProblem lets every node say what is wrong with the scheduler.
func (n *nimbus) recordSchedulerProblem(ctx context.Context, state *fsm.State, planErr error) error {
	var status fsm.SchedulerStatus
	if planErr != nil {
		status.Problem = planErr.Error()
	}
	if ctx.Err() != nil || status.Problem == state.SchedulerProblem {
		return ctx.Err()
	}
	if planErr != nil {
		n.Log.Error("nothing is placed or moved until there is a plan", "error", planErr)
	}
	_, err := n.commit(ctx, fsm.Command{SchedulerStatus: &status})
	return err
}

// changes returns the part of a plan that differs from what runs.
func (n *nimbus) changes(ctx context.Context, in planInput, plan sched.Plan, dropped map[string][]int) *fsm.Assign {
	assign := &fsm.Assign{Plan: sched.Plan{}}
	var losing []*fsm.Topology
	gone := map[string][]fsm.Worker{}
	for _, t := range in.live {
		planned, ok := plan[t.ID]
		if !ok {
			continue
		}
		same := len(planned.Workers) == len(t.Workers) && planned.Reason == t.Reason
		for _, w := range t.Workers {
			i := slices.IndexFunc(planned.Workers, func(p sched.Worker) bool { return p.Slot == w.Slot })
			if i < 0 || slices.Contains(dropped[t.ID], w.ID) {
				gone[t.ID] = append(gone[t.ID], w)
			} else {
				same = same && slices.Equal(planned.Workers[i].Executors, w.Executors)
			}
		}
		if in.upgraded {
			gone[t.ID] = withOutdated(t, gone[t.ID])
		}
		if len(gone[t.ID]) > 0 {
			losing = append(losing, t)
		}
		if len(gone[t.ID]) > 0 || !same {
			assign.Plan[t.ID] = planned
		}
	}
	// The workers' last counts are fetched side by side, since a silent node delays each fetch.
	assign.Drop = wait.All(maxParallel, losing, func(t *fsm.Topology) fsm.Drop {
		drop := fsm.Drop{Topology: t.ID, Lost: in.lost[t.ID], Counts: n.Surveyor.Collect(ctx, t.ID).Totals(t, gone[t.ID]).Past()}
		for _, w := range gone[t.ID] {
			drop.Workers = append(drop.Workers, w.ID)
		}
		n.Log.Info("removing workers that are lost, drained, moved, evicted or outdated", "topology", t.ID, "workers", drop.Workers)
		return drop
	})
	return assign
}

// withOutdated adds a topology's workers of the first release to those that go, if it has or is about to have a newer
// one. They could not read all that the newer one sends and stores. A program's workers all have one version.
func withOutdated(t *fsm.Topology, gone []fsm.Worker) []fsm.Worker {
	current := func(w fsm.Worker) bool { return w.Format >= wire.Format }
	if t.Program != "" || len(gone) == 0 && !slices.ContainsFunc(t.Workers, current) {
		return gone
	}
	for _, w := range t.Workers {
		if w.Incarnation > 0 && !current(w) && !slices.ContainsFunc(gone, func(g fsm.Worker) bool { return g.ID == w.ID }) {
			gone = append(gone, w)
		}
	}
	return gone
}
