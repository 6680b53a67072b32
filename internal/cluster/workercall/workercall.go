// Package workercall lets a node make HTTP calls on the workers of any topology, wherever they run. It
// needs no leader, and keeps its connections for the next call.
package workercall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
)

const (
	// MaxReply bounds the body of a reply.
	MaxReply = 64 << 20
	// dialLimit covers the handshake too, because the kernel accepts connections for a frozen process.
	dialLimit = 2 * time.Second
	// idleLimit is below the worker's own, so that no call meets a connection that is being closed.
	idleLimit     = time.Minute
	idlePerWorker = 64
)

// ErrUnreached is wrapped by the error of a call that certainly never reached the worker, and so can be retried. After any
// other error the worker may have acted on it.
var ErrUnreached = errors.New("the worker cannot be reached")

// Request is one call.
type Request struct {
	// Path may have a query.
	Method, Path string
	Header       http.Header
	Body         []byte
	// Limit bounds the whole call.
	Limit time.Duration
}

// Reply is a worker's answer, of any status.
type Reply struct {
	Status int
	Body   []byte
}

// Pool is safe for concurrent use.
type Pool struct{ transport *http.Transport }

// destination is the key under which a call's context tells the dialer where to go.
type destination struct{}

type worker struct{ topology, addr string }

// New returns a pool with no connections.
func New(keys *auth.Keys, layer *network.Layer) *Pool {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		to := ctx.Value(destination{}).(worker)
		ctx, cancel := context.WithTimeout(ctx, dialLimit)
		defer cancel()
		conn, err := control.DialWorker(ctx, layer, keys.TopologyKey(to.topology), to.addr)
		if err != nil {
			// The cause is not wrapped, or a slow dial would pass for the end of the call's own limit.
			return nil, fmt.Errorf("%w: %s", ErrUnreached, err.Error())
		}
		return conn, nil
	}
	return &Pool{&http.Transport{DialContext: dial, MaxIdleConnsPerHost: idlePerWorker, IdleConnTimeout: idleLimit, DisableCompression: true}}
}

// Close drops the idle connections.
func (p *Pool) Close() { p.transport.CloseIdleConnections() }

// Task calls a task whose instance is an http.Handler. The reply is a 503 while the task is not open.
func (p *Pool) Task(ctx context.Context, t *fsm.Topology, task int, r Request) (Reply, error) {
	r.Path = control.TaskPath(task) + r.Path
	return p.WorkerOf(ctx, t, task, r)
}

// WorkerOf calls the worker that has a task.
func (p *Pool) WorkerOf(ctx context.Context, t *fsm.Topology, task int, r Request) (Reply, error) {
	for _, e := range t.Spec.Executors() {
		if task < e.FirstTask || task >= e.FirstTask+e.Tasks {
			continue
		}
		for _, w := range t.Workers {
			if slices.Contains(w.Executors, e.ID) {
				return p.Worker(ctx, t, w, r)
			}
		}
	}
	return Reply{}, fmt.Errorf("%w: task %d has none", ErrUnreached, task)
}

// Worker calls one of a topology's workers.
func (p *Pool) Worker(ctx context.Context, t *fsm.Topology, w fsm.Worker, r Request) (Reply, error) {
	if w.Addr == "" {
		return Reply{}, fmt.Errorf("%w: it has not started", ErrUnreached)
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, destination{}, worker{t.ID, w.Addr}), r.Limit)
	defer cancel()
	// Connections are pooled by host, so this one names a single start of the worker. It is never resolved.
	url := fmt.Sprintf("http://%s.%d.%d%s", t.ID, w.ID, w.Incarnation, r.Path)
	req, err := http.NewRequestWithContext(ctx, r.Method, url, bytes.NewReader(r.Body))
	if err != nil {
		return Reply{}, err
	}
	maps.Copy(req.Header, r.Header)
	resp, err := p.transport.RoundTrip(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, MaxReply))
	return Reply{resp.StatusCode, body}, err
}
