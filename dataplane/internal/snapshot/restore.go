package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

// restore reads the records of this worker's key groups, from whichever shards have any. A worker with the same tasks
// as one shard builds on its layers. Any other stores what it has read anew, so no layer is ever shared.
func (s *Snapshotter) restore() (err error) {
	s.letters, err = s.orphanedLetters()
	if err != nil {
		return err
	}
	var shards []manifest.Shard
	var sources []segment.Source
	for _, shard := range s.epoch.From.Shards {
		for bolt, cover := range shard.Covers {
			if here, ok := s.covers[bolt]; ok && len(shard.Layers) > 0 && here.Overlaps(cover) {
				shards = append(shards, shard)
				sources = append(sources, shard.Read(0, s.fetch))
				break
			}
		}
	}
	inherits := len(shards) == 1 && maps.EqualFunc(s.covers, shards[0].Covers, func(a, b manifest.Cover) bool {
		return a.Tasks == b.Tasks && slices.Equal(a.Indexes, b.Indexes)
	})
	if inherits {
		s.layers = shards[0].Layers
	}
	records, rewrite := map[int]*segment.Heap{}, s.unstoredWriter()
	var bolt string
	var heaps []*segment.Heap
	err = segment.Merge(sources...).Each(func(r *segment.Record) error {
		if r.Component != bolt {
			bolt, heaps = r.Component, make([]*segment.Heap, max(1, s.covers[r.Component].Tasks))
			ids := s.epoch.Spec.TaskIDs(bolt)
			for _, index := range s.covers[bolt].Indexes {
				heaps[index] = new(segment.Heap)
				records[ids[index]] = heaps[index]
			}
		}
		heap := heaps[r.Owner(len(heaps))]
		if heap == nil {
			return nil
		}
		heap.Add(bolt, r.Table, r.Record)
		if inherits {
			return nil
		}
		return rewrite.Add(r)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = records
	return errors.Join(err, rewrite.Flush())
}

// fetch waits for a node that may have the only good copy.
func (s *Snapshotter) fetch(name string) ([]byte, error) {
	e := s.epoch
	for failures := 0; ; failures++ {
		data, err := e.Cluster.Fetch(e.Ctx, name)
		if err == nil {
			return data, nil
		}
		err = fmt.Errorf("blob %.12s: %w", name, err)
		if !errors.Is(err, control.ErrUnavailable) {
			return nil, err
		}
		e.Report(fmt.Errorf("waiting for part of the last checkpoint, which a node that is down may have: %w", err))
		e.BackOff(e.Ctx, failures, 5*time.Second)
	}
}

// RecordsOf waits for the records that a task starts with, and hands them over. It returns nil if ctx ends first.
func (s *Snapshotter) RecordsOf(ctx context.Context, task int) *segment.Heap {
	if !system.Await(ctx, s.epoch.System, s.restored) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.records, task)
	return cmp.Or(s.records[task], new(segment.Heap))
}

// Past is how far a task had come at a checkpoint, as in manifest.Cover.
type Past struct {
	Watermark       int64
	Ended, Finished bool
}

// PastOf returns that of the task at an index among so many or, if their number has changed, that of all the old ones
// together. Time has then passed for all if it had for any, so that no window closes twice.
func PastOf(from *manifest.Checkpoint, component string, index, count int) Past {
	all, seen := Past{state.Never, true, true}, false
	for _, shard := range from.Shards {
		cover := shard.Covers[component]
		for place, old := range cover.Indexes {
			p := Past{state.Never, slices.Contains(cover.Ended, old), slices.Contains(cover.Finished, old)}
			if place < len(cover.Watermarks) {
				p.Watermark = cover.Watermarks[place]
			}
			if cover.Tasks == count && old == index {
				return p
			}
			all = Past{max(all.Watermark, p.Watermark), all.Ended && p.Ended, all.Finished && p.Finished}
			seen = true
		}
	}
	if !seen {
		return Past{Watermark: state.Never}
	}
	return all
}
