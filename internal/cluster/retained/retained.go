// Package retained keeps, on each voter, a recent version of every topology together with all its blobs.
//
// A checkpoint is committed once a majority has each blob, so any one voter may lack part of the last. If that voter
// is all that is left of a cluster, `gale recover` falls back on what it has retained.
package retained

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/wait"
	"github.com/galestream/gale/internal/durable"
)

// folder has a file for each topology, named by its id.
type folder string

func folderOf(dataDir string) folder { return folder(filepath.Join(dataDir, "retained")) }

const ext = ".json"

func (f folder) path(id string) string { return filepath.Join(string(f), id+ext) }

type file struct {
	// Format is that of the replicated state.
	Format int `json:"format"`
	fsm.Version
}

// Read returns the versions in a data directory. It skips a file that it cannot read.
func Read(dataDir string) (versions []fsm.Version) {
	f := folderOf(dataDir)
	entries, _ := os.ReadDir(string(f)) // it is made with the first file
	for _, entry := range entries {
		path := filepath.Join(string(f), entry.Name())
		var stored file
		data, err := os.ReadFile(path)
		if err != nil || json.Unmarshal(data, &stored) != nil || stored.Format < 1 || stored.Format > fsm.Format {
			continue
		}
		if t := stored.Topology; t != nil && t.Spec != nil && path == f.path(t.ID) {
			versions = append(versions, stored.Version)
		}
	}
	return versions
}

// write returns once the version is durable, so that the blobs of the last may go.
func (f folder) write(v fsm.Version) error {
	data, err := json.Marshal(file{fsm.Format, v})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return durable.WriteFile(f.path(v.Topology.ID), data)
}

// removeOthers removes every file that is not a wanted topology's, and so what a crash left half written.
func (f folder) removeOthers(wanted map[string]bool) (failure error) {
	entries, _ := os.ReadDir(string(f)) // as above
	for _, entry := range entries {
		if id, isVersion := strings.CutSuffix(entry.Name(), ext); isVersion && wanted[id] {
			continue
		}
		if err := os.Remove(filepath.Join(string(f), entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("remove an old file: %w", err)
		}
	}
	return failure
}

const (
	// refreshEvery is how often a voter looks for newer versions to retain. It is about how much further back `gale recover`
	// may have to go, and it bounds the writes that frequent checkpoints cause.
	refreshEvery = 2 * time.Second
	// gatherLimit keeps one topology from holding up the others. Its fetches go on meanwhile.
	gatherLimit = 5 * time.Second
)

// Blobs is what a Retainer needs of a blob.Service.
type Blobs interface {
	Pin(names ...string) (release func())
	Gather(ctx context.Context, names []string) error
}

// Retainer keeps the versions that one node retains up to date.
type Retainer struct {
	folder folder
	blobs  Blobs
	// kept is keyed by id.
	kept map[string]kept
}

type kept struct {
	// from is the topology in the state that the version was made from, or nil for one that was read from disk.
	from  *fsm.Topology
	unpin func()
}

// Open pins the blobs of what a node has retained, so it must come before any are collected.
func Open(dataDir string, blobs Blobs) *Retainer {
	r := &Retainer{folder: folderOf(dataDir), blobs: blobs, kept: map[string]kept{}}
	for _, v := range Read(dataDir) {
		r.kept[v.Topology.ID] = kept{unpin: blobs.Pin(v.Topology.Blobs()...)}
	}
	return r
}

// Run keeps up with the state until ctx ends.
func (r *Retainer) Run(ctx context.Context, group *consensus.Group, machine *fsm.Machine, log *slog.Logger) {
	// A node that has just started has an older state than the one that it retained.
	for wait.Within(ctx, refreshEvery, group.Sync) != nil {
		if !backoff.SleepToBeat(ctx, refreshEvery) {
			return
		}
	}
	for failing := false; ; {
		state := machine.State
		if !group.Self().Voter {
			state = fsm.NewState
		}
		err := r.refresh(ctx, state)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("this node has no whole copy of a topology's last checkpoint yet, and keeps any earlier one", "error", err)
		}
		failing = err != nil
		if !backoff.SleepToBeat(ctx, refreshEvery) {
			return
		}
	}
}

// refresh retains the latest version of each current topology whose blobs it can get, and drops the other topologies.
func (r *Retainer) refresh(ctx context.Context, latest func() *fsm.State) (failures error) {
	current := map[string]bool{}
	for _, listed := range latest().Current() {
		current[listed.ID] = true
		state := latest()
		if t := state.Topologies[listed.ID]; t != nil && t != r.kept[t.ID].from {
			if err := r.retain(ctx, state.Index, t); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", t.Spec.Name, err))
			}
		}
	}
	for id, old := range r.kept {
		if !current[id] {
			old.unpin()
			delete(r.kept, id)
		}
	}
	return errors.Join(failures, r.folder.removeOthers(current))
}

func (r *Retainer) retain(ctx context.Context, index uint64, t *fsm.Topology) error {
	ctx, cancel := context.WithTimeout(ctx, gatherLimit)
	defer cancel()
	v := fsm.Version{Index: index, Topology: t.Detached()}
	names := v.Topology.Blobs()
	unpin := r.blobs.Pin(names...)
	err := r.blobs.Gather(ctx, names)
	if err == nil {
		err = r.folder.write(v)
	}
	if err != nil {
		unpin()
		return err
	}
	if old, had := r.kept[t.ID]; had {
		old.unpin()
	}
	r.kept[t.ID] = kept{t, unpin}
	return nil
}
