package nimbus

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/sched"
	"golang.org/x/sync/errgroup"
)

const (
	// replanEvery is how often a plan is made though nothing has changed but the time.
	replanEvery = 2 * time.Second
	maxSurveys  = 32
)

// keepScheduling has a loop of its own, so that a slow scheduler holds up no kill.
func (n *nimbus) keepScheduling(ctx context.Context) {
	for ctx.Err() == nil {
		stateChanged, groupChanged := n.Machine.Changed(), n.Group.Changed()
		if err := n.schedule(ctx); err != nil && ctx.Err() == nil {
			n.Log.Warn("cannot commit a plan yet", "error", err)
		}
		select {
		case <-stateChanged:
		case <-groupChanged:
		case <-n.bell:
		case <-time.After(time.Until(backoff.Beat(time.Now(), reconcileEvery))):
		case <-ctx.Done():
		}
	}
}

func (n *nimbus) schedule(ctx context.Context) error {
	state, members, now := n.Machine.State(), n.Group.Members(), time.Now()
	n.mu.Lock()
	usable, lost := n.liveness.usable(members), n.liveness.lostWorkers(state)
	n.mu.Unlock()
	s := newSituation(state, members, usable, lost, now)
	input := fmt.Sprint(state.Plans, s, now.Truncate(replanEvery))
	if input == n.planned || s.premature {
		return nil
	}
	plan, dropped, planErr := s.plan(ctx, n.Planner)
	if err := n.recordVerdict(ctx, state, planErr); err != nil {
		return err
	}
	if assign := n.changes(ctx, s, plan, dropped); len(assign.Plan) > 0 {
		assign.Plans = state.Plans
		if result, err := n.commit(ctx, fsm.Command{Assign: assign}); err != nil || result.Refusal != "" {
			return err
		}
	}
	n.planned = input
	return nil
}

// recordVerdict lets every node say what is wrong with the scheduler.
func (n *nimbus) recordVerdict(ctx context.Context, state *fsm.State, planErr error) error {
	var verdict fsm.Verdict
	if planErr != nil {
		verdict.Problem = planErr.Error()
	}
	if ctx.Err() != nil || verdict.Problem == state.SchedulerProblem {
		return ctx.Err()
	}
	if planErr != nil {
		n.Log.Error("nothing is placed or moved until there is a plan", "error", planErr)
	}
	_, err := n.commit(ctx, fsm.Command{Verdict: &verdict})
	return err
}

// changes returns the part of a plan that differs from what runs.
func (n *nimbus) changes(ctx context.Context, s situation, plan sched.Plan, dropped map[string][]int) *fsm.Assign {
	assign := &fsm.Assign{Plan: sched.Plan{}}
	// The surveys run side by side, since a silent node holds up each one.
	var surveys errgroup.Group
	surveys.SetLimit(maxSurveys)
	drops := make([]fsm.Drop, len(s.live))
	for i, t := range s.live {
		planned, ok := plan[t.ID]
		if !ok {
			continue
		}
		var gone []fsm.Worker
		same := len(planned.Workers) == len(t.Workers) && planned.Reason == t.Reason
		for _, w := range t.Workers {
			i := slices.IndexFunc(planned.Workers, func(p sched.Worker) bool { return p.Slot == w.Slot })
			if i < 0 || slices.Contains(dropped[t.ID], w.ID) {
				gone = append(gone, w)
			} else {
				same = same && slices.Equal(planned.Workers[i].Executors, w.Executors)
			}
		}
		if len(gone) > 0 {
			surveys.Go(func() error {
				drops[i] = n.describeLoss(ctx, t, gone)
				drops[i].Lost = s.lost[t.ID]
				return nil
			})
		}
		if len(gone) > 0 || !same {
			assign.Plan[t.ID] = planned
		}
	}
	_ = surveys.Wait() // none fails
	assign.Drop = slices.DeleteFunc(drops, func(d fsm.Drop) bool { return d.Topology == "" })
	return assign
}

func (n *nimbus) describeLoss(ctx context.Context, t *fsm.Topology, workers []fsm.Worker) fsm.Drop {
	drop := fsm.Drop{Topology: t.ID, Counts: n.Surveyor.Take(ctx, t.ID).Totals(t, workers).Past()}
	for _, w := range workers {
		drop.Workers = append(drop.Workers, w.ID)
	}
	n.Log.Info("taking away workers that are lost, drained, moved or evicted", "topology", t.ID, "workers", drop.Workers)
	return drop
}
