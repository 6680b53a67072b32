package snapshot

import (
	"slices"
	"time"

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
	// finished is when it had all been stored, and proposed says that a checkpoint has had it.
	finished time.Time
	proposed bool
}

// compact starts merging layers if that is due, and collects the result.
func (s *Snapshotter) compact() {
	e := s.epoch
	switch done, ok := s.compactor.Result(); {
	case !ok || e.Ctx.Err() != nil:
	case done.err != nil:
		e.Log.Warn("part of the last checkpoint cannot be read or merged, so the next will have all of the state", "error", done.err)
		s.wantsFull.Store(true)
	default:
		s.compacted = &done
		if interval, _ := e.Spec.CheckpointEvery(); interval > time.Minute {
			s.checkpoints.Request() // The nodes keep a blob that nothing refers to only for so long.
		}
	}
	// Only what is committed can be read, and a proposal may be about to replace it.
	if !s.committed || s.compactor.Running() || s.compacted != nil || s.proposal != nil || s.wantsFull.Load() {
		return
	}
	from, due := s.shrinkage.Compact(s.layers)
	if !due {
		return
	}
	shard := manifest.Shard{Covers: s.covers, Layers: s.layers}
	s.compactor.Start(e, s.checkpoints.bell, func() compaction {
		c := compaction{from: from, merged: shard.Layers[from:]}
		inputs := s.newSegments(func(name string) ([]byte, error) { return e.Cluster.Fetch(e.Ctx, name) })
		defer inputs.close()
		var layer manifest.Layer
		w := segment.Writer{Label: e.Label(), Size: manifest.SizeOf(c.merged), Latest: &s.latestFormat}
		layer, c.err = storeLayer(shard.Open(from, inputs.open), w, s.put)
		if layer.Bytes > 0 {
			c.into = []manifest.Layer{layer}
		}
		c.finished = time.Now()
		return c
	})
}

// compactedLayers returns a copy of the layers, with the latest compaction in place of what it merged. After a
// checkpoint that was given up, that is proposed again only for as long as the nodes are sure to have it.
func (s *Snapshotter) compactedLayers(now time.Time) []manifest.Layer {
	c := s.compacted
	if c == nil || c.proposed && now.Sub(c.finished) > control.BlobGrace || c.from >= len(s.layers) || !slices.Equal(s.layers[c.from].Segments, c.merged[0].Segments) {
		s.compacted = nil
		return slices.Clone(s.layers)
	}
	c.proposed = true
	return slices.Concat(s.layers[:c.from], c.into, s.layers[c.from+len(c.merged):])
}
