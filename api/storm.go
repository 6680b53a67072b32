package api

import (
	"net/http"
	"strconv"
	"time"

	"github.com/galestream/gale/api/internal/storm"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/version"
	"github.com/galestream/gale/topology"
)

// stormCalls holds those of Storm's REST API, whose paths are none of ours.
func (s *server) stormCalls() map[string]map[string]handler {
	const one = "/api/v1/topology/{id}"
	return map[string]map[string]handler{
		"/api/v1/cluster/summary":       {"GET": s.stormSummary(func(v storm.View) storm.Object { return v.ClusterSummary("gale " + version.String()) })},
		"/api/v1/nimbus/summary":        {"GET": s.stormSummary(storm.View.NimbusSummary)},
		"/api/v1/supervisor/summary":    {"GET": s.stormSummary(storm.View.SupervisorSummary)},
		"/api/v1/topology/summary":      {"GET": s.stormSummary(storm.View.TopologySummary)},
		"/api/v1/topology-workers/{id}": {"GET": s.stormWorkers},
		one:                             {"GET": s.stormTopology},
		one + "/activate":               {"POST": s.stormChange("activate", stormPause(false))},
		one + "/deactivate":             {"POST": s.stormChange("deactivate", stormPause(true))},
		one + "/rebalance/{wait}":       {"POST": s.stormChange("rebalance", stormRebalance)},
		one + "/kill/{wait}":            {"POST": s.stormChange("kill", stormKill)},
	}
}

func (s *server) addStormRoutes(mux *http.ServeMux) {
	for path, methods := range s.stormCalls() {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			status, body, err := s.dispatch(w, r, methods)
			if err != nil {
				status, body = statusOf(err), storm.Failure(err)
			}
			reply(w, status, body)
		})
	}
}

func (s *server) stormSummary(summarize func(storm.View) storm.Object) handler {
	return func(c call) (int, any, error) {
		state, stale := s.read(c.Context())
		return stormReply(summarize(storm.View{State: state, Cluster: s.describeCluster(state), Now: time.Now()}), stale)
	}
}

func stormReply(body storm.Object, stale bool) (int, any, error) {
	if stale {
		body["stale"] = true
	}
	return http.StatusOK, body, nil
}

// identified reads the topology whose id the call gives.
func (s *server) identified(c call) (v storm.View, t *fsm.Topology, stale bool, err error) {
	v.State, stale = s.read(c.Context())
	v.Now = time.Now()
	t = v.Find(c.PathValue("id"))
	switch {
	case t == nil && stale:
		err = s.noQuorum("this node does not know the topology, but may be out of date")
	case t == nil:
		err = errNotAlive(c)
	}
	return v, t, stale, err
}

func errNotAlive(c call) error {
	return failf(http.StatusNotFound, "%.80q is not alive; GET /api/v1/topology/summary lists the topologies that are", c.PathValue("id"))
}

func (s *server) stormTopology(c call) (int, any, error) {
	v, t, stale, err := s.identified(c)
	if err != nil {
		return 0, nil, err
	}
	return stormReply(v.Topology(t, s.describeTopology(c.Context(), v.State, t, stale)), stale)
}

func (s *server) stormWorkers(c call) (int, any, error) {
	v, t, stale, err := s.identified(c)
	if err != nil {
		return 0, nil, err
	}
	return stormReply(v.TopologyWorkers(t), stale)
}

// stormCommand makes the command that a call asks for, about the topology with a name.
type stormCommand func(c call, name string) (fsm.Command, error)

func (s *server) stormChange(operation string, command stormCommand) handler {
	return func(c call) (int, any, error) {
		_, t, stale, err := s.identified(c)
		switch {
		case err != nil:
			return 0, nil, err
		case stale:
			return 0, nil, s.noQuorum("nothing was changed")
		}
		cmd, err := command(c, t.Spec.Name)
		if err != nil {
			return 0, nil, err
		}
		// Commands go by name, and an old id must never reach the topology that has its name now.
		cmd.OnlyID = t.ID
		result, err := s.apply(c.Context(), cmd)
		if result.Refusal == fsm.NotFound {
			err = errNotAlive(c)
		}
		return http.StatusOK, storm.Done(operation, t.ID), err
	}
}

func stormPause(paused bool) stormCommand {
	return func(c call, name string) (fsm.Command, error) {
		cmd := c.command(nil)
		cmd.Pause = &fsm.Pause{Name: name, Paused: paused}
		return cmd, nil
	}
}

func stormKill(c call, name string) (fsm.Command, error) {
	cmd := c.command(nil)
	wait, err := stormWait(c)
	cmd.Kill = &fsm.Kill{Name: name, Wait: wait}
	return cmd, err
}

func stormRebalance(c call, name string) (cmd fsm.Command, err error) {
	body, err := c.body()
	if err != nil {
		return cmd, err
	}
	r, err := storm.Rebalance(body)
	if err != nil {
		return cmd, failure{http.StatusBadRequest, err}
	}
	cmd = c.command(body)
	cmd.Rebalance = &fsm.Rebalance{Name: name, Workers: r.Workers, Executors: r.Executors}
	cmd.Rebalance.Wait, err = stormWait(c)
	return cmd, err
}

func stormWait(c call) (*topology.Duration, error) {
	seconds, err := strconv.ParseUint(c.PathValue("wait"), 10, 32)
	wait := time.Duration(seconds) * time.Second
	if err != nil || wait > maxWait {
		return nil, failf(http.StatusBadRequest, "the wait is %.40q; it must be a whole number of seconds, from 0 to %.0f", c.PathValue("wait"), maxWait.Seconds())
	}
	return new(topology.Duration(wait)), nil
}
