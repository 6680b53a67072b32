package api

import (
	"time"

	"github.com/galestream/gale/api/diagnosis"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster/survey"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

// diagnose gathers the facts for a status that lacks only its diagnosis.
func diagnose(state *fsm.State, t *fsm.Topology, seen *survey.Survey, status types.Topology, figures map[string]control.Figures) []types.Finding {
	facts := diagnosis.Facts{Now: time.Now(), Spec: t.Spec, Status: status, Figures: figures, Paces: map[string][]control.Pace{}}
	for _, w := range t.Workers {
		for _, p := range seen.Paces(t, w) {
			facts.Paces[p.Component] = append(facts.Paces[p.Component], p)
		}
		if silence := seen.Silence(t, w); silence > 0 && seen.PID(t, w) == w.PID {
			node, _ := state.Node(w.Slot.Node)
			facts.Silent = append(facts.Silent, diagnosis.Silence{Node: node.Name, For: silence})
		}
	}
	return diagnosis.Of(facts)
}
