// Package endpoints forwards requests to the spouts that serve them: posted records to an http spout, and DRPC calls
// to a drpc spout. It uses the node's own copy of the state, so it works without a leader.
package endpoints

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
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

var errLargeIngest = rest.Errorf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes; send the records in several calls", types.MaxIngest)

// Ingest passes posted records on to http spouts. Unless an endpoint is public, the caller needs a token that
// authorize accepts for the endpoint's topology.
func Ingest(node *cluster.Node, gate *ingest.Gate, authorize func(auth.Identity, *fsm.Topology) error) http.HandlerFunc {
	// This is not a 503, because the records would then be given to another task without the caller's knowing.
	lost := rest.Errorf(http.StatusGatewayTimeout, "the worker that had the records was lost, and may have processed some; send them again")
	f := forwarder{node, gate, types.IngestEndpoint, "ingest endpoint", lost}
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := f.ingest(&rest.Call{Request: r, Writer: w, Node: node}, authorize)
		if err == nil {
			ingest.Reply(w, http.StatusOK, result)
			return
		}
		status := rest.StatusOf(err)
		if status != http.StatusUnauthorized && r.Header.Get("Expect") == "" {
			ingest.Discard(w, r, rest.MaxDiscarded)
		}
		ingest.Reply(w, status, []byte(err.Error()))
	}
}

func (f forwarder) ingest(c *rest.Call, authorize func(auth.Identity, *fsm.Topology) error) ([]byte, error) {
	name := c.PathValue("name")
	t, endpoint, err := f.find(c, name)
	switch {
	case err != nil:
		return nil, err
	case c.Method != http.MethodPost:
		return nil, rest.NotAllowed(c.Writer, c.Request, http.MethodPost)
	case t == nil && f.node.Group.Waiting() != "": // After a 404 a sender would drop its records.
		return nil, rest.WithStatus(http.StatusServiceUnavailable, f.unknown(name))
	case t == nil:
		return nil, f.unknown(name)
	}
	if err := authorize(c.User, t); err != nil && !endpoint.Public {
		return nil, fmt.Errorf("%w; to let others post records, give its spout a token of its own", err)
	}
	if c.ContentLength > types.MaxIngest {
		return nil, errLargeIngest
	}
	header, refusal := ingest.Header(c.Request)
	if refusal != nil {
		return nil, rest.WithStatus(refusal.Status, refusal)
	}
	body, release, refusal := f.gate.Admit(c.Writer, c.Request, ingest.Body{Limit: types.MaxIngest, Records: true})
	if refusal != nil {
		return nil, rest.WithStatus(refusal.Status, refusal)
	}
	defer release()
	if len(body) > types.MaxIngest {
		return nil, errLargeIngest
	}
	return f.forward(c, t.ID, name, workercall.Request{Header: header, Body: body})
}

const (
	// FunctionsPath is where functions are called, with a function's name after it.
	FunctionsPath = "/drpc/"
	maxArgument   = 1 << 20
)

// WithFunctions serves Storm's distributed RPC, and passes other paths to next. It must come before any
// http.ServeMux, which would clean the slashes and dots out of an argument.
func WithFunctions(node *cluster.Node, gate *ingest.Gate, next http.Handler) http.Handler {
	f := forwarder{node, gate, types.FunctionEndpoint, "function", rest.BadRequestf("the worker that had the request was lost")}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, FunctionsPath) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		result, err := f.callFunction(&rest.Call{Request: r, Writer: w, Node: node})
		if err != nil {
			refusal := types.NewCallError(rest.StatusOf(err), err.Error())
			rest.WriteJSON(w, refusal.Status, refusal)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "sandbox")
		_, _ = w.Write(result) // it fails only if the client has gone
	})
}

func (f forwarder) callFunction(c *rest.Call) ([]byte, error) {
	w, r := c.Writer, c.Request
	// A function may change something whatever the method, and a public one asks for no token.
	if new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		w.Header().Set("Connection", "close")
		return nil, rest.Errorf(http.StatusForbidden, "a web page from another origin cannot call a function")
	}
	name, argument, inPath := strings.Cut(strings.TrimPrefix(r.URL.Path, FunctionsPath), "/")
	t, _, err := f.find(c, name)
	switch {
	case err != nil:
		return nil, err
	case r.Method != http.MethodGet && inPath && argument != "":
		return nil, rest.NotAllowed(w, r, http.MethodGet)
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		return nil, rest.NotAllowed(w, r, http.MethodGet, http.MethodPost)
	case t == nil:
		return nil, f.unknown(name)
	}
	body, release, refusal := f.gate.Admit(w, r, ingest.Body{Limit: maxArgument})
	switch {
	case refusal != nil && refusal.Status == http.StatusRequestTimeout: // Storm has no such error.
		return nil, rest.WithStatus(http.StatusBadRequest, refusal)
	case refusal != nil:
		return nil, rest.WithStatus(refusal.Status, refusal)
	}
	defer release()
	if r.Method == http.MethodGet {
		body = []byte(argument)
	}
	switch {
	case len(body) > maxArgument:
		return nil, rest.Errorf(http.StatusRequestEntityTooLarge, "the argument is over the limit of %d bytes", maxArgument)
	case !utf8.Valid(body):
		return nil, rest.BadRequestf("the argument is not UTF-8 text; encode binary data, as with base64")
	}
	return f.forward(c, t.ID, name, workercall.Request{Body: body})
}
