package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/cluster/blob"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/segment"
)

func (g *Gateway) store(w http.ResponseWriter, r *http.Request) {
	if _, ok := g.admit(w, r, strings.NewReader(r.Header.Get(control.CallHeader))); !ok {
		return
	}
	limit := control.StoreWait(min(r.ContentLength, segment.MaxSize))
	allow(w, limit)
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	defer cancel()
	name, err := g.Blobs.Put(ctx, http.MaxBytesReader(w, r.Body, segment.MaxSize))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(name) // the worker sees a short answer, and asks again
}

func allow(w http.ResponseWriter, limit time.Duration) {
	control, deadline := http.NewResponseController(w), time.Now().Add(limit+time.Second)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // without them, the server's own apply
}

func (g *Gateway) fetch(w http.ResponseWriter, r *http.Request) {
	call, ok := g.admit(w, r, r.Body)
	if !ok {
		return
	}
	allow(w, control.FetchWait)
	ctx, cancel := context.WithTimeout(r.Context(), control.FetchWait)
	defer cancel()
	switch path, err := g.find(ctx, call); {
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
	syncing, cancel := context.WithTimeout(ctx, control.CommitWait)
	defer cancel()
	if err := g.Group.Sync(syncing); err != nil {
		return "", err
	}
	if !referenced() {
		return "", control.ErrUnavailable
	}
	path, err := g.Blobs.Path(ctx, call.Blob)
	switch {
	case !errors.Is(err, blob.ErrMissing):
		return path, err
	case g.Blobs.Lost(ctx, call.Blob):
		return "", control.ErrLost
	}
	return "", control.ErrUnavailable
}

// confirm checks on the blobs that a checkpoint adds. They were stored a moment ago, unless the cluster was away.
// If one is gone, it returns a rollback to ask for instead.
func (g *Gateway) confirm(ctx context.Context, id string, commit *control.Commit) (control.Request, error) {
	known := map[string]bool{}
	if t := g.Machine.State().Topologies[id]; t != nil {
		for _, name := range t.Checkpoint.Blobs() {
			known[name] = true
		}
	}
	err := g.Blobs.Confirm(ctx, slices.DeleteFunc(commit.Blobs(), func(name string) bool { return known[name] }))
	if errors.Is(err, blob.ErrMissing) && ctx.Err() == nil {
		return control.Request{Rollback: &control.Rollback{Epoch: commit.Epoch, Reason: fmt.Sprintf("what was stored for a checkpoint is gone: %v", err)}}, nil
	}
	return control.Request{Commit: commit}, err
}
