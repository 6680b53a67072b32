// Package view builds the API's replies, which are the types of api/types, from the replicated state and the workers'
// reports. It does no I/O.
package view

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

const maxErrors = 20

// List lists the topologies by name.
func List(state *fsm.State, reports *survey.Reports, stale bool) types.List {
	list := types.List{Topologies: []types.Summary{}, Stale: stale}
	for _, name := range slices.Sorted(maps.Keys(state.Names)) {
		list.Topologies = append(list.Topologies, liveSummary(state.Named(name), reports))
	}
	return list
}

// Summary names a topology, with the status that the state gives it.
func Summary(t *fsm.Topology) types.Summary {
	return types.Summary{Name: t.Spec.Name, Status: string(t.Status()), ID: t.ID, Owner: t.Owner, Submitted: t.Submitted}
}

// liveSummary is Summary, but shows an active topology as starting while one of its workers is being restarted.
func liveSummary(t *fsm.Topology, reports *survey.Reports) types.Summary {
	summary := Summary(t)
	if summary.Status == types.Active && slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return reports.PID(t, w) != w.PID }) {
		summary.Status = types.Starting
	}
	return summary
}

// Changed is the summary of a topology just after a command about it.
func Changed(name string, result fsm.Result) types.Summary {
	return types.Summary{Name: name, ID: result.Topology, Status: string(result.Status), Owner: result.Owner, Submitted: result.Submitted, EarlierLetters: result.Letters}
}

// Status describes a topology in full.
func Status(state *fsm.State, t *fsm.Topology, reports *survey.Reports, stale bool) types.Topology {
	view := types.Topology{
		Summary: liveSummary(t, reports), Guarantee: string(t.Guarantee()), Reason: t.Reason, Draining: t.Stop != nil,
		Workers: workers(state, t, reports), Ackers: t.Spec.Ackers(), DeadLetters: t.DeadLetters(), Rejected: t.RejectedLetters(), Stale: stale,
		Resumable: t.Terminated() && t.Resumable(), Undelivered: undelivered(t), LetterStore: letterStore(t), Replay: replay(t),
	}
	if state.SchedulerProblem != "" && !view.Ended() && len(view.Workers) < max(1, len(t.Workers)) {
		view.Reason = "waiting: " + state.SchedulerProblem
	}
	totals := componentTotals(t, reports)
	for c := range t.Spec.Components() {
		f := totals[c.ID]
		view.Components = append(view.Components, types.Component{
			ID: c.ID, Spout: len(c.Inputs) == 0, Executors: c.Parallelism, Tasks: c.TaskCount(),
			Emitted: f.Emitted, Executed: f.Executed, Acked: f.Acked, Failed: f.Failed, TimedOut: f.TimedOut, Lost: f.Lost,
			Retrying: f.Retrying, StateRecords: f.StateRecords, StateBytes: f.StateBytes, EventTime: eventTime(f.Time),
			StateInMemory: f.StateInMemory, StateOnDisk: f.StateOnDisk,
			Pending: f.Pending, Held: f.Held, Counters: f.Counters, Gauges: f.Gauges,
		})
	}
	errs := reports.Errors(t)
	for _, e := range errs[:min(len(errs), maxErrors)] {
		view.Errors = append(view.Errors, types.TaskError(e))
	}
	view.Checkpoint = checkpoint(t, reports, totals, time.Now())
	if t.Update != nil {
		view.Update = &types.Update{ID: t.Update.Index, State: string(t.Update.State), Reason: t.Update.Reason}
	}
	view.Notes = notes(t, totals)
	for _, spout := range spoutsWithoutIDs(t, reports, totals) {
		view.Guarantee = string(topology.AtMostOnce)
		view.Notes = append(view.Notes, spout+" has emitted tuples with no id, which are only at most once if its worker dies")
	}
	view.Diagnosis = diagnose(state, t, reports, view, totals)
	return view
}

// spoutsWithoutIDs lists the spouts that weaken the guarantee by emitting tuples with no id. While the topology runs only
// its present workers count, since an update may have mended the spout.
func spoutsWithoutIDs(t *fsm.Topology, reports *survey.Reports, totals map[string]metrics.Component) (spouts []string) {
	if t.Spec.Guarantee() == topology.AtMostOnce {
		return nil
	}
	for _, c := range t.Spec.Spouts {
		emitted := func(in map[string]metrics.Component) bool { return in[c.ID].Counters[metrics.WithoutID] > 0 }
		present := slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return emitted(reports.Report(t, w).Components) })
		if present || t.Terminated() && emitted(totals) {
			spouts = append(spouts, c.ID)
		}
	}
	return spouts
}

