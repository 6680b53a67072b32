// Package gateway is a node's side of the calls that workers make. Any node serves any worker.
package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/topology"
)

// Gateway answers workers.
type Gateway struct {
	Group    *consensus.Group
	Machine  *fsm.Machine
	Surveyor *survey.Surveyor
	Blobs    *blob.Service
	Keys     *auth.Keys
	// Reported is called with each report, and must not block.
	Reported func(*control.Report)
}

// Serve adds the routes to the group's peer port.
func (g *Gateway) Serve() {
	g.route(control.OrdersPath, control.OrdersWait, g.orders)
	g.route(control.CommitPath, control.CommitWait, g.commit)
	g.route(control.ReportPath, control.CommitWait, g.report)
	g.route(control.LettersPath, control.CommitWait, g.letters)
	g.Group.HandleWorkers("POST "+control.StorePath, http.HandlerFunc(g.store))
	g.Group.HandleWorkers("POST "+control.FetchPath, http.HandlerFunc(g.fetch))
}

var (
	errIncomplete     = errors.New("the call is incomplete")
	errUnknownRequest = errors.New("this node does not know the request; upgrade it")
)

// authenticate reads a call and checks its key. If it refuses the call, it has answered it.
func (g *Gateway) authenticate(w http.ResponseWriter, r *http.Request, body io.Reader) (call control.Call, ok bool) {
	topology, cluster := r.Header.Get(control.TopologyHeader), g.Group.Cluster()
	switch {
	case !g.Keys.VerifyWorker(topology, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")):
		w.Header().Set("Connection", "close")
		http.Error(w, "this is not the topology's key", http.StatusUnauthorized)
	case json.NewDecoder(io.LimitReader(body, control.MaxCallSize)).Decode(&call) != nil || call.Topology != topology:
		http.Error(w, "the call is malformed", http.StatusBadRequest)
	case cluster != "" && cluster != call.Cluster:
		http.Error(w, "this node is in another cluster", http.StatusMisdirectedRequest)
	default:
		return call, true
	}
	return call, false
}

// route serves one kind of call. A nil answer is a 204; an error is a 503, on which the worker tries another node.
func (g *Gateway) route(path string, limit time.Duration, handle func(context.Context, control.Call) (any, error)) {
	g.Group.HandleWorkers("POST "+path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call, ok := g.authenticate(w, r, r.Body)
		if !ok {
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), limit)
		defer cancel()
		answer, err := handle(ctx, call)
		switch {
		case errors.Is(err, errIncomplete):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case answer == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			_ = json.NewEncoder(w).Encode(answer) // the worker sees a short answer, and asks again
		}
	}))
}

func (g *Gateway) orders(ctx context.Context, call control.Call) (any, error) {
	for fresh := false; ; {
		changed, state := g.Machine.Changed(), g.Machine.State()
		t := state.Topologies[call.Topology]
		switch {
		case t == nil && fresh:
			return control.Orders{Index: call.After + 1}, nil // It is long gone.
		case t == nil:
			if err := g.Group.Sync(ctx); err != nil {
				return nil, err
			}
			fresh = true
			continue
		case t.Revision > call.After:
			orders := state.Orders(call.Topology)
			orders.Spec = g.unsealed(orders.Spec)
			return orders, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			// A node with no leader may be cut off and have old orders, so the worker is sent to another.
			if _, led := g.Group.Leader(); !led {
				return nil, consensus.ErrNoQuorum
			}
			return nil, nil
		}
	}
}

func (g *Gateway) commit(ctx context.Context, call control.Call) (any, error) {
	if call.Request == nil {
		return nil, errIncomplete
	}
	if *call.Request == (control.Request{}) {
		return nil, errUnknownRequest
	}
	from := &fsm.FromWorker{Identity: call.Identity, Request: *call.Request}
	if r := from.Request.Register; r != nil {
		if r.Protocol != control.Protocol {
			return control.Reply{Error: fmt.Sprintf("this worker speaks protocol %d and the cluster %d; rebuild the program with the cluster's version of Gale",
				r.Protocol, control.Protocol)}, nil
		}
		from.Lost = g.countsOfLastIncarnation(call.Identity)
	}
	if request := from.Request.StoreLetters; request != nil {
		if result, answered := g.Machine.State().PrecheckLetters(call.Topology, request); answered {
			return result.Reply, nil
		}
		batch, err := g.Blobs.PutLetters(ctx, call.Topology+" "+request.Batch.Source, request.Batch.Kind(), request.Letters)
		if err != nil {
			return nil, err
		}
		batch.Key = request.Batch.Key
		from.Request.StoreLetters = &control.StoreLetters{Epoch: request.Epoch, Batch: batch, Replaces: request.Replaces}
	}
	if commit := from.Request.Commit; commit != nil {
		var err error
		from.Request, err = g.confirm(ctx, call.Topology, commit)
		if err != nil {
			return nil, err
		}
	}
	result, err := g.Machine.Commit(ctx, g.Group, time.Now(), fsm.Command{FromWorker: from})
	if errors.Is(err, consensus.ErrTooLarge) {
		return control.Reply{Error: err.Error()}, nil
	}
	if why := from.Request.Rollback; why != nil && call.Request.Commit != nil {
		result.Error = why.Reason
	}
	return result.Reply, err
}

// countsOfLastIncarnation keeps a topology's counts from falling when one of its workers starts again.
func (g *Gateway) countsOfLastIncarnation(id control.Identity) metrics.Totals {
	t := g.Machine.State().Topologies[id.Topology]
	if t == nil || t.Worker(id.Worker) == nil {
		return nil
	}
	return g.Surveyor.Local(t.ID).Report(t, *t.Worker(id.Worker)).Totals().Past()
}

