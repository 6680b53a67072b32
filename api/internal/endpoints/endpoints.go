// Package endpoints forwards requests to the spouts that serve them: posted records to an http spout, and DRPC calls
// to a drpc spout. It uses the node's own copy of the state, so it works without a leader.
package endpoints

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/topology"
)

const (
	// spoutWait is how long a request waits for a spout that is starting or restarting.
	spoutWait = 5 * time.Second
	// spoutSlack is added to the message timeout, so that the spout reports a timeout before the node does.
	spoutSlack  = time.Second
	syncTimeout = 500 * time.Millisecond
)

// forwarder forwards requests for one kind of topology.Endpoint.
//
// A spout that answers 429 or 503 has not accepted the request, and one that answers 504 may have.
type forwarder struct {
	node *cluster.Node
	gate *ingest.Gate
	// noun is what messages call an endpoint of the kind.
	kind, noun string
	// lost is the error for a request whose worker went away after it may have accepted it.
	lost error
}

// find returns the topology that serves a name, or nil. It fails unless the call has a token or the endpoint is public.
func (f forwarder) find(c *rest.Call, name string) (*fsm.Topology, topology.Endpoint, error) {
	err := c.Authenticate()
	t, _, endpoint := f.node.Machine.State().Serving(f.kind, name)
	// This node may not have heard yet of a submit or an activation that has just been confirmed to the caller. Only a
	// caller with a token may make it ask the leader.
	if err == nil && (t == nil || t.Paused) && f.node.Group.Waiting() == "" {
		c.Sync(syncTimeout)
		t, _, endpoint = f.node.Machine.State().Serving(f.kind, name)
	}
	if err != nil && !endpoint.Public {
		return nil, endpoint, err
	}
	c.Writer.Header().Del("WWW-Authenticate")
	return t, endpoint, nil
}

// forward gives a request to one task of the spout, and returns its answer. It retries only while no task has accepted it.
func (f forwarder) forward(c *rest.Call, topologyID, name string, request workercall.Request) ([]byte, error) {
	// A spout may take longer than other calls are allowed. Setting a deadline fails only on a closed connection.
	deadlines := http.NewResponseController(c.Writer)
	_ = deadlines.SetWriteDeadline(time.Time{})
	defer func() { _ = deadlines.SetWriteDeadline(time.Now().Add(rest.CallTimeout)) }()
	ctx := c.Context()
	giveUp := time.Now().Add(spoutWait)
	for round := 0; ; round++ {
		t, spout, _ := f.node.Machine.State().Serving(f.kind, name)
		switch {
		case t == nil:
			return nil, f.unknown(name)
		case t.ID != topologyID: // The caller may have no right to this one.
			return nil, rest.Errorf(http.StatusServiceUnavailable, "%s has just been taken over by another topology; retry", name)
		case t.Paused:
			return nil, rest.Errorf(http.StatusServiceUnavailable, "%s is served by %s, which is inactive; start it with `gale activate %[2]s`", name, t.Spec.Name)
		}
		var refusal error
		tasks := ingest.Candidates(request.Header, t.Spec.TaskIDs(spout))
		for i, first := 0, rand.IntN(len(tasks)); i < len(tasks) && time.Now().Before(giveUp); i++ {
			result, err := f.ask(ctx, t, tasks[(first+i)%len(tasks)], request)
			if status := rest.StatusOf(err); err == nil || status != http.StatusServiceUnavailable && status != http.StatusTooManyRequests {
				return result, err
			} else if rest.StatusOf(refusal) != http.StatusTooManyRequests {
				refusal = err
			}
		}
		if rest.StatusOf(refusal) == http.StatusTooManyRequests {
			return nil, refusal
		}
		if !backoff.Sleep(ctx, backoff.Delay(round, 5*time.Millisecond, 100*time.Millisecond)) || time.Now().After(giveUp) {
			return nil, rest.Errorf(http.StatusServiceUnavailable, "no worker of %s accepted the call within %v; see `gale status %[1]s`", t.Spec.Name, spoutWait)
		}
	}
}

func (f forwarder) ask(ctx context.Context, t *fsm.Topology, task int, request workercall.Request) ([]byte, error) {
	timeout := time.Duration(t.Spec.Config.MessageTimeout)
	request.Method, request.Path, request.Limit = http.MethodPost, "/", timeout+spoutSlack
	answer, err := f.node.Workers.Task(ctx, t, task, request)
	switch {
	case errors.Is(err, workercall.ErrUnreached):
		return nil, rest.WithStatus(http.StatusServiceUnavailable, err)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, rest.Errorf(http.StatusGatewayTimeout, "there was no result within %v, and the worker does not answer", timeout)
	case err != nil:
		return nil, f.lost
	case answer.Status != http.StatusOK:
		return nil, rest.Errorf(answer.Status, "%s", answer.Body)
	}
	return answer.Body, nil
}

func (f forwarder) unknown(name string) error {
	why := "no running topology serves it"
	for _, t := range f.node.Machine.State().All() {
		if spout, _ := t.Spec.Serving(f.kind, name); spout != nil && t.Outcome != "" {
			why = fmt.Sprintf("it was served by %s, which has ended as %s", t.Spec.Name, t.Outcome)
		}
	}
	if f.node.Group.Waiting() != "" {
		why += ", as far as this node knows without a leader"
	}
	return rest.Errorf(http.StatusNotFound, "there is no %s %.80q: %s", f.noun, name, why)
}
