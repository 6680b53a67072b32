package local

import (
	"bytes"
	"context"
	"crypto/subtle"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/ingest"
	"github.com/galestream/gale/topology"
)

// Running is a topology that runs in the background, so that its endpoints can be called. It is safe for
// concurrent use.
type Running struct {
	spec  *topology.Spec
	drain func()
	// worker is set before serving is closed, and result and err before done is.
	worker        http.Handler
	result        Result
	err           error
	serving, done chan struct{}
}

// Start is like Run, but returns at once. Stop takes the place of Options.Drain.
func Start(ctx context.Context, t *topology.Topology, options Options) *Running {
	drain := make(chan struct{})
	options.Drain = drain
	r := &Running{spec: t.Spec, drain: sync.OnceFunc(func() { close(drain) }), serving: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.result, r.err = run(ctx, t, options, func(worker http.Handler) {
			r.worker = worker
			close(r.serving)
		})
	}()
	return r
}

// Stop ends the run once nothing is pending, and returns what Run would.
func (r *Running) Stop() (Result, error) {
	r.drain()
	<-r.done
	return r.result, r.err
}

// Call calls a DRPC function, and fails with a *types.CallError as a call on a cluster does. It waits up to
// the message timeout for the function's spout to open.
func (r *Running) Call(ctx context.Context, function, argument string) (string, error) {
	spout, _ := r.spec.Serving(types.FunctionEndpoint, function)
	if spout == nil {
		return "", types.NewCallError(http.StatusNotFound, fmt.Sprintf("%s has no function %.80q", r.spec.Name, function))
	} else if !utf8.ValidString(argument) {
		return "", types.NewCallError(http.StatusBadRequest, "the argument is not UTF-8 text")
	}
	reply, err := r.callSpout(ctx, spout.ID, nil, []byte(argument))
	if err != nil {
		return "", err
	} else if reply.status != http.StatusOK {
		return "", types.NewCallError(reply.status, reply.String())
	}
	return reply.String(), nil
}

// Ingest returns a handler that takes records for the http spouts, at the paths and with the replies that a
// node has. Where a node wants one of the cluster's tokens, it wants this one; "" stands for none.
func (r *Running) Ingest(token string) http.Handler {
	mux, gate := http.NewServeMux(), ingest.NewGate()
	mux.HandleFunc("POST "+types.IngestPath+"{name}", func(w http.ResponseWriter, req *http.Request) {
		status, text := r.ingest(w, req, token, gate)
		ingest.Reply(w, status, []byte(text))
	})
	return ingest.LimitLeftovers(mux)
}

func (r *Running) ingest(w http.ResponseWriter, req *http.Request, token string, gate *ingest.Gate) (status int, text string) {
	spout, endpoint := r.spec.Serving(types.IngestEndpoint, req.PathValue("name"))
	if !endpoint.Public && subtle.ConstantTimeCompare([]byte(ingest.Token(req)), []byte(token)) == 0 {
		return http.StatusUnauthorized, "the token is missing or not this run's; send `Authorization: Bearer TOKEN`"
	} else if spout == nil {
		return http.StatusNotFound, fmt.Sprintf("%s has no ingest endpoint %.80q", r.spec.Name, req.PathValue("name"))
	}
	header, refusal := ingest.Header(req)
	if refusal != nil {
		return refusal.Status, refusal.Text
	}
	// The gate reads one byte beyond the limit, so that the spout can refuse a body that is too large.
	body, leave, refusal := gate.Admit(w, req, ingest.Body{Limit: types.MaxIngest, Records: true})
	if refusal != nil {
		ingest.Discard(w, req, types.MaxIngest)
		return refusal.Status, refusal.Text
	}
	defer leave()
	reply, err := r.callSpout(req.Context(), spout.ID, header, body)
	if err != nil {
		return http.StatusServiceUnavailable, err.Error()
	}
	return reply.status, reply.String()
}

// callSpout sends a call to one of a spout's tasks, and retries for as long as no task takes it.
func (r *Running) callSpout(ctx context.Context, spout string, header http.Header, body []byte) (*recorded, error) {
	tasks := ingest.Candidates(header, r.spec.TaskIDs(spout))
	for giveUp := time.Now().Add(time.Duration(r.spec.Config.MessageTimeout)); time.Now().Before(giveUp); {
		select {
		case <-r.done:
			return nil, r.ended()
		default:
		}
		if reply, err := r.callTask(ctx, tasks[rand.IntN(len(tasks))], header, body); err != nil || reply.status != http.StatusServiceUnavailable {
			return reply, err
		}
		backoff.Sleep(ctx, 2*time.Millisecond)
	}
	return nil, types.NewCallError(http.StatusServiceUnavailable, "the spout "+spout+" is not active")
}

func (r *Running) ended() error {
	if r.err != nil {
		return types.NewCallError(http.StatusServiceUnavailable, "the run has failed: "+r.err.Error())
	}
	return types.NewCallError(http.StatusServiceUnavailable, "the run has ended")
}

func (r *Running) callTask(ctx context.Context, task int, header http.Header, body []byte) (*recorded, error) {
	select {
	case <-r.serving:
	case <-r.done:
		return nil, r.ended()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, control.TaskPath(task)+"/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	reply := &recorded{status: http.StatusOK, header: http.Header{}}
	r.worker.ServeHTTP(reply, req)
	return reply, ctx.Err()
}

// recorded is an http.ResponseWriter that keeps the reply.
type recorded struct {
	bytes.Buffer
	status int
	header http.Header
}

func (r *recorded) Header() http.Header    { return r.header }
func (r *recorded) WriteHeader(status int) { r.status = status }
