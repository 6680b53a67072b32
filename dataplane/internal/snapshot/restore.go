package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// restore reads the records of this worker's key groups, from whichever shards have any. A worker with the same tasks
// as one shard builds on its layers. Any other stores what it has read again, so no layer is ever shared.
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
	records := map[int]*segment.Heap{}
	var bolt string
	var heaps []*segment.Heap
	// keep gives a record to its task if that is here, and reports whether it is to be stored again.
	keep := func(r *segment.Record) bool {
		if r.Component != bolt {
			bolt, heaps = r.Component, make([]*segment.Heap, max(1, s.covers[r.Component].Tasks))
			ids := s.epoch.Spec.TaskIDs(bolt)
			for _, index := range s.covers[bolt].Indexes {
				heaps[index] = new(segment.Heap)
				records[ids[index]] = heaps[index]
			}
		}
		heap := heaps[r.Owner(len(heaps))]
		if heap != nil {
			heap.Add(bolt, r.Table, r.Record)
		}
		return heap != nil && !inherits
	}
	s.unstored, err = segment.Merge(sources...).Filter(keep).Segments(s.epoch.Label())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = records
	return err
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

// UnsettledTable has the tuples that were held, waited for a retry or were overtaken by the last barrier.
const UnsettledTable = "__unsettled"

// Unsettled is a value in UnsettledTable, and part of a stored format.
type Unsettled struct {
	Source   string   `json:"source"`
	Stream   string   `json:"stream"`
	Fields   []string `json:"fields"`
	Values   []byte   `json:"values"`
	Attempts int      `json:"attempts"`
	Round    uint32   `json:"round,omitempty"`
	// Watermark is the one that the tuple is to meet. If it is nil, that is its task's.
	Watermark *int64 `json:"watermark,omitempty"`
	// Split tells the splits of the tuples' origins apart. It is 0 for a tuple that had none.
	Split uint64 `json:"split,omitempty"`
}

// orphanedLetters makes dead letters of the tuples that the checkpoint has for bolts whose state was dropped.
// One worker does it for all, and the next commit both stores the letters and forgets the tuples.
func (s *Snapshotter) orphanedLetters() (letters []deadletter.Letter, err error) {
	if s.checkpoints.coordinator == nil {
		return nil, nil
	}
	for _, shard := range s.epoch.From.Shards {
		if len(shard.Orphans) == 0 {
			continue
		}
		shard.Covers = map[string]manifest.Cover{}
		for _, bolt := range shard.Orphans {
			shard.Covers[bolt] = manifest.Cover{}
		}
		err := shard.Read(0, s.fetch).Each(func(r *segment.Record) error {
			if r.Table != UnsettledTable {
				return nil
			}
			var in Unsettled
			if err := wire.Decode(r.Value, &in); err != nil {
				return errors.Join(segment.ErrDamaged, err)
			}
			letters = append(letters, deadletter.Letter{Source: in.Source, Round: in.Round, Letter: control.Letter{
				Time: time.Now().UTC(), Stream: in.Stream, Fields: in.Fields, Values: in.Values, To: r.Component, Bolt: r.Component,
				Error: "it had not been delivered when the bolt was removed, or its state dropped", Attempts: in.Attempts,
			}})
			return nil
		})
		// Dropping state is also the way to go on without a part that is lost.
		if errors.Is(err, control.ErrLost) || errors.Is(err, segment.ErrDamaged) {
			s.epoch.Report(fmt.Errorf("any tuples that were held by %q are lost: %w", shard.Orphans, err))
		} else if err != nil {
			return nil, err
		}
	}
	return letters, nil
}
