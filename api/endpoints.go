package api

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/workercall"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/topology"
)

const (
	// spoutPatience is how long a call waits for a spout that is starting, or starting again.
	spoutPatience = 5 * time.Second
	// spoutSlack lets a spout be the one to say that a call is late.
	spoutSlack   = time.Second
	catchUpLimit = 500 * time.Millisecond
)

// endpoints passes calls on to the spouts that serve one kind of topology.Endpoint. It goes by the node's own
// copy of the state, and so needs no leader.
//
// A spout that answers 429 or 503 has not taken the call, and one that answers 504 may have.
type endpoints struct {
	*server
	// noun is what users call one of the kind.
	kind, noun string
	// lost is the error of a call whose worker went away while it may have had it.
	lost error
}

// find returns the topology that serves a name, or nil. Only a caller with a token may make the node ask the leader.
func (e endpoints) find(ctx context.Context, name string, hasToken bool) (*fsm.Topology, topology.Endpoint) {
	t, _, endpoint := e.Node.Machine.State().Serving(e.kind, name)
	// A node learns of a submit or an activation a moment after its user.
	if hasToken && (t == nil || t.Paused) && e.Node.Group.Waiting() == "" {
		ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
		defer cancel()
		_ = e.Node.Group.Sync(ctx) // what the node has will do
		t, _, endpoint = e.Node.Machine.State().Serving(e.kind, name)
	}
	return t, endpoint
}

// pass returns the answer of the spout that t has for a name, to a call that the gate has admitted.
func (e endpoints) pass(w http.ResponseWriter, r *http.Request, t *fsm.Topology, name string, request workercall.Request) ([]byte, error) {
	// A spout may take longer than other calls are given. Both fail only on a connection that has closed.
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetWriteDeadline(time.Time{})
	defer func() { _ = deadlines.SetWriteDeadline(time.Now().Add(callLimit)) }()
	return e.call(r.Context(), t.ID, name, request)
}

// call gives a request to one task of the spout. It tries again only what no task has taken.
func (e endpoints) call(ctx context.Context, topologyID, name string, request workercall.Request) ([]byte, error) {
	giveUp := time.Now().Add(spoutPatience)
	for round := 0; ; round++ {
		t, spout, _ := e.Node.Machine.State().Serving(e.kind, name)
		switch {
		case t == nil:
			return nil, e.unknown(name)
		case t.ID != topologyID: // The caller may have no right to this one.
			return nil, failf(http.StatusServiceUnavailable, "%s has just passed to another topology; call again", name)
		case t.Paused:
			return nil, failf(http.StatusServiceUnavailable, "%s is served by %s, which is inactive; resume it with `gale activate %[2]s`", name, t.Spec.Name)
		}
		var refusal error
		tasks := ingest.Candidates(request.Header, t.Spec.TaskIDs(spout))
		for i, first := 0, rand.IntN(len(tasks)); i < len(tasks) && time.Now().Before(giveUp); i++ {
			result, err := e.ask(ctx, t, tasks[(first+i)%len(tasks)], request)
			if status := statusOf(err); err == nil || status != http.StatusServiceUnavailable && status != http.StatusTooManyRequests {
				return result, err
			} else if statusOf(refusal) != http.StatusTooManyRequests {
				refusal = err
			}
		}
		if statusOf(refusal) == http.StatusTooManyRequests {
			return nil, refusal
		}
		if !backoff.Sleep(ctx, backoff.Delay(round, 5*time.Millisecond, 100*time.Millisecond)) || time.Now().After(giveUp) {
			return nil, failf(http.StatusServiceUnavailable, "no worker of %s took the call within %v; see `gale status %[1]s`", t.Spec.Name, spoutPatience)
		}
	}
}

func (e endpoints) ask(ctx context.Context, t *fsm.Topology, task int, request workercall.Request) ([]byte, error) {
	timeout := time.Duration(t.Spec.Config.MessageTimeout)
	request.Method, request.Path, request.Limit = http.MethodPost, "/", timeout+spoutSlack
	answer, err := e.Node.Workers.Task(ctx, t, task, request)
	switch {
	case errors.Is(err, workercall.ErrUnreached):
		return nil, failure{http.StatusServiceUnavailable, err}
	case errors.Is(err, context.DeadlineExceeded):
		return nil, failf(http.StatusGatewayTimeout, "there was no result within %v, and the worker does not answer", timeout)
	case err != nil:
		return nil, e.lost
	case answer.Status != http.StatusOK:
		return nil, failf(answer.Status, "%s", answer.Body)
	}
	return answer.Body, nil
}

func (e endpoints) unknown(name string) error {
	why := "no running topology serves it"
	for _, t := range e.Node.Machine.State().All() {
		if spout, _ := t.Spec.Serving(e.kind, name); spout != nil && t.Outcome != "" {
			why = fmt.Sprintf("it was served by %s, which has ended as %s", t.Spec.Name, t.Outcome)
		}
	}
	if e.Node.Group.Waiting() != "" {
		why += ", as far as this node knows without a leader"
	}
	return failf(http.StatusNotFound, "there is no %s %.80q: %s", e.noun, name, why)
}
