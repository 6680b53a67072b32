// Package topologies serves the calls that submit, describe, change and kill topologies.
package topologies

import (
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
)

// List lists the topologies, including those that have ended.
func List(c *rest.Call) (any, error) {
	state, stale := c.State()
	return view.List(state, c.Node.Surveyor.Collect(c.Context(), ""), stale), nil
}

// Status describes a topology.
func Status(c *rest.Call) (any, error) {
	t, err := c.Topology()
	if err != nil {
		return nil, err
	}
	state, stale := c.State()
	return view.Status(state, t, c.Node.Surveyor.Collect(c.Context(), t.ID), stale), nil
}

// Metrics gives a topology's rates and latencies, and their history.
func Metrics(c *rest.Call) (any, error) {
	q := c.Query()
	wantsHistory := q.Bool("history", true)
	t, err := c.Topology()
	if err := cmp.Or(q.Err, err); err != nil {
		return nil, err
	}
	var history []survey.Moment
	var wg sync.WaitGroup
	if wantsHistory {
		wg.Go(func() { history = c.Node.Surveyor.History(c.Context(), t.ID) })
	}
	reports := c.Node.Surveyor.Collect(c.Context(), t.ID)
	wg.Wait()
	state, stale := c.State()
	return view.Metrics(state, t, reports, history, stale), nil
}

// change commits a command about the topology that the path names, and returns its summary.
func change(c *rest.Call, cmd fsm.Command, body []byte) (any, error) {
	result, err := c.Commit(cmd, body)
	return view.Changed(c.PathValue("name"), result), err
}

// Activate lets a topology's spouts emit again.
func Activate(c *rest.Call) (any, error) {
	return change(c, fsm.Command{Pause: &fsm.Pause{Name: c.PathValue("name")}}, nil)
}

// Deactivate pauses a topology's spouts.
func Deactivate(c *rest.Call) (any, error) {
	return change(c, fsm.Command{Pause: &fsm.Pause{Name: c.PathValue("name"), Paused: true}}, nil)
}

// Kill ends a topology.
func Kill(c *rest.Call) (any, error) {
	q := c.Query()
	wait := q.Duration("wait", nil, 0, rest.MaxWait)
	if q.Err != nil {
		return nil, q.Err
	}
	return change(c, fsm.Command{Kill: &fsm.Kill{Name: c.PathValue("name"), Wait: wait}}, nil)
}

// Rebalance changes a topology's workers, executors or tasks. The body may be empty.
func Rebalance(c *rest.Call) (any, error) {
	var r types.Rebalance
	body, err := c.ReadJSON(&r, `{"workers": 2, "executors": {"count": 8}}`)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	q := c.Query()
	wait := q.Duration("wait", r.Wait, 0, rest.MaxWait)
	if q.Err != nil {
		return nil, q.Err
	}
	rebalance := &fsm.Rebalance{Name: c.PathValue("name"), Wait: wait, Workers: r.Workers, Executors: r.Executors, Tasks: r.Tasks}
	return change(c, fsm.Command{Rebalance: rebalance}, body)
}
