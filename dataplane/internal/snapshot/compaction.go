package snapshot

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
	// finished is when it had all been stored, and proposed says that a checkpoint has had it.
	finished time.Time
	proposed bool
}

// compact starts merging layers if that is due, and collects the result.
func (s *Snapshotter) compact() {
	e := s.epoch
	switch done, ok := s.compactor.Result(); {
	case !ok || e.Ctx.Err() != nil:
	case errors.Is(done.err, control.ErrLost) || errors.Is(done.err, control.ErrUnavailable) || errors.Is(done.err, segment.ErrDamaged):
		e.Log.Warn("part of the last checkpoint cannot be read, so the next will have all of the state", "error", done.err)
		s.wantsFull.Store(true)
	case done.err == nil:
		s.compacted = &done
		if interval, _ := e.Spec.CheckpointEvery(); interval > time.Minute {
			s.checkpoints.Request() // The nodes keep a blob that nothing refers to only for so long.
		}
	}
	from, due := checkpoint.Compact(s.layers)
	// Only what is committed can be read, and a proposal may be about to replace it.
	if !due || s.compactor.Running() || s.compacted != nil || s.proposal != nil || s.wantsFull.Load() {
		return
	}
	shard := manifest.Shard{Covers: s.covers, Layers: s.layers}
	s.compactor.Start(e, s.checkpoints.bell, func() compaction {
		var layer manifest.Layer
		c := compaction{from: from, merged: shard.Layers[from:]}
		fetch := func(name string) ([]byte, error) { return e.Cluster.Fetch(e.Ctx, name) }
		c.err = shard.Read(from, fetch).Into(&segment.Writer{Label: e.Label(), Put: func(data []byte) error {
			name, err := s.put(data)
			layer.Segments = append(layer.Segments, name)
			layer.Bytes += int64(len(data))
			return err
		}})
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
	if c == nil || c.proposed && now.Sub(c.finished) > control.BlobGrace || c.from >= len(s.layers) || s.layers[c.from].Segments[0] != c.merged[0].Segments[0] {
		s.compacted = nil
		return slices.Clone(s.layers)
	}
	c.proposed = true
	return slices.Concat(s.layers[:c.from], c.into, s.layers[c.from+len(c.merged):])
}
