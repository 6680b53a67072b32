package dataplane

import (
	"errors"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
)

// compaction is some layers merged into one, or into none if they cancel out.
type compaction struct {
	from   int
	merged []manifest.Layer
	into   []manifest.Layer
	err    error
	// finished is when it had all been stored, and offered says that a checkpoint has had it.
	finished time.Time
	offered  bool
}

// compact starts merging layers if that is due, and collects the result.
func (k *keeper) compact() {
	r := k.run
	switch done, ok := k.compactor.result(); {
	case !ok || r.ctx.Err() != nil:
	case errors.Is(done.err, control.ErrLost) || errors.Is(done.err, control.ErrUnavailable) || errors.Is(done.err, segment.ErrDamaged):
		r.log.Warn("part of the last checkpoint cannot be read, so the next will have all of the state", "error", done.err)
		k.wantsWhole.Store(true)
	case done.err == nil:
		k.compacted = &done
		if interval, _ := r.spec.CheckpointEvery(); interval > time.Minute {
			k.hurry() // The nodes keep a blob that nothing refers to only for so long.
		}
	}
	from, due := checkpoint.Compact(k.layers)
	// Only what is committed can be read, and an offer may be about to replace it.
	if !due || k.compactor.running() || k.compacted != nil || k.offer != nil || k.wantsWhole.Load() {
		return
	}
	shard := manifest.Shard{Covers: k.covers(), Layers: k.layers}
	k.compactor.start(r, k.bell, func() compaction {
		var layer manifest.Layer
		c := compaction{from: from, merged: shard.Layers[from:]}
		fetch := func(name string) ([]byte, error) { return r.worker.Cluster.Fetch(r.ctx, name) }
		c.err = shard.Read(from, fetch).Into(k.upload(&layer))
		if layer.Bytes > 0 {
			c.into = []manifest.Layer{layer}
		}
		c.finished = time.Now()
		return c
	})
}

// compactedLayers returns a copy of the layers, with the latest compaction in place of what it merged. After a
// checkpoint that was given up, that is offered again only for as long as the nodes are sure to have it.
func (k *keeper) compactedLayers(now time.Time) []manifest.Layer {
	c := k.compacted
	if c == nil || c.offered && now.Sub(c.finished) > control.BlobGrace || c.from >= len(k.layers) || k.layers[c.from].Segments[0] != c.merged[0].Segments[0] {
		k.compacted = nil
		return slices.Clone(k.layers)
	}
	c.offered = true
	return slices.Concat(k.layers[:c.from], c.into, k.layers[c.from+len(c.merged):])
}
