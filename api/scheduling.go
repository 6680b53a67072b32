package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/nimbus"
	"github.com/galestream/gale/internal/strictjson"
	"github.com/galestream/gale/topology"
)

func (s *server) settings(c call) (int, any, error) {
	state, stale := s.read(c.Context())
	if stale {
		return 0, nil, s.noQuorum("this node may be out of date")
	}
	choice := state.Settings.Scheduler
	return http.StatusOK, types.Settings{
		Scheduler:  types.Scheduler{Name: nimbus.NameOf(choice), Config: choice.Config},
		Schedulers: s.planner.Names(), SchedulerError: state.SchedulerProblem, PlainLinks: state.Settings.PlainLinks,
		LogLevel: levelName(state.Settings.LogLevel),
	}, nil
}

func (s *server) configure(c call) (int, any, error) {
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	var change types.SettingsChange
	if err := strictjson.Unmarshal(body, &change); err != nil {
		return 0, nil, failf(http.StatusBadRequest, `the body should be like {"scheduler": {"name": "even", "config": {}}}: %w`, err)
	}
	cmd := c.command(body)
	cmd.Configure = &fsm.Configure{Scheduler: (*fsm.SchedulerChoice)(change.Scheduler), PlainLinks: change.PlainLinks}
	if change.LogLevel != nil {
		level, err := parseLevel(*change.LogLevel)
		if err != nil {
			return 0, nil, err
		}
		cmd.Configure.LogLevel = &level
	}
	if choice := cmd.Configure.Scheduler; choice != nil {
		if err := s.planner.Check(c.Context(), *choice); err != nil {
			return 0, nil, failure{http.StatusBadRequest, err}
		}
	}
	if _, err := s.apply(c.Context(), cmd); err != nil {
		return 0, nil, err
	}
	return s.settings(c)
}

// plan takes what submit takes, and commits nothing.
func (s *server) plan(c call) (int, any, error) {
	body, err := c.body()
	if err != nil {
		return 0, nil, err
	}
	job, err := s.readJob(c, body)
	if err != nil {
		return 0, nil, err
	}
	state, stale := s.read(c.Context())
	if stale {
		return 0, nil, s.noQuorum("this node may be out of date")
	}
	plan, err := s.planner.Preview(c.Context(), state, s.Node.Group.Members(), job, time.Now())
	if err != nil {
		return 0, nil, failure{http.StatusConflict, err}
	}
	view := types.Plan{Name: job.Spec.Name, Scheduler: nimbus.NameOf(state.Settings.Scheduler), Reason: plan[job.ID].Reason, Workers: []types.PlannedWorker{}}
	executors := job.Spec.Executors()
	for _, w := range plan[job.ID].Workers {
		node, _ := state.Node(w.Slot.Node)
		view.Workers = append(view.Workers, types.PlannedWorker{
			Node: cmp.Or(node.Name, w.Slot.Node), Executors: byComponent(executors, w.Executors), Needs: job.Spec.NeedsOf(w.Executors),
		})
	}
	for _, t := range state.All() {
		if t.Outcome == "" && t.Spec.Name == job.Spec.Name {
			view.Replaces = true
		} else if moved := nimbus.Displaced(t, plan); moved > 0 {
			view.Disturbs = append(view.Disturbs, types.Disturbance{Name: t.Spec.Name, Executors: moved, Evicted: len(plan[t.ID].Workers) == 0})
		}
	}
	return http.StatusOK, view, nil
}

func byComponent(all []topology.Executor, ids []int) map[string]int {
	counts := map[string]int{}
	for _, id := range ids {
		counts[all[id].Component]++
	}
	return counts
}
