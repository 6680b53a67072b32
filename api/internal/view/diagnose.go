package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/internal/diagnosis"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
)

// diagnose returns the diagnosis for a status that is otherwise complete.
func diagnose(state *fsm.State, t *fsm.Topology, reports *survey.Reports, status types.Topology, totals map[string]metrics.Component) []types.Finding {
	facts := diagnosis.Facts{Now: time.Now(), Spec: t.Spec, Status: status, Components: totals, Executors: map[string][]metrics.Executor{}}
	for _, w := range t.Workers {
		for _, p := range reports.Executors(t, w) {
			facts.Executors[p.Component] = append(facts.Executors[p.Component], p)
		}
		if silence := reports.Silence(t, w); silence > 0 && reports.PID(t, w) == w.PID {
			node, _ := state.Node(w.Slot.Node)
			facts.Silent = append(facts.Silent, diagnosis.Silence{Node: node.Name, For: silence})
		}
	}
	facts.Cuts = cutsOf(state, t, reports.Outages(t))
	return diagnosis.Of(facts)
}

// cutsOf lists the broken links that a topology's workers report, and then the cuts in the state that limit where they can run.
func cutsOf(state *fsm.State, t *fsm.Topology, outages []survey.Outage) (cuts []diagnosis.Cut) {
	var named []fsm.Cut
	for _, o := range outages {
		link := o.Link(t)
		_, first := state.Evicting(t.ID, o.Ends[0].ID)
		_, second := state.Evicting(t.ID, o.Ends[1].ID)
		if !slices.ContainsFunc(named, link.Same) {
			named = append(named, link)
			cuts = append(cuts, diagnosis.Cut{Link: state.LinkName(link), Why: o.Why, Stalls: true, For: o.For, Evicted: first || second})
		}
	}
	runsOn := func(end fsm.CutEnd) bool {
		return slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return w.Slot.Node == end.Node })
	}
	for _, cut := range state.Cuts {
		stalls := slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool { return slices.Contains(cut.Evicted, fsm.WorkerName(t.ID, w.ID)) })
		confines := t.Spec.Workers > 1 && runsOn(cut.Kept) != runsOn(cut.Left)
		if cut.Lasts() && (cut.Concerns(t.ID) || confines) && !slices.ContainsFunc(named, cut.Same) {
			cuts = append(cuts, diagnosis.Cut{Link: state.LinkName(cut), Why: cut.Why, Stalls: stalls, Evicted: stalls})
		}
	}
	return cuts
}

// notes says in plain words what has gone wrong so far. The diagnosis covers what is wrong now.
func notes(t *fsm.Topology, totals map[string]metrics.Component) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	for _, c := range t.Spec.Spouts {
		f := totals[c.ID]
		if f.TimedOut > 0 {
			note("records of %s timed out %s: they were not acked within %v", c.ID, times(f.TimedOut), time.Duration(t.Spec.Config.MessageTimeout))
		}
		if f.Lost > 0 {
			note("%s replayed %d records after a worker or a link was lost", c.ID, f.Lost)
		}
	}
	for _, c := range t.Spec.Bolts {
		if failed := totals[c.ID].Failed; failed > 0 {
			note("%s failed a tuple %s", c.ID, times(failed))
		}
	}
	if r := t.Rollbacks; r.Count > 0 {
		note("rolled back to a checkpoint %s; the last time, %s", times(uint64(r.Count)), r.Reason)
	}
	if len(t.Repeaters) > 0 {
		note("%s cannot rewind to a checkpoint, so after a failure some of its records may be duplicated", strings.Join(t.Repeaters, " and "))
	}
	records := undelivered(t)
	for _, bolt := range slices.Sorted(maps.Keys(records)) {
		note("%s has not delivered %d of the records that were accepted; they are kept for `gale resume %s`", bolt, records[bolt], t.Spec.Name)
	}
	if t.Outcome == fsm.Failed && t.Resumable() && len(records) == 0 {
		note("fix the cause, then run `gale resume %s [JOB]` to continue from where it stopped", t.Spec.Name)
	}
	if t.Update.Is(fsm.Undone) {
		note("the last update was rolled back: %s", t.Update.Reason)
	}
	return notes
}

func times(n uint64) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}
