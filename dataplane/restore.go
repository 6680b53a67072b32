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
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/topology/keyed"
)

// restore reads the records of this worker's key groups, from whichever shards have any. A worker with the same tasks
// as one shard builds on its layers. Any other stores what it has read anew, so no layer is ever shared.
func (k *keeper) restore() error {
	mine := k.covers()
	var shards []control.Shard
	var sources []segment.Source
	for _, shard := range k.from.Shards {
		for bolt, cover := range shard.Covers {
			if here, ok := mine[bolt]; ok && len(shard.Layers) > 0 && here.Overlaps(cover) {
				shards, sources = append(shards, shard), append(sources, shard.Read(0, k.fetch))
				break
			}
		}
	}
	inherits := len(shards) == 1 && maps.EqualFunc(mine, shards[0].Covers, func(a, b control.Cover) bool {
		return a.Tasks == b.Tasks && slices.Equal(a.Indexes, b.Indexes)
	})
	if inherits {
		k.layers = shards[0].Layers
	}
	records, rewrite := map[int]*segment.Heap{}, k.keepUnstored()
	var bolt string
	var heaps []*segment.Heap
	err := segment.Merge(sources...).Each(func(r *segment.Record) error {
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
		if heap.Add(bolt, r.Table, r.Record); inherits {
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
		if err = fmt.Errorf("blob %.12s: %w", name, err); !errors.Is(err, control.ErrUnavailable) {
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

// marksOf returns how far a task's predecessors had come. Once time has passed for any of them, it has for all.
func (k *keeper) marksOf(t *task) (watermark int64, finished bool) {
	watermark = keyed.Never
	all, seen := true, false
	for _, shard := range k.from.Shards {
		if cover, ok := shard.Covers[t.Component()]; ok {
			watermark, all, seen = max(watermark, cover.Watermark), all && len(cover.Finished) == len(cover.Indexes), true
			finished = finished || cover.Tasks == t.Count() && slices.Contains(cover.Finished, t.Index())
		}
	}
	return watermark, finished || seen && all
}

// newStore returns a store for one attempt at opening the task.
func (t *task) newStore(records *segment.Heap) *keyed.Store {
	store := keyed.NewStore(t.executor.component.KeyStream(), t.Index(), t.Count(), func(table string) iter.Seq[keyed.Record] {
		return func(yield func(keyed.Record) bool) {
			for r := range records.Records(t.Component(), table) {
				// A task that is stopped half restored is never captured.
				if t.Context().Err() != nil || !yield(r) {
					return
				}
			}
		}
	})
	store.Now = time.Now().UnixMilli()
	return store
}
