package snapshot

import (
	"maps"
	"slices"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
)

// inherit makes what the worker's tasks start with the base of its next checkpoint.
//
// A worker with the same tasks as one shard builds on its layers. Any other builds on its share of the layers of each
// shard that overlaps, and so rewrites nothing, unless mustRewrite says otherwise.
func (s *Snapshotter) inherit(shards []int) error {
	from := s.epoch.From
	sameTasks := func(a, b manifest.Cover) bool { return a.Tasks == b.Tasks && slices.Equal(a.Indexes, b.Indexes) }
	if len(shards) == 1 && maps.EqualFunc(s.covers, from.Shards[shards[0]].Covers, sameTasks) {
		s.layers = from.Shards[shards[0]].Layers
		return nil
	}
	here, rewrites := manifest.Shard{Covers: s.covers}.Share(), s.mustRewrite()
	var stacks [][]manifest.Layer
	for _, i := range shards {
		var stack []manifest.Layer
		var err error
		if rewrites {
			err = s.rewrite(from.Shards[i], s.shares[i].Within(here))
		} else {
			stack, err = s.share(from.Shards[i], s.shares[i], here)
		}
		if err != nil {
			return err
		}
		stacks = append(stacks, stack)
	}
	s.layers = checkpoint.Interleave(stacks)
	return nil
}

// mustRewrite is true if the state is small, if some of it has been dropped and would otherwise stay on disk, or if a
// worker that cannot read shares may come to have it.
func (s *Snapshotter) mustRewrite() bool {
	for component := range s.tables {
		if !slices.ContainsFunc(s.shares, func(share segment.Share) bool { return share[component] != nil }) {
			return true
		}
	}
	return s.epoch.From.Bytes() <= int64(memoryOf(s.epoch)/4) || s.epoch.FirstFormat.Load()
}

func (s *Snapshotter) rewrite(shard manifest.Shard, share segment.Share) error {
	run, err := s.spool.Write(shard.Open(0, s.restoring.open).Filter(share.Has))
	if err == nil {
		s.unstored = append(s.unstored, run)
	}
	return err
}

// share returns the layers of a shard, which has some key groups, cut down to those that are here too.
func (s *Snapshotter) share(shard manifest.Shard, there, here segment.Share) (layers []manifest.Layer, err error) {
	// Layers that had the same share, or none, have the same again.
	names := map[*segment.Index]string{}
	for _, layer := range shard.Layers {
		old, err := s.restoring.index(layer.Segments[0])
		if err != nil {
			return nil, err
		}
		had := there.Within(old.Share)
		has := had.Within(here)
		if old.Share == nil {
			old = nil
		} else {
			layer.Segments = layer.Segments[1:]
		}
		kept := s.groupsWithState(has)
		if kept == 0 {
			continue
		}
		if names[old] == "" {
			names[old], err = s.uncommitted.addShare(has.Segment(s.epoch.Label()), s.put)
			if err != nil {
				return nil, err
			}
		}
		layers = append(layers, manifest.Layer{
			Segments: slices.Concat([]string{names[old]}, layer.Segments),
			Bytes:    1 + layer.Bytes*kept/s.groupsWithState(had),
		})
	}
	return layers, nil
}

func (s *Snapshotter) groupsWithState(share segment.Share) (n int64) {
	for component := range s.tables {
		n += int64(share.Groups(component))
	}
	return n
}
