package gateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/segment"
)

func (g *Gateway) store(w http.ResponseWriter, r *http.Request) {
	call, ok := g.authenticate(w, r, strings.NewReader(r.Header.Get(control.CallHeader)))
	if !ok {
		return
	}
	limit := control.StoreWait(min(r.ContentLength, segment.MaxSize))
	extendDeadlines(w, limit)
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

func extendDeadlines(w http.ResponseWriter, limit time.Duration) {
	control, deadline := http.NewResponseController(w), time.Now().Add(limit+time.Second)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline) // without them, the server's own apply
}

func (g *Gateway) fetch(w http.ResponseWriter, r *http.Request) {
	call, ok := g.authenticate(w, r, r.Body)
	if !ok {
		return
	}
	extendDeadlines(w, control.FetchWait)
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
	known := map[string]bool{}
	if t := g.Machine.State().Topologies[id]; t != nil {
		for _, name := range t.Checkpoint.Blobs() {
			known[name] = true
		}
	}
	err := g.Blobs.Confirm(ctx, slices.DeleteFunc(commit.Blobs(), func(name string) bool { return known[name] }))
	if errors.Is(err, blob.ErrMissing) {
		return control.Request{Rollback: &control.Rollback{Epoch: commit.Epoch, Reason: fmt.Sprintf("what was stored for a checkpoint is gone: %v", err)}}, nil
	}
	return control.Request{Commit: commit}, err
}
