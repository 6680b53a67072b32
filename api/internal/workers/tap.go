// Package workers serves the calls that look inside a topology's workers: their logs, live tuples, profiles and keyed state.
package workers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology"
)

const (
	defaultTapCount = 10
	defaultTapWait  = 2 * time.Second
	// tapSlack is the time that a worker has to answer, on top of the wait.
	tapSlack = 3 * time.Second
)

// Tap samples the live tuples of a component, from every worker that runs it.
func Tap(c *rest.Call) (any, error) {
	q, component := c.Query(), c.PathValue("component")
	count := q.Int("count", defaultTapCount, 1, control.MaxTapCount)
	wait := time.Duration(*q.Duration("wait", new(topology.Duration(defaultTapWait)), control.MinTapWait, control.MaxTapWait))
	t, err := c.Topology()
	err = cmp.Or(q.Err, err)
	switch {
	case err != nil:
		return nil, err
	case t.Spec.Component(component) == nil:
		return nil, unknownComponent(t, component)
	case t.Terminated():
		return nil, rest.Errorf(http.StatusConflict, "%s has ended (%s), so it has no tuples to sample", t.Spec.Name, t.Outcome)
	}
	executors := t.Spec.Executors()
	hosts := slices.DeleteFunc(slices.Clone(t.Workers), func(w fsm.Worker) bool { return view.CountByComponent(executors, w.Executors)[component] == 0 })
	request := workercall.Request{Method: http.MethodGet, Path: control.TapPath(component, count, wait), Limit: wait + tapSlack}
	samples, errs := make([][]control.Tapped, len(hosts)), make([]error, len(hosts))
	var wg sync.WaitGroup
	for i, w := range hosts {
		wg.Go(func() { samples[i], errs[i] = tapWorker(c, t, w, request) })
	}
	wg.Wait()
	for _, err := range errs {
		if err != nil && !errors.Is(err, errNoAnswer) {
			return nil, err
		}
	}
	if !slices.Contains(errs, nil) {
		return nil, rest.Errorf(http.StatusBadGateway, "no worker that runs %s answers; see `gale status %s`", component, t.Spec.Name)
	}
	return downsample(slices.Concat(samples...), min(count, 1+int(control.MaxTapRate*wait/time.Second))), nil
}

func unknownComponent(t *fsm.Topology, id string) error {
	return rest.Errorf(http.StatusNotFound, "%s has no component %.80q; there are %s", t.Spec.Name, id, strings.Join(t.Spec.ComponentIDs(), ", "))
}

var errNoAnswer = errors.New("the worker gave no usable answer")

// tapWorker returns errNoAnswer for a worker that the tap can do without. Any other error is the worker's refusal.
func tapWorker(c *rest.Call, t *fsm.Topology, w fsm.Worker, request workercall.Request) (tuples []control.Tapped, err error) {
	answer, err := c.Node.Workers.Worker(c.Context(), t, w, request)
	switch {
	case err != nil:
		return nil, errNoAnswer
	case answer.Status != http.StatusOK:
		return nil, rest.Errorf(answer.Status, "%s", bytes.TrimSpace(answer.Body))
	case json.Unmarshal(answer.Body, &tuples) != nil:
		return nil, errNoAnswer
	}
	return tuples, nil
}

// downsample picks up to count tuples, evenly, and sorts them by time. Each worker was asked for that many, because
// any one of them may be the only one that has tuples.
func downsample(all []control.Tapped, count int) types.Tap {
	kept := types.Tap{Tuples: []types.TappedTuple{}}
	count = min(count, len(all))
	for i := range count {
		kept.Tuples = append(kept.Tuples, types.TappedTuple(all[i*len(all)/count]))
	}
	slices.SortStableFunc(kept.Tuples, func(a, b types.TappedTuple) int { return a.Time.Compare(b.Time) })
	return kept
}
