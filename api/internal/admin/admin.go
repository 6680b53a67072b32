// Package admin serves the calls about the cluster itself: its nodes, its settings, and a node's metrics for Prometheus.
package admin

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/galestream/gale/api/internal/prom"
	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/nimbus"
)

// Cluster describes the leader and the nodes. It hardly waits for a leader, because it is how users find out that
// there is none.
func Cluster(c *rest.Call) (any, error) {
	if _, hasLeader := c.Node.Group.Leader(); hasLeader {
		c.Sync(rest.SyncTimeout / 3)
	}
	return view.Cluster(c.Node.Group, c.Node.Machine.State()), nil
}

// Node describes one node. It never answers from a stale state, so a 404 proves that a removal is complete.
func Node(c *rest.Call) (any, error) {
	state, err := c.CurrentState("this node may be out of date")
	if err != nil {
		return nil, err
	}
	stored, err := state.NodeNamed(c.PathValue("name"))
	if err != nil {
		return nil, rest.WithStatus(http.StatusNotFound, err)
	}
	member := consensus.Member{ID: stored.ID, Name: stored.Name, API: stored.API}
	for _, m := range c.Node.Group.Members() {
		if m.ID == stored.ID {
			member = m
		}
	}
	node := view.Node(c.Node.Group, state, member)
	if node.Departure == types.Drained && member.Alive {
		if running, err := c.Node.Surveyor.Processes(c.Context(), member); err != nil {
			node.Departure, node.Waiting = types.Draining, fmt.Sprintf("waiting for it to confirm that its workers have exited (%v)", err)
		} else if running > 0 {
			node.Departure, node.Waiting = types.Draining, "waiting for its workers to exit"
		}
	}
	return node, nil
}

// Drain starts to move a node's workers away.
func Drain(c *rest.Call) (any, error) { return depart(c, fsm.Drain) }

// Undrain lets a node take work again.
func Undrain(c *rest.Call) (any, error) { return depart(c, fsm.Stay) }

// Remove starts to drain a node and take it out of the cluster, unless the quorum needs it.
func Remove(c *rest.Call) (any, error) {
	state, err := c.CurrentState("nothing was changed; if the lost nodes cannot come back, see `gale recover --help`")
	if err != nil {
		return nil, err
	}
	// The state machine itself refuses an unknown name, and the last node.
	if node, err := state.NodeNamed(c.PathValue("name")); err == nil && !view.QuorumHoldsWithout(c.Node.Group, state, node.ID) {
		var dead []string
		for _, m := range c.Node.Group.Members() {
			if !m.Alive && m.ID != node.ID && state.Departures[m.ID] != fsm.Remove {
				dead = append(dead, m.Name)
			}
		}
		if len(dead) > 0 {
			return nil, rest.Errorf(http.StatusConflict, "removing %s would leave the cluster without a quorum; first start or remove the dead nodes: %s", c.PathValue("name"), strings.Join(dead, ", "))
		}
	}
	return depart(c, fsm.Remove)
}

func depart(c *rest.Call, how fsm.Departure) (any, error) {
	name := c.PathValue("name")
	result, err := c.Commit(fsm.Command{Depart: &fsm.Depart{Name: name, How: how}}, nil)
	return types.NodeChange{Name: name, ID: result.Node}, err
}

// Prometheus gives this node's metrics from its memory. It waits for no leader, node or worker, and holds no lock
// while it writes.
func Prometheus(c *rest.Call) (any, error) {
	state, self := c.Node.Machine.State(), c.Node.Group.Self()
	scrape := prom.View{Self: self.Name, Slots: self.Slots, State: state, Cluster: view.Cluster(c.Node.Group, state)}
	for _, t := range state.On(self.ID) {
		// A topology that is still draining after another has taken its name would have the same labels as that one.
		if state.Named(t.Spec.Name) != t {
			continue
		}
		reports := c.Node.Surveyor.Local(t.ID)
		for _, w := range t.Workers {
			if w.Slot.Node != self.ID {
				continue
			}
			worker := prom.Worker{Spec: t.Spec, ID: w.ID, Starts: w.Incarnation}
			if pid := reports.PID(t, w); pid != 0 && pid == w.PID {
				worker.Report = reports.Report(t, w)
			}
			scrape.Workers = append(scrape.Workers, worker)
		}
	}
	text, err := prom.Text(scrape)
	return rest.Bytes(prom.ContentType, text), err
}

// Settings serves the cluster's settings.
type Settings struct{ Planner *nimbus.Planner }

// Get gives the settings.
func (s Settings) Get(c *rest.Call) (any, error) {
	state, err := c.CurrentState("this node may be out of date")
	if err != nil {
		return nil, err
	}
	choice := state.Settings.Scheduler
	return types.Settings{
		Scheduler:  types.Scheduler{Name: nimbus.NameOf(choice), Config: choice.Config},
		Schedulers: s.Planner.Names(), SchedulerError: state.SchedulerProblem, PlainLinks: state.Settings.PlainLinks,
		LogLevel: view.LogLevel(state.Settings.LogLevel),
	}, nil
}

// Change changes some of the settings, and gives them all.
func (s Settings) Change(c *rest.Call) (any, error) {
	var change types.SettingsChange
	body, err := c.ReadJSON(&change, `{"scheduler": {"name": "even", "config": {}}}`)
	if err != nil {
		return nil, err
	}
	configure := &fsm.Configure{Scheduler: (*fsm.SchedulerChoice)(change.Scheduler), PlainLinks: change.PlainLinks}
	if change.LogLevel != nil {
		level, err := rest.ParseLogLevel(*change.LogLevel)
		if err != nil {
			return nil, err
		}
		configure.LogLevel = &level
	}
	if configure.Scheduler != nil {
		if err := s.Planner.Check(c.Context(), *configure.Scheduler); err != nil {
			return nil, rest.WithStatus(http.StatusBadRequest, err)
		}
	}
	if _, err := c.Commit(fsm.Command{Configure: configure}, body); err != nil {
		return nil, err
	}
	c.Sync(rest.SyncTimeout)
	return s.Get(c)
}
