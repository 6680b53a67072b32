package api

import (
	"net/http"
	"strconv"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/events"
)

func (s *server) events(c call) (int, any, error) {
	limit, err := c.number("limit", defaultPage, fsm.MaxEvents)
	if err != nil {
		return 0, nil, err
	}
	state, stale := s.read(c.Context())
	name, shown := c.URL.Query().Get("topology"), []types.Event{}
	for _, e := range state.Events {
		if name == "" || e.Topology == name {
			text, cause := e.Describe(events.Current)
			shown = append(shown, types.Event{
				ID: strconv.FormatUint(e.Serial, 10), Time: e.Time, Kind: string(e.Kind), Trouble: e.Trouble,
				Topology: e.Topology, Node: e.Node, Text: text, Cause: cause, Count: e.Count, Until: e.Until,
			})
		}
	}
	if name != "" && len(shown) == 0 && state.Named(name) == nil && !stale {
		return 0, nil, failf(http.StatusNotFound, "%s", fsm.Unknown(name))
	}
	return http.StatusOK, types.Events{Events: shown[max(0, len(shown)-limit):], Stale: stale}, nil
}
