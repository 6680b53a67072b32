package backups

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/topology"
)

const (
	// checkpointWait is how long a savepoint waits for a new checkpoint, before it uses the last one.
	checkpointWait = 15 * time.Second
	// uploadKept is how long an uploaded savepoint is sure to be kept for the submit that uses it.
	uploadKept = 10 * time.Minute
)

// Savepoint sends an archive of one topology's state and positions.
func Savepoint(c *rest.Call) (any, error) {
	asked := time.Now()
	c.AllowTransfer()
	t, err := c.Topology()
	if err != nil {
		return nil, err
	}
	if !t.Spec.Checkpoints() {
		return nil, rest.Errorf(http.StatusConflict, "%s is %s, so it has no checkpoints to save; update it with config.guarantee: %s", t.Spec.Name, t.Guarantee(), topology.ExactlyOnce)
	}
	_, stale := c.State()
	fresh := !stale && awaitCheckpoint(c, t.ID, asked)
	c.Sync(rest.SyncTimeout)
	state, err := c.CurrentState("a savepoint from this node could be out of date")
	if err != nil {
		return nil, err
	}
	t = state.Topologies[t.ID]
	switch {
	case t == nil:
		return nil, rest.Errorf(http.StatusConflict, "the topology has ended, and another has taken its name")
	case t.Checkpoint == nil:
		return nil, rest.Errorf(http.StatusConflict, "%s has not committed a checkpoint; `gale status` may say why", t.Spec.Name)
	}
	saved, paths := &backup.Savepoint{Taken: time.Now().UTC(), Behind: !fresh, Saved: t.Saved()}, map[string]string{}
	if t.Outcome == "" {
		saved.Checkpoint = saved.Checkpoint.Uncounted()
	}
	err = fetchBlobs(c, t, saved.Blobs(), paths)
	if errors.Is(err, blob.ErrMissing) {
		return nil, rest.Errorf(http.StatusConflict, "cannot save %s: %w; start the nodes that are down", t.Spec.Name, err)
	}
	return rest.Download{ContentType: archiveType, Write: func(w io.Writer) error { return saved.Write(w, paths) }}, err
}

// awaitCheckpoint waits until a topology ends, or commits a checkpoint that began after a time. It returns false if
// neither happens within checkpointWait.
func awaitCheckpoint(c *rest.Call, id string, after time.Time) bool {
	ctx, cancel := context.WithTimeout(c.Context(), checkpointWait)
	defer cancel()
	for {
		t := c.Node.Machine.State().Topologies[id]
		if t == nil || t.Terminated() {
			return true
		}
		reports := c.Node.Surveyor.Collect(ctx, id)
		for _, w := range t.Workers {
			if latest := reports.Report(t, w).Checkpoints; latest.Last.Add(-latest.Took).After(after) {
				return true
			}
		}
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return false
		}
	}
}

// UploadSavepoint stores the blobs of a savepoint, and one more blob that describes it. A submit names that one.
func UploadSavepoint(c *rest.Call) (any, error) {
	saved, err := receive(c, backup.ReadSavepoint)
	if err != nil {
		return nil, err
	}
	description, err := json.Marshal(saved)
	if err != nil {
		return nil, err
	}
	time.AfterFunc(uploadKept, c.Node.Blobs.Pin(saved.Blobs()...))
	if err := c.Replicate(saved.Blobs()); err != nil {
		return nil, err
	}
	name, err := c.Node.Blobs.Put(c.Context(), bytes.NewReader(description))
	return rest.Created{Body: types.Blob{SHA256: name}}, c.BlobError(err)
}

// StartingPoint returns the uploaded savepoint that a submit asks to start from, or nil if it asks for none. The
// savepoint is checked, fitted to the spec, and stored on a majority of the voters.
func StartingPoint(c *rest.Call, spec *topology.Spec) (*manifest.Saved, error) {
	q := c.Query()
	if !q.Has("from") && q.Has("drop_state") {
		return nil, rest.BadRequestf("drop_state can only be used with from")
	} else if !q.Has("from") {
		return nil, nil
	}
	c.AllowTransfer()
	saved, err := loadSavepoint(c, q.Get("from"))
	if errors.Is(err, blob.ErrMissing) {
		return nil, rest.BadRequestf("from: %w; upload the savepoint first, with PUT /api/v1/savepoints", err)
	} else if err != nil {
		return nil, archiveError(c, err)
	}
	from, err := saved.For(spec, q.Values["drop_state"])
	if err != nil {
		return nil, rest.WithStatus(http.StatusConflict, err)
	}
	return &from, makeDurable(c, saved.Blobs())
}

// loadSavepoint checks all that it reads, since the caller may have named any blob.
func loadSavepoint(c *rest.Call, name string) (*backup.Savepoint, error) {
	path, err := c.Node.Blobs.Path(c.Context(), name)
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
	pin(c, saved.Blobs()...)
	return saved, saved.CheckRecords(func(name string) ([]byte, error) { return c.Node.Blobs.Read(c.Context(), name) })
}
