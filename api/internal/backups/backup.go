// Package backups serves backups of the whole cluster and savepoints of one topology: taking them, and uploading
// them to restore or to start from.
package backups

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/api/internal/rest"
	"github.com/galestream/gale/api/internal/view"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
)

const (
	// maxRestoreBatch leaves room in a command for the fields around its topologies.
	maxRestoreBatch = consensus.MaxCommandSize - 64<<10
	// omittedHeader names each topology that a backup leaves out.
	omittedHeader = "Gale-Omitted"
	archiveType   = "application/x-tar"
)

// Backup sends an archive of every topology, except those that have a blob missing. It fetches all the blobs before
// it starts to answer, so that a failure can still be sent as an HTTP status.
func Backup(c *rest.Call) (any, error) {
	c.AllowTransfer()
	state, err := c.CurrentState("a backup from this node could be out of date")
	if err != nil {
		return nil, err
	}
	b, paths := &backup.Backup{Taken: time.Now().UTC()}, map[string]string{}
	for _, t := range state.Current() {
		pin(c, t.Blobs()...)
	}
	for _, t := range state.Current() {
		counted := *t
		if len(t.Workers) > 0 {
			counted.Totals = t.Totals.Plus(c.Node.Surveyor.Collect(c.Context(), t.ID).Totals(t, t.Workers)).Past()
		}
		detached := counted.Detached()
		err := fetchBlobs(c, t, detached.Blobs(), paths)
		switch {
		case errors.Is(err, blob.ErrMissing):
			b.Omitted = append(b.Omitted, backup.Omission{Name: t.Spec.Name, Reason: err.Error()})
			c.Writer.Header().Add(omittedHeader, t.Spec.Name)
		case err != nil:
			return nil, err
		default:
			b.Topologies = append(b.Topologies, detached)
		}
	}
	return rest.Download{ContentType: archiveType, Write: func(w io.Writer) error { return b.Write(w, paths) }}, nil
}

// pin keeps this node's copies of blobs until the call ends, even if a later checkpoint replaces them.
func pin(c *rest.Call, names ...string) {
	context.AfterFunc(c.Context(), c.Node.Blobs.Pin(names...))
}

// fetchBlobs brings some of a topology's blobs to this node, and adds their files to paths.
func fetchBlobs(c *rest.Call, t *fsm.Topology, names []string, paths map[string]string) (err error) {
	pin(c, names...)
	for _, name := range names {
		if paths[name] != "" {
			continue
		}
		paths[name], err = c.Node.Blobs.Path(c.Context(), name)
		if now := c.Node.Machine.State().Topologies[t.ID]; errors.Is(err, blob.ErrMissing) && (now == nil || !slices.Contains(now.Blobs(), name)) {
			return rest.Errorf(http.StatusServiceUnavailable, "%s committed a newer checkpoint while this node was fetching the last one; retry, or ask a node that is a voter", t.Spec.Name)
		} else if err != nil {
			return c.BlobError(err)
		}
	}
	return nil
}

// receive reads an archive from the call's body, and stores its blobs on this node. They are deleted after the call
// ends, unless the state has come to refer to them.
func receive[A any](c *rest.Call, read func(io.Reader, backup.Keep) (*A, error)) (*A, error) {
	c.AllowTransfer()
	defer c.DiscardBody()
	archive, err := read(c.Body, func(name string, content io.Reader) error {
		pin(c, name)
		_, err := c.Node.Blobs.Hold(content)
		return err
	})
	return archive, archiveError(c, err)
}

// archiveError gives an error from reading an archive its HTTP status. It returns nil for nil.
func archiveError(c *rest.Call, err error) error {
	if errors.Is(err, backup.ErrUnusable) {
		return rest.WithStatus(http.StatusBadRequest, err)
	}
	return c.BlobError(err)
}

// makeDurable puts blobs on a majority of the voters, which keep them for long enough that a command can refer to them.
func makeDurable(c *rest.Call, names []string) error {
	if err := c.Replicate(names); err != nil {
		return err
	}
	return c.Node.Blobs.Confirm(c.Context(), names)
}

// Restore brings back the topologies in an archive from Backup.
func Restore(c *rest.Call) (any, error) {
	b, err := receive(c, backup.Read)
	q := c.Query()
	fresh := q.Bool("fresh", false)
	if err := cmp.Or(err, q.Err); err != nil {
		return nil, err
	}
	whole := fsm.Restore{Origin: b.Hash, Suffix: fsm.NewSuffix(), Topologies: b.Topologies}
	batches, err := split(whole)
	if err != nil {
		return nil, err
	}
	restored, err := dryRun(c, whole, fresh)
	if err != nil {
		return nil, err
	}
	if err := makeDurable(c, b.Blobs()); err != nil {
		return nil, err
	}
	for _, batch := range batches {
		if _, err := c.Apply(fsm.Command{Key: rand.Text(), Restore: &batch, Fresh: fresh}); err != nil {
			return nil, err
		}
	}
	restored.Taken = b.Taken
	return restored, nil
}

// dryRun tries a restore on a copy of the state, so that it is refused as a whole even if it takes several commands.
func dryRun(c *rest.Call, r fsm.Restore, fresh bool) (types.Restored, error) {
	restored := types.Restored{Topologies: []types.Summary{}}
	before, err := c.CurrentState("nothing was restored")
	if err != nil {
		return restored, err
	}
	after, result := before.Apply(before.Index+1, fsm.Command{Restore: &r, Fresh: fresh})
	for _, stored := range r.Topologies {
		switch t := after.Named(stored.Spec.Name); {
		case t == nil: // The state keeps only a limited number of ended topologies.
		case before.Topologies[t.ID] == nil:
			restored.Topologies = append(restored.Topologies, view.Summary(t))
			if old := before.Named(t.Spec.Name); old != nil && old.StateDiffersFrom(t) {
				restored.Replaced = append(restored.Replaced, view.Summary(old))
			}
		default:
			restored.Present = append(restored.Present, view.Summary(t))
		}
	}
	return restored, rest.ResultError(result)
}

// split divides a restore into commands that are small enough for Raft. Most restores fit in one.
func split(whole fsm.Restore) (batches []fsm.Restore, err error) {
	room := 0
	for _, t := range whole.Topologies {
		data, err := json.Marshal(t)
		if err != nil {
			return nil, err
		}
		size := len(data) + len(",")
		if size > maxRestoreBatch {
			return nil, rest.Errorf(http.StatusRequestEntityTooLarge, "%s has %d bytes of stored state, and the limit for one topology in a restore is %d", t.Spec.Name, size, maxRestoreBatch)
		}
		if size > room {
			batches = append(batches, fsm.Restore{Origin: whole.Origin, Suffix: whole.Suffix})
			room = maxRestoreBatch
		}
		last := &batches[len(batches)-1]
		last.Topologies = append(last.Topologies, t)
		room -= size
	}
	return batches, nil
}
