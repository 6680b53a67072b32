package storm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/version"
	"github.com/galestream/gale/topology"
)

// Summary returns the handler for one of View's summaries.
func Summary(summarize func(View) Object) rest.Handler {
	return func(c *rest.Call) (any, error) {
		v := viewOf(c)
		v.Cluster = view.Cluster(c.Node.Group, v.State)
		return markStale(c, summarize(v)), nil
	}
}

// Topology describes a topology.
func Topology(c *rest.Call) (any, error) {
	t, err := Find(c)
	if err != nil {
		return nil, err
	}
	state, stale := c.State()
	status := view.Status(state, t, c.Node.Surveyor.Collect(c.Context(), t.ID), stale)
	return markStale(c, viewOf(c).Topology(t, status)), nil
}

// Workers lists a topology's workers.
func Workers(c *rest.Call) (any, error) {
	t, err := Find(c)
	if err != nil {
		return nil, err
	}
	return markStale(c, viewOf(c).TopologyWorkers(t)), nil
}

func viewOf(c *rest.Call) View {
	state, _ := c.State()
	return View{State: state, Version: "gale " + version.String(), Now: time.Now()}
}

func markStale(c *rest.Call, body Object) Object {
	if _, stale := c.State(); stale {
		body["stale"] = true
	}
	return body
}

// Find returns the topology whose id is in the path.
func Find(c *rest.Call) (*fsm.Topology, error) {
	if t := viewOf(c).Find(c.PathValue("id")); t != nil {
		return t, nil
	}
	return nil, c.UnknownTopology(notAlive(c))
}

func notAlive(c *rest.Call) string {
	return fmt.Sprintf("%.80q is not alive; GET /api/v1/topology/summary lists the topologies that are", c.PathValue("id"))
}

// Failure is the body of an error. Storm's scripts look for the cause in errorMessage, and Gale's in error.
func Failure(err error) any { return Object{"error": err.Error(), "errorMessage": err.Error()} }

// Change returns the handler for an operation: activate, deactivate, kill or rebalance.
func Change(operation string) rest.Handler {
	return func(c *rest.Call) (any, error) {
		t, err := Find(c)
		_, quorumErr := c.CurrentState("nothing was changed")
		if err := cmp.Or(err, quorumErr); err != nil {
			return nil, err
		}
		cmd, body, err := command(c, operation, t.Spec.Name)
		if err != nil {
			return nil, err
		}
		// Commands go by name, and an old id must never reach the topology that has its name now.
		cmd.OnlyID = t.ID
		result, err := c.Commit(cmd, body)
		if result.Refusal == fsm.NotFound {
			err = rest.Errorf(http.StatusNotFound, "%s", notAlive(c))
		}
		return Object{"topologyOperation": operation, "topologyId": t.ID, "status": "success"}, err
	}
}

// command returns the command for an operation on the topology with a name, and the body that it was read from.
func command(c *rest.Call, operation, name string) (cmd fsm.Command, body []byte, err error) {
	wait, waitErr := readWait(c)
	switch operation {
	case "kill":
		return fsm.Command{Kill: &fsm.Kill{Name: name, Wait: wait}}, nil, waitErr
	case "rebalance":
		cmd.Rebalance = &fsm.Rebalance{Name: name, Wait: wait}
		body, err = readRebalance(c, cmd.Rebalance)
		return cmd, body, cmp.Or(err, waitErr)
	}
	return fsm.Command{Pause: &fsm.Pause{Name: name, Paused: operation == "deactivate"}}, nil, nil
}

func readWait(c *rest.Call) (*topology.Duration, error) {
	seconds, err := strconv.ParseUint(c.PathValue("wait"), 10, 32)
	wait := time.Duration(seconds) * time.Second
	if err != nil || wait > rest.MaxWait {
		return nil, rest.BadRequestf("the wait is %.40q; it must be a whole number of seconds, from 0 to %.0f", c.PathValue("wait"), rest.MaxWait.Seconds())
	}
	return new(topology.Duration(wait)), nil
}

// count is a whole number, which Storm takes in quotes too.
type count int

func (n *count) UnmarshalJSON(data []byte) error {
	value, err := strconv.Atoi(string(bytes.Trim(data, `"`)))
	*n = count(value)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number", data)
	}
	return nil
}

// readRebalance reads the sizes from the body of a rebalance, which may be empty.
func readRebalance(c *rest.Call, into *fsm.Rebalance) (body []byte, err error) {
	var given struct {
		Options struct {
			Workers   *count           `json:"numWorkers"`
			Executors map[string]count `json:"executors"`
		} `json:"rebalanceOptions"`
		Callback any `json:"callback"`
	}
	body, err = c.ReadJSON(&given, `{"rebalanceOptions": {"numWorkers": 2, "executors": {"count": 8}}}`)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	into.Workers, into.Executors = (*int)(given.Options.Workers), map[string]int{}
	for id, n := range given.Options.Executors {
		into.Executors[id] = int(n)
	}
	return body, nil
}
