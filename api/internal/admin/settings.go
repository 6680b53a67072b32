package admin

import (
	"net/http"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/nimbus"
)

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
