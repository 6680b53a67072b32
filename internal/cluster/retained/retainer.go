package retained

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
)

const (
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
	k := &Retainer{folder: folderOf(dataDir), blobs: blobs, kept: map[string]kept{}}
	for _, v := range k.folder.read() {
		k.kept[v.Topology.ID] = kept{unpin: blobs.Pin(v.Topology.Blobs()...)}
	}
	return k
}

// Run keeps up with the state until ctx ends.
func (k *Retainer) Run(ctx context.Context, group *consensus.Group, machine *fsm.Machine, log *slog.Logger) {
	// A node that has just started has an older state than the one that it retained.
	for caughtUp := false; !caughtUp; {
		syncing, cancel := context.WithTimeout(ctx, refreshEvery)
		caughtUp = group.Sync(syncing) == nil
		cancel()
		if !caughtUp && !backoff.SleepToBeat(ctx, refreshEvery) {
			return
		}
	}
	for failing := false; ; {
		state := machine.State
		if !group.Self().Voter {
			state = fsm.NewState
		}
		err := k.refresh(ctx, state)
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
func (k *Retainer) refresh(ctx context.Context, latest func() *fsm.State) (failures error) {
	current := map[string]bool{}
	for _, listed := range latest().Current() {
		current[listed.ID] = true
		state := latest()
		if t := state.Topologies[listed.ID]; t != nil && t != k.kept[t.ID].from {
			if err := k.retain(ctx, state.Index, t); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", t.Spec.Name, err))
			}
		}
	}
	for id, old := range k.kept {
		if !current[id] {
			old.unpin()
			delete(k.kept, id)
		}
	}
	return errors.Join(failures, k.folder.removeOthers(current))
}

func (k *Retainer) retain(ctx context.Context, index uint64, t *fsm.Topology) error {
	ctx, cancel := context.WithTimeout(ctx, gatherLimit)
	defer cancel()
	v := fsm.Version{Index: index, Topology: t.Detached()}
	names := v.Topology.Blobs()
	unpin := k.blobs.Pin(names...)
	err := k.blobs.Gather(ctx, names)
	if err == nil {
		err = k.folder.write(v)
	}
	if err != nil {
		unpin()
		return err
	}
	if old, had := k.kept[t.ID]; had {
		old.unpin()
	}
	k.kept[t.ID] = kept{t, unpin}
	return nil
}
