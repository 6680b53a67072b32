package api

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/cluster/blob"
	"github.com/galestream/gale/internal/cluster/consensus"
)

// maxRestoreBatch leaves room in a command for what surrounds its topologies.
const maxRestoreBatch = consensus.MaxCommandSize - 64<<10

// omittedHeader names each topology that a backup leaves out.
const omittedHeader = "Gale-Omitted"

// backup gathers every blob before it answers, so that a failure can still be a status. It leaves out a topology
// that has a blob missing.
func (s *server) backup(c call) (int, any, error) {
	c.allowTransfer()
	state, stale := s.read(c.Context())
	if stale {
		return 0, nil, s.noQuorum("a backup from this node could be out of date")
	}
	b, paths := &backup.Backup{Taken: time.Now().UTC()}, map[string]string{}
	for _, t := range state.Current() {
		s.pin(c.Context(), t.Blobs()...)
	}
	for _, t := range state.Current() {
		counted := *t
		if len(t.Workers) > 0 {
			counted.Totals = t.Totals.Plus(s.Node.Surveyor.Take(c.Context(), t.ID).Totals(t, t.Workers)).Past()
		}
		detached := counted.Detached()
		switch err := s.gather(c.Context(), t, detached.Blobs(), paths); {
		case errors.Is(err, blob.ErrMissing):
			b.Omitted = append(b.Omitted, backup.Omission{Name: t.Spec.Name, Reason: err.Error()})
			c.w.Header().Add(omittedHeader, t.Spec.Name)
		case err != nil:
			return 0, nil, err
		default:
			b.Topologies = append(b.Topologies, detached)
		}
	}
	return http.StatusOK, download{"application/x-tar", func(w io.Writer) error { return b.Write(w, paths) }}, nil
}

// pin keeps this node's copies of blobs until ctx ends, even if a later checkpoint supersedes them.
func (s *server) pin(ctx context.Context, names ...string) {
	context.AfterFunc(ctx, s.Node.Blobs.Pin(names...))
}

// gather brings some of a topology's blobs to this node, and adds their files to paths.
func (s *server) gather(ctx context.Context, t *fsm.Topology, names []string, paths map[string]string) (err error) {
	s.pin(ctx, names...)
	for _, name := range names {
		if paths[name] != "" {
			continue
		}
		paths[name], err = s.Node.Blobs.Path(ctx, name)
		if now := s.Node.Machine.State().Topologies[t.ID]; errors.Is(err, blob.ErrMissing) && (now == nil || !slices.Contains(now.Blobs(), name)) {
			return failf(http.StatusServiceUnavailable, "%s moved on to a later checkpoint while this node fetched the last; try again, or ask a voter", t.Spec.Name)
		} else if err != nil {
			return s.explainBlob(err)
		}
	}
	return nil
}

// hold stores the blobs of an archive on this node. Unless something comes to refer to them, they are collected after ctx ends.
func (s *server) hold(ctx context.Context) backup.Keep {
	return func(name string, content io.Reader) error {
		s.pin(ctx, name)
		_, err := s.Node.Blobs.Hold(content)
		return err
	}
}

// secure leaves stored state on a majority for long enough that a command can refer to it.
func (s *server) secure(ctx context.Context, names []string) error {
	if err := s.spread(ctx, names); err != nil {
		return err
	}
	return s.Node.Blobs.Confirm(ctx, names)
}

func (s *server) restore(c call) (int, any, error) {
	c.allowTransfer()
	b, err := backup.Read(c.Body, s.hold(c.Context()))
	c.discardBody()
	if errors.Is(err, backup.ErrUnusable) {
		return 0, nil, failure{http.StatusBadRequest, err}
	} else if err != nil {
		return 0, nil, s.explainBlob(err)
	}
	fresh, err := c.flag("fresh", false)
	if err != nil {
		return 0, nil, err
	}
	whole := fsm.Restore{Origin: b.Hash, Suffix: fsm.NewSuffix(), Topologies: b.Topologies}
	batches, err := split(whole)
	if err != nil {
		return 0, nil, err
	}
	view, err := s.rehearse(c.Context(), whole, fresh)
	if err != nil {
		return 0, nil, err
	}
	if err := s.secure(c.Context(), b.Blobs()); err != nil {
		return 0, nil, err
	}
	for _, batch := range batches {
		if _, err := s.apply(c.Context(), fsm.Command{Key: rand.Text(), Restore: &batch, Fresh: fresh}); err != nil {
			return 0, nil, err
		}
	}
	view.Taken = b.Taken
	return http.StatusOK, view, nil
}

// rehearse tries a restore on a copy of the state, so that it is refused as a whole even if it takes
// several commands.
func (s *server) rehearse(ctx context.Context, r fsm.Restore, fresh bool) (types.Restored, error) {
	view := types.Restored{Topologies: []types.Summary{}}
	before, stale := s.read(ctx)
	if stale {
		return view, s.noQuorum("nothing was restored")
	}
	after, result := before.Apply(before.Index+1, fsm.Command{Restore: &r, Fresh: fresh})
	for _, stored := range r.Topologies {
		switch t := after.Named(stored.Spec.Name); {
		case t == nil: // Only so many ended topologies are kept.
		case before.Topologies[t.ID] == nil:
			view.Topologies = append(view.Topologies, summaryOf(t, t.Status()))
			if old := before.Named(t.Spec.Name); old != nil && old.StateDiffersFrom(t) {
				view.Replaced = append(view.Replaced, summaryOf(old, old.Status()))
			}
		default:
			view.Present = append(view.Present, summaryOf(t, t.Status()))
		}
	}
	return view, refusalOf(result)
}

// split divides a restore into commands that Raft takes. All but the largest fit in one.
func split(whole fsm.Restore) (batches []fsm.Restore, err error) {
	room := 0
	for _, t := range whole.Topologies {
		data, err := json.Marshal(t)
		if err != nil {
			return nil, err
		}
		size := len(data) + len(",")
		if size > maxRestoreBatch {
			return nil, failf(http.StatusRequestEntityTooLarge, "%s has %d bytes of stored state, and a restore takes %d for one topology", t.Spec.Name, size, maxRestoreBatch)
		}
		if size > room {
			batches, room = append(batches, fsm.Restore{Origin: whole.Origin, Suffix: whole.Suffix}), maxRestoreBatch
		}
		last := &batches[len(batches)-1]
		last.Topologies, room = append(last.Topologies, t), room-size
	}
	return batches, nil
}
