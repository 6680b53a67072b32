package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
)

// fetchers is how many segments a restore opens at once.
const fetchers = 3

// restore opens the layers of the shards that have any of this worker's key groups, for its tasks to read.
func (s *Snapshotter) restore() (err error) {
	s.letters, err = s.orphanedLetters()
	if err != nil {
		return err
	}
	here := manifest.Shard{Covers: s.covers}.Share()
	var shards []int
	var needed manifest.Checkpoint
	for i, shard := range s.epoch.From.Shards {
		s.shares = append(s.shares, shard.Share())
		if len(shard.Layers) > 0 && len(here.Within(s.shares[i])) > 0 {
			shards = append(shards, i)
			needed.Shards = append(needed.Shards, shard)
		}
	}
	indexes, err := s.indexAll(needed.Blobs())
	if err != nil {
		return err
	}
	for _, index := range indexes {
		for component, table := range index.Tables() {
			if at, found := slices.BinarySearch(s.tables[component], table); !found {
				s.tables[component] = slices.Insert(s.tables[component], at, table)
			}
		}
	}
	close(s.restored)
	return s.inherit(shards)
}

func (s *Snapshotter) indexAll(names []string) ([]*segment.Index, error) {
	e := s.epoch
	indexes := make([]*segment.Index, len(names))
	var taken atomic.Int64
	var failure atomic.Pointer[error]
	var helpers []<-chan struct{}
	for range min(fetchers, len(names)) {
		done := make(chan struct{})
		helpers = append(helpers, done)
		e.Go(func() {
			defer close(done)
			for i := taken.Add(1) - 1; i < int64(len(names)) && failure.Load() == nil; i = taken.Add(1) - 1 {
				var err error
				indexes[i], err = s.restoring.index(names[i])
				if err != nil {
					failure.CompareAndSwap(nil, &err)
					// Another may be waiting for a node, and need not be waited for.
					s.failRestore(err)
				}
			}
		})
	}
	for _, done := range helpers {
		if !system.Await(e.Ctx, e.System, done) {
			return nil, e.Ctx.Err()
		}
	}
	if err := failure.Load(); err != nil {
		return nil, *err
	}
	return indexes, nil
}

func (s *Snapshotter) failRestore(err error) {
	if e := s.epoch; e.Ctx.Err() == nil {
		e.Fail(fmt.Sprintf("its state cannot be restored from checkpoint %d: %v; it will not start without it", e.From.ID, err))
	}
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
		err := shard.Open(0, s.restoring.open).Each(func(r *segment.Record) error {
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
