package api

import (
	"net/http"
	"strconv"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
)

func (s *server) events(c call) (int, any, error) {
	limit, err := c.number("limit", defaultPage, fsm.MaxEvents)
	if err != nil {
		return 0, nil, err
	}
	state, stale := s.read(c.Context())
	name, events := c.URL.Query().Get("topology"), []types.Event{}
	for _, e := range state.Events {
		if name == "" || e.Topology == name {
			events = append(events, types.Event{
				ID: strconv.FormatUint(e.Serial, 10), Time: e.Time, Kind: string(e.Kind), Trouble: e.Trouble,
				Topology: e.Topology, Node: e.Node, Text: e.Text, Cause: e.Cause, Count: e.Count, Until: e.Until,
			})
		}
	}
	if name != "" && len(events) == 0 && state.Named(name) == nil && !stale {
		return 0, nil, failf(http.StatusNotFound, "%s", fsm.Unknown(name))
	}
	return http.StatusOK, types.Events{Events: events[max(0, len(events)-limit):], Stale: stale}, nil
}
