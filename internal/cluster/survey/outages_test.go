package survey

import (
	"fmt"
	"testing"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

func TestAnOutageTakesTheWordOfBothEnds(t *testing.T) {
	job := &fsm.Topology{Job: fsm.Job{ID: "t"}, Epoch: 4, Placement: 9, Workers: []fsm.Worker{{ID: 2, Incarnation: 1}, {ID: 1, Incarnation: 1}}}
	for name, c := range map[string]struct {
		change func(dialler, listener *receivedReport)
		want   string
	}{
		"a silent cut":   {func(_, _ *receivedReport) {}, "true: nothing gets through in either direction"},
		"a refusal":      {func(d, _ *receivedReport) { d.Outages[0].Error = "refused" }, "true: refused"},
		"one way":        {func(d, _ *receivedReport) { d.Outages[0].Inbound, d.Outages[0].For = false, confirmedAfter }, "true: nothing gets from worker 1 to worker 2"},
		"the other way":  {func(_, l *receivedReport) { l.Outages[0].Inbound = false }, "true: nothing gets from worker 2 to worker 1"},
		"not yet":        {func(d, l *receivedReport) { d.Outages[0].For--; l.Outages[0].For-- }, "false: nothing gets through in either direction"},
		"not confirmed":  {func(_, l *receivedReport) { l.Outages[0].For = confirmedAfter - 1 }, "false: nothing gets through in either direction"},
		"one is content": {func(_, l *receivedReport) { l.Outages = nil }, ""},
		"one is frozen":  {func(_, l *receivedReport) { l.Age = outageFreshFor }, ""},
		"one restarts":   {func(d, _ *receivedReport) { d.Incarnation++ }, ""},
		"one restarted":  {func(d, _ *receivedReport) { d.Outages[0].Incarnation-- }, ""},
		"an old epoch":   {func(d, _ *receivedReport) { d.Outages[0].Epoch-- }, ""},
		"an old place":   {func(_, l *receivedReport) { l.Outages[0].Placement-- }, ""},
	} {
		report := func(worker, peer int) *receivedReport {
			return &receivedReport{Report: control.Report{
				Identity: control.Identity{Topology: job.ID, Worker: worker, Incarnation: 1},
				Outages:  []control.LinkOutage{{Peer: peer, Incarnation: 1, Epoch: 4, Placement: 9, For: cutAfter, Inbound: true}},
			}, Age: time.Second}
		}
		dialler, listener := report(1, 2), report(2, 1)
		c.change(dialler, listener)
		got := ""
		for _, o := range (&Reports{reports: map[key]*receivedReport{{job.ID, 1}: dialler, {job.ID, 2}: listener}}).Outages(job) {
			got += fmt.Sprintf("%v: %s", o.Cut, o.Why)
		}
		if got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
