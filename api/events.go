package api

import (
	"strconv"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/events"
)

func listEvents(c *rest.Call) (any, error) {
	q := c.Query()
	limit := q.Int("limit", rest.DefaultPage, 0, fsm.MaxEvents)
	if q.Err != nil {
		return nil, q.Err
	}
	state, stale := c.State()
	name, shown := q.Get("topology"), []types.Event{}
	for _, e := range state.Events {
		if name == "" || e.Topology == name {
			text, cause := e.Describe(events.Current)
			shown = append(shown, types.Event{
				ID: strconv.FormatUint(e.Serial, 10), Time: e.Time, Kind: string(e.Kind), Trouble: e.Trouble,
				Topology: e.Topology, Node: e.Node, Text: text, Cause: cause, Links: linksOf(e), Count: e.Count, Until: e.Until,
			})
		}
	}
	if name != "" && len(shown) == 0 && state.Named(name) == nil && !stale {
		return nil, c.UnknownTopology(fsm.Unknown(name))
	}
	return types.Events{Events: shown[max(0, len(shown)-limit):], Stale: stale}, nil
}

func linksOf(e *fsm.Event) (links []types.Link) {
	for _, fact := range append([]events.Fact{e.What}, e.Why...) {
		if l := fact.Link; l != nil {
			links = append(links, types.Link{Nodes: []string{l.Ends[0].Node, l.Ends[1].Node}})
		}
	}
	return links
}
