package fsm

import "testing"

func TestOnlyTheFirstTasksOfAVersionAreNotRestarted(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Topology)
		want   bool
	}{
		"a first start":        {func(*Topology) {}, false},
		"a new epoch":          {func(t *Topology) { t.Epoch++ }, true},
		"a worker that exited": {func(t *Topology) { t.Workers[0].Incarnation++ }, true},
		"a replaced worker":    {func(t *Topology) { t.LastWorker++ }, true},
		"moved executors":      {func(t *Topology) { t.Placement++ }, true},
		"an update on trial":   {func(t *Topology) { t.Epoch, t.Update = 2, &Update{State: OnTrial} }, false},
	} {
		top := &Topology{Epoch: 1, Placement: 7, LastWorker: 1, Workers: []Worker{{ID: 1, Assigned: 7, Incarnation: 1}}}
		c.change(top)
		if got := top.restarted(); got != c.want {
			t.Errorf("after %s: got %v", name, got)
		}
	}
}
