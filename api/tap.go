package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

const (
	tapCount = 10
	tapWait  = 2 * time.Second
	// tapSlack is the time that a worker has to answer, besides the wait.
	tapSlack = 3 * time.Second
)

func (s *server) tap(c call) (int, any, error) {
	count, err := c.number("count", tapCount, control.MaxTapCount)
	if err != nil || count == 0 {
		return 0, nil, failf(http.StatusBadRequest, "count: %.40q is not a number from 1 to %d", c.URL.Query().Get("count"), control.MaxTapCount)
	}
	given, err := c.duration("wait", new(topology.Duration(tapWait)), control.MinTapWait)
	if err != nil || time.Duration(*given) > control.MaxTapWait {
		return 0, nil, failf(http.StatusBadRequest, "wait: %.40q is not a time from %v to %v", c.URL.Query().Get("wait"), control.MinTapWait, control.MaxTapWait)
	}
	_, t, _, err := s.named(c)
	if err != nil {
		return 0, nil, err
	}
	component, wait := c.PathValue("component"), time.Duration(*given)
	if t.Spec.Component(component) == nil {
		return 0, nil, failf(http.StatusNotFound, "%s has no component %.80q; there are %q", t.Spec.Name, component, t.Spec.ComponentIDs())
	}
	if t.AtRest() {
		return 0, nil, failf(http.StatusConflict, "%s has ended (%s), so it has no tuples to sample", t.Spec.Name, t.Outcome)
	}
	executors := t.Spec.Executors()
	hosts := slices.DeleteFunc(slices.Clone(t.Workers), func(w fsm.Worker) bool { return byComponent(executors, w.Executors)[component] == 0 })
	samples, errs := make([][]control.Tapped, len(hosts)), make([]error, len(hosts))
	var wg sync.WaitGroup
	for i, w := range hosts {
		wg.Go(func() { samples[i], errs[i] = s.tapWorker(c, t, w, component, count, wait) })
	}
	wg.Wait()
	switch refusal := slices.IndexFunc(errs, func(err error) bool { return errors.As(err, new(failure)) }); {
	case refusal >= 0:
		return 0, nil, errs[refusal]
	case !slices.Contains(errs, nil):
		return 0, nil, failf(http.StatusBadGateway, "no worker that runs %s answers; see `gale status %s`", component, t.Spec.Name)
	}
	return http.StatusOK, thin(slices.Concat(samples...), min(count, 1+int(control.MaxTapRate*wait/time.Second))), nil
}

// tapWorker returns a failure if the worker refuses, and any other error if it does not answer.
func (s *server) tapWorker(c call, t *fsm.Topology, w fsm.Worker, component string, count int, wait time.Duration) (tuples []control.Tapped, err error) {
	answer, err := s.Node.Workers.Worker(c.Context(), t, w, workercall.Request{Method: http.MethodGet, Path: control.TapPath(component, count, wait), Limit: wait + tapSlack})
	switch {
	case err != nil:
		return nil, err
	case answer.Status == http.StatusNotFound:
		return nil, failf(http.StatusConflict, "the program of %s has no tap; rebuild it with the cluster's version of Gale", t.Spec.Name)
	case answer.Status != http.StatusOK:
		return nil, failf(answer.Status, "%s", strings.TrimSpace(string(answer.Body)))
	}
	err = json.Unmarshal(answer.Body, &tuples)
	return tuples, err
}

// thin keeps up to so many tuples, in order of time. Each worker was asked for that many, since any may be the only
// one that has some.
func thin(all []control.Tapped, count int) types.Tap {
	kept := types.Tap{Tuples: []types.TappedTuple{}}
	count = min(count, len(all))
	for i := range count {
		kept.Tuples = append(kept.Tuples, types.TappedTuple(all[i*len(all)/count]))
	}
	slices.SortStableFunc(kept.Tuples, func(a, b types.TappedTuple) int { return a.Time.Compare(b.Time) })
	return kept
}
