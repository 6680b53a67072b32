package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/auth"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

const (
	// freshLimit is how long a savepoint waits for a checkpoint.
	freshLimit = 15 * time.Second
	// savepointKept is how long an uploaded savepoint is sure to wait for its submit.
	savepointKept = 10 * time.Minute
)

func (s *server) savepoint(c call) (int, any, error) {
	asked := time.Now()
	c.allowTransfer()
	_, t, stale, err := s.named(c)
	switch {
	case err != nil:
		return 0, nil, err
	case c.user.Role != auth.RoleAdmin && (c.user.Role == auth.RoleViewer || c.user.User != t.Owner):
		return 0, nil, failf(http.StatusForbidden, "a savepoint of %s needs the token of an admin, or of its owner as an operator", t.Spec.Name)
	case !t.Spec.Checkpoints():
		return 0, nil, failf(http.StatusConflict, "%s is %s, and takes no checkpoints to save; update it with config.guarantee: %s", t.Spec.Name, t.Guarantee(), topology.ExactlyOnce)
	}
	fresh := !stale && s.awaitCheckpoint(c.Context(), t.ID, asked)
	state, stale := s.read(c.Context())
	t = state.Topologies[t.ID]
	switch {
	case stale:
		return 0, nil, s.noQuorum("a savepoint from this node could be out of date")
	case t == nil:
		return 0, nil, failf(http.StatusConflict, "the topology has ended, and another has taken its name")
	case t.Checkpoint == nil:
		return 0, nil, failf(http.StatusConflict, "%s has not committed a checkpoint; `gale status` may say why", t.Spec.Name)
	}
	saved, paths := &backup.Savepoint{Taken: time.Now().UTC(), Behind: !fresh, Saved: t.Saved()}, map[string]string{}
	if t.Outcome == "" {
		saved.Checkpoint = saved.Checkpoint.Uncounted()
	}
	if err := s.gather(c.Context(), t, saved.Blobs(), paths); errors.Is(err, blob.ErrMissing) {
		return 0, nil, failf(http.StatusConflict, "cannot save %s: %w; start the nodes that are down", t.Spec.Name, err)
	} else if err != nil {
		return 0, nil, err
	}
	return http.StatusOK, download{"application/x-tar", func(w io.Writer) error { return saved.Write(w, paths) }}, nil
}

// awaitCheckpoint reports whether a topology soon ends, or commits a checkpoint that began after a time.
func (s *server) awaitCheckpoint(ctx context.Context, id string, after time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, freshLimit)
	defer cancel()
	for {
		t := s.Node.Machine.State().Topologies[id]
		if t == nil || t.AtRest() {
			return true
		}
		seen := s.Node.Surveyor.Take(ctx, id)
		if slices.ContainsFunc(t.Workers, func(w fsm.Worker) bool {
			c := seen.Report(t, w).Checkpoints
			return c.Last.Add(-c.Took).After(after)
		}) {
			return true
		}
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return false
		}
	}
}

// uploadSavepoint stores the blobs of a savepoint, and one more that describes it, by which a submit names it.
func (s *server) uploadSavepoint(c call) (int, any, error) {
	c.allowTransfer()
	saved, err := backup.ReadSavepoint(c.Body, s.hold(c.Context()))
	c.discardBody()
	if errors.Is(err, backup.ErrUnusable) {
		return 0, nil, failure{http.StatusBadRequest, err}
	} else if err != nil {
		return 0, nil, s.explainBlob(err)
	}
	description, err := json.Marshal(saved)
	if err != nil {
		return 0, nil, err
	}
	time.AfterFunc(savepointKept, s.Node.Blobs.Pin(saved.Blobs()...))
	if err := s.spread(c.Context(), saved.Blobs()); err != nil {
		return 0, nil, err
	}
	name, err := s.Node.Blobs.Put(c.Context(), bytes.NewReader(description))
	return http.StatusCreated, types.Blob{SHA256: name}, s.explainBlob(err)
}

// startingPoint returns what a submit asks to start from, if anything: checked, fit for the spec, and on a majority.
func (s *server) startingPoint(c call, spec *topology.Spec) (*manifest.Saved, error) {
	query := c.URL.Query()
	if !query.Has("from") && query.Has("drop_state") {
		return nil, failf(http.StatusBadRequest, "drop_state goes with from")
	} else if !query.Has("from") {
		return nil, nil
	}
	c.allowTransfer()
	saved, err := s.loadSavepoint(c.Context(), query.Get("from"))
	switch {
	case errors.Is(err, blob.ErrMissing):
		return nil, failf(http.StatusBadRequest, "from: %w; upload the savepoint first, with PUT /api/v1/savepoints", err)
	case errors.Is(err, backup.ErrUnusable):
		return nil, failure{http.StatusBadRequest, err}
	case err != nil:
		return nil, s.explainBlob(err)
	}
	from, err := saved.For(spec, query["drop_state"])
	if err != nil {
		return nil, failure{http.StatusConflict, err}
	}
	return &from, s.secure(c.Context(), saved.Blobs())
}

// loadSavepoint trusts nothing, since any blob can be named.
func (s *server) loadSavepoint(ctx context.Context, name string) (*backup.Savepoint, error) {
	path, err := s.Node.Blobs.Path(ctx, name)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	saved, err := backup.DecodeSavepoint(f)
	if err != nil {
		return nil, err
	}
	s.pin(ctx, saved.Blobs()...)
	return saved, saved.CheckRecords(s.fetcher(ctx))
}

func (s *server) fetcher(ctx context.Context) manifest.Fetch {
	return func(name string) ([]byte, error) { return s.Node.Blobs.Read(ctx, name) }
}
