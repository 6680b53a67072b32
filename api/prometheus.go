package api

import (
	"io"
	"net/http"

	"github.com/galestream/gale/api/internal/prom"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

// prometheus answers from this node's memory. It waits for no leader, node or worker, and holds nothing while it writes.
func (s *server) prometheus(call) (int, any, error) {
	state, self := s.Node.Machine.State(), s.Node.Group.Self()
	view := prom.View{Self: self.Name, Slots: self.Slots, State: state, Cluster: s.describeCluster(state)}
	for _, t := range state.On(self.ID) {
		// One that drains after its name has gone to another would have the same labels.
		if state.Named(t.Spec.Name) != t {
			continue
		}
		seen := s.Node.Surveyor.Local(t.ID)
		for _, w := range t.Workers {
			if w.Slot.Node == self.ID {
				view.Workers = append(view.Workers, scraped(t, w, seen.PID(t, w), seen.Report(t, w)))
			}
		}
	}
	text, err := prom.Text(view)
	return http.StatusOK, download{prom.ContentType, func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	}}, err
}

func scraped(t *fsm.Topology, w fsm.Worker, pid int, report *control.Report) prom.Worker {
	if pid == 0 || pid != w.PID {
		report = nil
	}
	return prom.Worker{Spec: t.Spec, ID: w.ID, Starts: w.Incarnation, Report: report}
}
