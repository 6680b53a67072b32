package nimbus

import (
	"slices"
	"testing"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/wire"
)

func TestATopologysOutdatedWorkersAreReplacedTogether(t *testing.T) {
	old, alsoOld := fsm.Worker{ID: 1, Incarnation: 1}, fsm.Worker{ID: 2, Incarnation: 1}
	current, starting := fsm.Worker{ID: 3, Incarnation: 1, Format: wire.Format}, fsm.Worker{ID: 4}
	for name, c := range map[string]struct {
		program       string
		workers, gone []fsm.Worker
		want          []int
	}{
		"all old":         {workers: []fsm.Worker{old, alsoOld}},
		"one drained":     {workers: []fsm.Worker{old, alsoOld}, gone: []fsm.Worker{alsoOld}, want: []int{2, 1}},
		"one restarted":   {workers: []fsm.Worker{old, current, starting}, want: []int{1}},
		"none old":        {workers: []fsm.Worker{current, starting}},
		"an older binary": {workers: []fsm.Worker{old, starting}},
		"a program":       {program: "blob", workers: []fsm.Worker{old, alsoOld}, gone: []fsm.Worker{alsoOld}, want: []int{2}},
	} {
		var got []int
		for _, w := range withOutdated(&fsm.Topology{Job: fsm.Job{Program: c.program}, Workers: c.workers}, c.gone) {
			got = append(got, w.ID)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the workers %v go", name, got)
		}
	}
}
