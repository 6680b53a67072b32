package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
)

const (
	// syncLimit is long enough for an election. A read that has no leader after it is answered as stale.
	syncLimit = 1500 * time.Millisecond
	maxErrors = 20
)

// read returns the replicated state, with all that was committed before the call unless it is stale.
func (s *server) read(ctx context.Context) (state *fsm.State, stale bool) {
	ctx, cancel := context.WithTimeout(ctx, syncLimit)
	defer cancel()
	stale = s.Node.Group.Sync(ctx) != nil
	return s.Node.Machine.State(), stale
}

func (s *server) list(c call) (int, any, error) {
	state, stale := s.read(c.Context())
	seen := s.Node.Surveyor.Take(c.Context(), "")
	view := types.List{Topologies: []types.Summary{}, Stale: stale}
	for name := range state.Names {
		view.Topologies = append(view.Topologies, summarize(state.Named(name), seen))
	}
	slices.SortFunc(view.Topologies, func(a, b types.Summary) int { return cmp.Compare(a.Name, b.Name) })
	return http.StatusOK, view, nil
}

func summarize(t *fsm.Topology, seen *survey.Reports) types.Summary {
	status := t.Status()
	if status == fsm.Active && slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return seen.PID(t, w) != w.PID }) {
		status = fsm.Starting
	}
	return summaryOf(t, status)
}

func summaryOf(t *fsm.Topology, status fsm.Status) types.Summary {
	return types.Summary{Name: t.Spec.Name, Status: string(status), ID: t.ID, Owner: t.Owner, Submitted: t.Submitted}
}

// named reads the topology that the call names.
func (s *server) named(c call) (state *fsm.State, t *fsm.Topology, stale bool, err error) {
	state, stale = s.read(c.Context())
	name := c.PathValue("name")
	t = state.Named(name)
	switch {
	case t == nil && stale:
		err = s.noQuorum("this node does not know the topology, but may be out of date")
	case t == nil:
		err = failf(http.StatusNotFound, "%s", fsm.Unknown(name))
	}
	return state, t, stale, err
}

func (s *server) status(c call) (int, any, error) {
	state, t, stale, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	return http.StatusOK, s.describeTopology(c.Context(), state, t, stale), nil
}

func (s *server) describeTopology(ctx context.Context, state *fsm.State, t *fsm.Topology, stale bool) types.Topology {
	return statusView(state, t, s.Node.Surveyor.Take(ctx, t.ID), stale)
}

func statusView(state *fsm.State, t *fsm.Topology, seen *survey.Reports, stale bool) types.Topology {
	view := types.Topology{
		Summary: summarize(t, seen), Guarantee: string(t.Guarantee()), Reason: t.Reason, Draining: t.Stop != nil,
		Workers: workers(state, t, seen), Ackers: t.Spec.Ackers(), DeadLetters: t.DeadLetters(), Rejected: t.RejectedLetters(), Stale: stale,
	}
	view.Resumable, view.Undelivered = t.AtRest() && t.Resumable(), undelivered(t)
	if state.SchedulerProblem != "" && !view.Ended() && len(view.Workers) < max(1, len(t.Workers)) {
		view.Reason = "waiting: " + state.SchedulerProblem
	}
	figures := figures(t, seen)
	for c := range t.Spec.Components() {
		f := figures[c.ID]
		view.Components = append(view.Components, types.Component{
			ID: c.ID, Spout: len(c.Inputs) == 0, Executors: c.Parallelism, Tasks: c.TaskCount(),
			Emitted: f.Emitted, Executed: f.Executed, Acked: f.Acked, Failed: f.Failed, TimedOut: f.TimedOut, Lost: f.Lost,
			Retrying: f.Retrying, StateRecords: f.StateRecords, StateBytes: f.StateBytes, EventTime: eventTime(f.Time),
			Pending: f.Pending, Held: f.Held, Counters: f.Counters, Gauges: f.Gauges,
		})
	}
	errs := seen.Errors(t)
	for _, e := range errs[:min(len(errs), maxErrors)] {
		view.Errors = append(view.Errors, types.TaskError(e))
	}
	view.Checkpoint = checkpoint(t, seen, figures, time.Now())
	if t.Update != nil {
		view.Update = &types.Update{ID: t.Update.Index, State: string(t.Update.State), Reason: t.Update.Reason}
	}
	view.LetterStore, view.Replay = letterStoreOf(t), replayOf(t)
	view.Notes = notes(t, figures)
	view.Diagnosis = diagnose(state, t, seen, view, figures)
	return view
}

func workers(state *fsm.State, t *fsm.Topology, seen *survey.Reports) []types.Worker {
	executors, running := t.Spec.Executors(), []types.Worker{}
	for _, w := range t.Workers {
		node, _ := state.Node(w.Slot.Node)
		view := types.Worker{Node: cmp.Or(node.Name, "(removed)"), PID: seen.PID(t, w), Executors: byComponent(executors, w.Executors), MemoryLimit: t.Spec.MemoryLimit(w.Executors)}
		if view.PID == 0 {
			continue
		}
		if view.PID == w.PID {
			view.Addr = w.Addr
		}
		running = append(running, view)
	}
	return running
}

// figures adds what the present workers report to what earlier ones left.
func figures(t *fsm.Topology, seen *survey.Reports) map[string]metrics.Component {
	totals, sums := t.Totals, map[string]metrics.Component{}
	if !t.AtRest() {
		totals = totals.Past()
	}
	for id, counts := range totals {
		sums[id] = metrics.Component{Counts: counts}
	}
	for _, w := range t.Workers {
		for id, f := range seen.Report(t, w).Components {
			sums[id] = sums[id].Plus(f)
		}
	}
	return sums
}
