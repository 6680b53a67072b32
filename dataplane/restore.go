package dataplane

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
)

// restore reads the records of this worker's key groups, from whichever shards have any. A worker with the same tasks
// as one shard builds on its layers. Any other stores what it has read anew, so no layer is ever shared.
func (k *keeper) restore() (err error) {
	k.letters, err = k.orphanedLetters()
	if err != nil {
		return err
	}
	mine := k.covers()
	var shards []manifest.Shard
	var sources []segment.Source
	for _, shard := range k.from.Shards {
		for bolt, cover := range shard.Covers {
			if here, ok := mine[bolt]; ok && len(shard.Layers) > 0 && here.Overlaps(cover) {
				shards, sources = append(shards, shard), append(sources, shard.Read(0, k.fetch))
				break
			}
		}
	}
	inherits := len(shards) == 1 && maps.EqualFunc(mine, shards[0].Covers, func(a, b manifest.Cover) bool {
		return a.Tasks == b.Tasks && slices.Equal(a.Indexes, b.Indexes)
	})
	if inherits {
		k.layers = shards[0].Layers
	}
	records, rewrite := map[int]*segment.Heap{}, k.keepUnstored()
	var bolt string
	var heaps []*segment.Heap
	err = segment.Merge(sources...).Each(func(r *segment.Record) error {
		if r.Component != bolt {
			bolt, heaps = r.Component, make([]*segment.Heap, max(1, mine[r.Component].Tasks))
			ids := k.run.spec.TaskIDs(bolt)
			for _, index := range mine[bolt].Indexes {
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
	k.mu.Lock()
	defer k.mu.Unlock()
	k.records = records
	return errors.Join(err, rewrite.Flush())
}

// fetch waits for a node that may have the only good copy.
func (k *keeper) fetch(name string) ([]byte, error) {
	r := k.run
	for failures := 0; ; failures++ {
		data, err := r.worker.Cluster.Fetch(r.ctx, name)
		if err == nil {
			return data, nil
		}
		err = fmt.Errorf("blob %.12s: %w", name, err)
		if !errors.Is(err, control.ErrUnavailable) {
			return nil, err
		}
		r.report(fmt.Errorf("waiting for part of the last checkpoint, which a node that is down may have: %w", err))
		backoff.Sleep(r.ctx, backoff.Delay(failures, 100*time.Millisecond, 5*time.Second))
	}
}

// recordsOf waits for what a task starts with, and hands it over. It returns nil if the executor is stopped first.
func (k *keeper) recordsOf(t *task) *segment.Heap {
	select {
	case <-k.restored:
	case <-t.Context().Done():
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	defer delete(k.records, t.id)
	if heap := k.records[t.id]; heap != nil {
		return heap
	}
	return new(segment.Heap)
}

// past is how far a task had come at the last checkpoint, as in manifest.Cover.
type past struct {
	watermark       int64
	ended, finished bool
}

// pastOf returns a task's own past or, if the number of tasks has changed, that of all the old ones together.
// Time has then passed for all if it had for any, so that no window closes twice.
func (k *keeper) pastOf(t *task) past {
	all, seen := past{state.Never, true, true}, false
	for _, shard := range k.from.Shards {
		cover := shard.Covers[t.Component()]
		for place, index := range cover.Indexes {
			p := past{state.Never, slices.Contains(cover.Ended, index), slices.Contains(cover.Finished, index)}
			if place < len(cover.Watermarks) {
				p.watermark = cover.Watermarks[place]
			}
			if cover.Tasks == t.Count() && index == t.Index() {
				return p
			}
			all, seen = past{max(all.watermark, p.watermark), all.ended && p.ended, all.finished && p.finished}, true
		}
	}
	if !seen {
		return past{watermark: state.Never}
	}
	return all
}

// timeAfter returns the watermark that all the readers of a component had at the checkpoint that the run began with.
func (r *run) timeAfter(source *component) int64 {
	var marks []int64
	for _, reader := range r.components {
		if r.checkpoints != nil && reader.inputs[source.ID] != nil {
			for _, shard := range r.checkpoints.keeper.from.Shards {
				marks = append(marks, shard.Covers[reader.ID].Watermarks...)
			}
		}
	}
	if len(marks) == 0 {
		return state.Never
	}
	return slices.Min(marks)
}

// newStore returns a store for one attempt at opening the task.
func (t *task) newStore(records *segment.Heap) *state.Store {
	store := state.NewStore(t.executor.component.KeyStream(), t.Index(), t.Count(), func(table string) iter.Seq[state.Record] {
		return func(yield func(state.Record) bool) {
			for r := range records.Records(t.Component(), table) {
				// A task that is stopped half restored is never captured.
				if t.Context().Err() != nil || !yield(r) {
					return
				}
			}
		}
	})
	store.Now, store.Restored = time.Now().UnixMilli(), records.Tables()
	return store
}
