package view

import (
	"slices"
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
		for _, p := range reports.Paces(t, w) {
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