func (g *Gateway) report(_ context.Context, call control.Call) (any, error) {
	if call.Report == nil || call.Report.Identity != call.Identity {
		return nil, errIncomplete
	}
	g.Surveyor.Receive(*call.Report)
	g.Reported(call.Report)
	return nil, nil
}

func (g *Gateway) letters(ctx context.Context, call control.Call) (any, error) {
	if call.Batch == nil {
		return nil, errIncomplete
	}
	if err := g.Group.Sync(ctx); err != nil {
		return nil, err
	}
	if t := g.Machine.State().Topologies[call.Topology]; t != nil {
		if i := slices.IndexFunc(t.Letters, func(l fsm.Letters) bool { return l.Blob == call.Batch.Blob }); i >= 0 {
			stored, err := g.Blobs.Letters(ctx, t.Letters[i].LetterBatch)
			letters := make([]control.Letter, len(stored))
			for j, l := range stored {
				letters[j] = l.InFormat(call.Format)
			}
			return letters, err
		}
	}
	return []control.Letter{}, nil // they were discarded meanwhile, or are another topology's
}

// unsealed returns a spec with its secret settings decrypted, for workers. Settings that were sealed under another
// GALE_SECRET stay sealed, and the worker then says what to do.
func (g *Gateway) unsealed(spec *topology.Spec) *topology.Spec {
	if spec == nil || spec.Sealed() == nil {
		return spec
	}
	spec = spec.Clone()
	for c := range spec.Components() {
		if with, err := g.Keys.Unseal(c.Sealed); err == nil {
			c.With, c.Sealed = with, nil
		}
	}
	return spec
}

func (g *Gateway) store(w http.ResponseWriter, r *http.Request) {
	call, ok := g.authenticate(w, r, strings.NewReader(r.Header.Get(control.CallHeader)))
	if !ok {
		return
	}
	limit := control.StoreWait(min(r.ContentLength, segment.MaxSize))
	blob.ExtendDeadlines(w, limit+time.Second)
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	defer cancel()
	content := bufio.NewReader(http.MaxBytesReader(w, r.Body, segment.MaxSize))
	name, err := g.Blobs.PutUpload(ctx, content, blob.Upload{Topology: call.Topology, Layer: layerOf(content)})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(name) // the worker sees a short answer, and asks again
}

// layerOf returns the label that the segments of one layer start with, or "" if the content is not a segment.
func layerOf(content *bufio.Reader) string {
	const beforeLabel = len(segment.Magic) + 2 // the format, and the label's length
	head, err := content.Peek(beforeLabel)
	if err != nil || !bytes.HasPrefix(head, []byte(segment.Magic)) {
		return ""
	}
	head, _ = content.Peek(beforeLabel + int(head[beforeLabel-1])) // an error comes again when it is read
	return hex.EncodeToString(head[beforeLabel:])
}

func (g *Gateway) fetch(w http.ResponseWriter, r *http.Request) {
	call, ok := g.authenticate(w, r, r.Body)
	if !ok {
		return
	}
	blob.ExtendDeadlines(w, control.FetchWait+time.Second)
	ctx, cancel := context.WithTimeout(r.Context(), control.FetchWait)
	defer cancel()
	path, err := g.find(ctx, call)
	switch {
	case errors.Is(err, control.ErrLost):
		http.Error(w, err.Error(), http.StatusGone)
	case errors.Is(err, control.ErrUnavailable):
		http.Error(w, err.Error(), http.StatusFailedDependency)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		http.ServeFile(w, r, path)
	}
}

func (g *Gateway) find(ctx context.Context, call control.Call) (string, error) {
	referenced := func() bool {
		t := g.Machine.State().Topologies[call.Topology]
		return t != nil && slices.Contains(t.Checkpoint.Blobs(), call.Blob)
	}
	if referenced() {
		if path, err := g.Blobs.Path(ctx, call.Blob); err == nil {
			return path, nil
		}
	}
	// Only a node that is up to date can say that it is gone.
	if err := wait.Within(ctx, control.CommitWait, g.Group.Sync); err != nil {
		return "", err
	}
	if !referenced() {
		return "", control.ErrUnavailable
	}
	path, err := g.Blobs.Path(ctx, call.Blob)
	switch {
	case errors.Is(err, blob.ErrLost) && referenced():
		return "", control.ErrLost
	case errors.Is(err, blob.ErrMissing):
		return "", control.ErrUnavailable
	}
	return path, err
}

// confirm checks that the blobs which a checkpoint adds are still stored, as they may have been collected during an outage.
// It returns the request to commit: the checkpoint, or a rollback if a blob is gone.
func (g *Gateway) confirm(ctx context.Context, id string, commit *control.Commit) (control.Request, error) {
	state, known := g.Machine.State(), map[string]bool{}
	var last *manifest.Checkpoint
	if t := state.Topologies[id]; t != nil {
		last = t.Checkpoint
	}
	for _, name := range last.Blobs() {
		known[name] = true
	}
	err := g.Blobs.Confirm(ctx, slices.DeleteFunc(commit.Blobs(), func(name string) bool { return known[name] }))
	if errors.Is(err, blob.ErrMissing) {
		return control.Request{Rollback: &control.Rollback{Epoch: commit.Epoch, Reason: fmt.Sprintf("what was stored for a checkpoint is gone: %v", err)}}, nil
	}
	if state.WriteFormat() >= 2 {
		commit.Checkpoint = commit.Checkpoint.Abridged(last)
	}
	return control.Request{Commit: commit}, err
}
