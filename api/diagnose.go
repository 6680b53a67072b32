package api

import (
	"slices"
	"time"

	"github.com/galestream/gale/api/internal/diagnosis"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
)

// diagnose gathers the facts for a status that lacks only its diagnosis.
func diagnose(state *fsm.State, t *fsm.Topology, seen *survey.Reports, status types.Topology, figures map[string]metrics.Component) []types.Finding {
	facts := diagnosis.Facts{Now: time.Now(), Spec: t.Spec, Status: status, Components: figures, Executors: map[string][]metrics.Executor{}}
	for _, w := range t.Workers {
		for _, p := range seen.Paces(t, w) {
			facts.Executors[p.Component] = append(facts.Executors[p.Component], p)
		}
		if silence := seen.Silence(t, w); silence > 0 && seen.PID(t, w) == w.PID {
			node, _ := state.Node(w.Slot.Node)
			facts.Silent = append(facts.Silent, diagnosis.Silence{Node: node.Name, For: silence})
		}
	}
	facts.Cuts = cutsOf(state, t, seen.Outages(t))
	return diagnosis.Of(facts)
}

// cutsOf lists the outages that a topology's workers report, and then the lasting cuts that bear on where they run.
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
