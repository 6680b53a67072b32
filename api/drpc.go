package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster/workercall"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
)

const (
	functionsPath = "/drpc/"
	maxArgument   = 1 << 20
	// maxCalling leaves connections for the rest of the API.
	maxCalling = maxConnections / 2
	// spoutPatience is how long a call waits for a spout that is starting, or starting again.
	spoutPatience = 5 * time.Second
	// spoutSlack lets a spout be the one to say that a call is late.
	spoutSlack   = time.Second
	catchUpLimit = 500 * time.Millisecond
)

// functions serves Storm's distributed RPC. It goes by the node's own copy of the state, and so needs no leader.
type functions struct {
	*server
	calling chan struct{}
}

// withFunctions comes before the mux, which would tidy the slashes and dots of an argument.
func (s *server) withFunctions(rest http.Handler) http.Handler {
	f := &functions{s, make(chan struct{}, maxCalling)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, functionsPath) {
			rest.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		result, err := f.serve(w, r)
		if err != nil {
			refusal := types.NewCallError(statusOf(err), err.Error())
			reply(w, refusal.Status, refusal)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "sandbox")
		_, _ = w.Write(result) // it fails only if the client has gone
	})
}

func (f *functions) serve(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	name, argument, inPath := strings.Cut(strings.TrimPrefix(r.URL.Path, functionsPath), "/")
	t, _, endpoint := f.Node.Machine.State().Serving(types.FunctionEndpoint, name)
	if _, err := f.authenticate(w, r); err != nil && !endpoint.Public {
		return nil, err
	} else if err == nil && (t == nil || t.Paused) {
		f.catchUp(r.Context())
		t, _, _ = f.Node.Machine.State().Serving(types.FunctionEndpoint, name)
	}
	w.Header().Del("WWW-Authenticate")
	switch {
	case r.Method != http.MethodGet && inPath && argument != "":
		return nil, notAllowed(w, r, http.MethodGet)
	case r.Method != http.MethodGet && r.Method != http.MethodPost:
		return nil, notAllowed(w, r, http.MethodGet, http.MethodPost)
	case t == nil:
		return nil, f.unknown(name)
	}
	select {
	case f.calling <- struct{}{}:
		defer func() { <-f.calling }()
	default:
		w.Header().Set("Connection", "close")
		return nil, failf(http.StatusTooManyRequests, "%d calls are waiting on this node, which is the limit; try another, or again later", maxCalling)
	}
	body, err := readArgument(w, r, argument)
	if err != nil {
		return nil, err
	}
	// A function may take longer than other calls are given. Both fail only on a connection that has closed.
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetWriteDeadline(time.Time{})
	defer func() { _ = deadlines.SetWriteDeadline(time.Now().Add(callLimit)) }()
	return f.call(r.Context(), t.ID, name, body)
}

// catchUp comes before a refusal, since a node learns of a submit or an activation a moment after its user.
func (f *functions) catchUp(ctx context.Context) {
	if f.Node.Group.Waiting() == "" {
		ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
		defer cancel()
		_ = f.Node.Group.Sync(ctx) // what the node has will do
	}
}

func readArgument(w http.ResponseWriter, r *http.Request, inPath string) (argument []byte, err error) {
	if argument = []byte(inPath); r.Method == http.MethodPost {
		argument, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxArgument))
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, failf(http.StatusRequestEntityTooLarge, "the argument is over the limit of %d bytes", maxArgument)
	case err != nil:
		return nil, failf(http.StatusBadRequest, "cannot read the argument: %w", err)
	case !utf8.Valid(argument):
		return nil, failf(http.StatusBadRequest, "the argument is not UTF-8 text; encode binary data, as with base64")
	}
	return argument, nil
}

// call gives a request to one task of the function's spout. It tries again only what no task has taken.
func (f *functions) call(ctx context.Context, topologyID, name string, argument []byte) ([]byte, error) {
	giveUp := time.Now().Add(spoutPatience)
	for round := 0; ; round++ {
		t, spout, _ := f.Node.Machine.State().Serving(types.FunctionEndpoint, name)
		switch {
		case t == nil:
			return nil, f.unknown(name)
		case t.ID != topologyID: // The caller may have no right to this one.
			return nil, failf(http.StatusServiceUnavailable, "%s has just passed to another topology; call again", name)
		case t.Paused:
			return nil, failf(http.StatusServiceUnavailable, "%s is served by %s, which is inactive; resume it with `gale activate %[2]s`", name, t.Spec.Name)
		}
		var refusal error
		tasks := t.Spec.TaskIDs(spout)
		for i, first := 0, rand.IntN(len(tasks)); i < len(tasks) && time.Now().Before(giveUp); i++ {
			result, err := f.ask(ctx, t, tasks[(first+i)%len(tasks)], argument)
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

func (f *functions) ask(ctx context.Context, t *fsm.Topology, task int, argument []byte) ([]byte, error) {
	timeout := time.Duration(t.Spec.Config.MessageTimeout)
	answer, err := f.Node.Workers.Task(ctx, t, task, workercall.Request{Method: http.MethodPost, Path: "/", Body: argument, Limit: timeout + spoutSlack})
	switch {
	case errors.Is(err, workercall.ErrUnreached):
		return nil, failure{http.StatusServiceUnavailable, err}
	case errors.Is(err, context.DeadlineExceeded):
		return nil, failf(http.StatusGatewayTimeout, "there was no result within %v, and the worker does not answer", timeout)
	case err != nil:
		return nil, failf(http.StatusBadRequest, "the worker that had the request was lost")
	case answer.Status != http.StatusOK:
		return nil, failf(answer.Status, "%s", answer.Body)
	}
	return answer.Body, nil
}

func (f *functions) unknown(name string) error {
	why := "no running topology serves it"
	for _, t := range f.Node.Machine.State().All() {
		if spout, _ := t.Spec.Serving(types.FunctionEndpoint, name); spout != nil && t.Outcome != "" {
			why = fmt.Sprintf("it was served by %s, which has ended as %s", t.Spec.Name, t.Outcome)
		}
	}
	if f.Node.Group.Waiting() != "" {
		why += ", as far as this node knows without a leader"
	}
	return failf(http.StatusNotFound, "there is no function %.80q: %s", name, why)
}