// CountByComponent counts, for each component, the executors with the given ids.
func CountByComponent(all []topology.Executor, ids []int) map[string]int {
	counts := map[string]int{}
	for _, id := range ids {
		counts[all[id].Component]++
	}
	return counts
}

// undelivered counts, by bolt, the records that an ended topology has accepted and that only a resume can deliver.
func undelivered(t *fsm.Topology) map[string]int {
	if t.Outcome == "" || t.UndeliveredRecords() == 0 {
		return nil
	}
	records := map[string]int{}
	for bolt, u := range t.Checkpoint.Undelivered() {
		records[bolt] = u.Records()
	}
	return records
}

func letterStore(t *fsm.Topology) *types.LetterStore {
	if len(t.Letters) == 0 {
		return nil
	}
	store := &types.LetterStore{Bytes: t.LetterBytes(), Full: t.LetterLoad()}
	for _, batch := range t.Letters {
		if why := t.WhyNotReplayable(batch); why != "" {
			store.Unreplayable += batch.Count
			store.Reason = why
		}
	}
	return store
}

func replay(t *fsm.Topology) *types.Replay {
	r, left := t.Replay, t.LettersToReplay()
	if r.Total+left == 0 {
		return nil
	}
	return &types.Replay{
		Running: left+r.Unsettled > 0 && !t.Terminated(), Total: max(r.Total, r.Removed+left), Done: max(0, r.Removed-r.Unsettled),
		Failed: max(0, r.Returned-r.Kept), Kept: r.Kept, Reason: r.Reason,
	}
}

func workers(state *fsm.State, t *fsm.Topology, reports *survey.Reports) []types.Worker {
	executors, running := t.Spec.Executors(), []types.Worker{}
	for _, w := range t.Workers {
		node, _ := state.Node(w.Slot.Node)
		view := types.Worker{Node: cmp.Or(node.Name, "(removed)"), PID: reports.PID(t, w), Executors: CountByComponent(executors, w.Executors), MemoryLimit: t.Spec.MemoryLimit(w.Executors)}
		if view.PID == 0 {
			continue
		}
		if view.PID == w.PID {
			view.Addr = w.Addr
		}
		if t.Spec.Stateful() {
			view.StateMemory = topology.Size(reports.Report(t, w).StateMemory)
		}
		running = append(running, view)
	}
	return running
}

// componentTotals adds the counts that the current workers report to those of earlier workers, by component.
func componentTotals(t *fsm.Topology, reports *survey.Reports) map[string]metrics.Component {
	totals, sums := t.Totals, map[string]metrics.Component{}
	if !t.Terminated() {
		totals = totals.Past()
	}
	for id, counts := range totals {
		sums[id] = metrics.Component{Counts: counts}
	}
	for _, w := range t.Workers {
		for id, f := range reports.Report(t, w).Components {
			sums[id] = sums[id].Plus(f)
		}
	}
	return sums
}

func checkpoint(t *fsm.Topology, reports *survey.Reports, totals map[string]metrics.Component, now time.Time) *types.Checkpoint {
	if !t.Spec.Checkpoints() {
		return nil
	}
	view := &types.Checkpoint{Bytes: t.Checkpoint.Bytes(), Rollbacks: t.Rollbacks.Count}
	if t.Checkpoint != nil {
		view.ID, view.Time = t.Checkpoint.ID, t.Checkpoint.Time
	}
	for _, w := range t.Workers {
		c := reports.Report(t, w).Checkpoints
		view.Aborted += c.Aborted
		if !c.Last.IsZero() {
			view.TookMillis, view.Written = float64(c.Took.Microseconds())/1000, c.Written
		}
		if c.Last.After(view.Time) {
			view.Time = c.Last
		}
	}
	if !view.Time.IsZero() {
		view.AgeMillis = max(now.Sub(view.Time).Milliseconds(), 0)
	}
	for c := range t.Spec.Components() {
		if b := totals[c.ID].Blocking; b != nil {
			view.Blocked = append(view.Blocked, types.Blocked{Component: c.ID, Task: b.Task, ForMillis: b.For.Milliseconds(), Why: b.Why, Stack: b.Stack})
		}
	}
	return view
}

func eventTime(e *metrics.EventTime) *types.EventTime {
	if e == nil {
		return nil
	}
	view := &types.EventTime{Ended: e.Watermark == state.Forever, Idle: e.Idle, Behind: e.Behind}
	if at := time.UnixMilli(e.Watermark).UTC(); at.Year() > 0 && at.Year() < 10_000 {
		view.Watermark = at
	}
	return view
}
