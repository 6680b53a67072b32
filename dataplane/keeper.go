package dataplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/internal/watch"
)

// capture is one executor at a barrier. Its changes, positions, letters and replays are those since its last.
type capture struct {
	executor *executor
	id       uint64
	changes  segment.Heap
	// whole says that changes has all of the state.
	whole  bool
	counts metrics.Counts
	// cover has how far a bolt's tasks have come.
	cover     manifest.Cover
	positions map[string]string
	letters   []letter
	replayed  replayNews
	// times has how far event time has come, if the executor is a source of watermarks.
	times []manifest.SourceTimes
}

// letter is a dead letter, the component that emitted its tuple, and the round of the replay that it comes back from, if any.
type letter struct {
	control.Letter
	source string
	round  uint32
}

// compareBatches orders letters so that those which may share a batch are equal.
func compareBatches(a, b letter) int {
	switch {
	case a.source != b.source || a.Rejected == b.Rejected:
		return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.round, b.round))
	case a.Rejected:
		return 1
	}
	return -1
}

// keeper restores and stores a worker's shard of the state. It does the sorting, merging and copying, so
// that an executor only encodes what has changed.
type keeper struct {
	*checkpoints
	from *manifest.Checkpoint
	bell watch.Bell
	// restored is closed once records has what each task starts with.
	restored chan struct{}
	// wantsWhole asks the executors for all of their state, because some of what was stored is lost.
	wantsWhole atomic.Bool

	mu       sync.Mutex
	records  map[int]*segment.Heap
	captures []*capture

	// The rest belongs to the goroutine. latest is by executor.
	latest map[int]*capture
	// layers are committed. What follows them is not, and is kept until it is: a checkpoint may be given up.
	layers      []manifest.Layer
	uncommitted uncommitted
	unstored    [][]byte
	news        control.Commit
	letters     []letter
	// offer is what the coordinator has been told, and has not answered. closed is the last id that needs no more work.
	offer  *offer
	closed uint64

	compactor job[compaction]
	compacted *compaction
}

type offer struct {
	id     uint64
	layers []manifest.Layer
	whole  bool
	// compaction is the one that layers has, if any.
	compaction *compaction
}

func newKeeper(c *checkpoints, from *manifest.Checkpoint) *keeper {
	return &keeper{checkpoints: c, from: from, closed: from.ID, bell: watch.NewBell(), restored: make(chan struct{}), latest: map[int]*capture{}}
}

func (k *keeper) add(c *capture) {
	k.mu.Lock()
	k.captures = append(k.captures, c)
	k.latest[c.executor.ID] = c
	k.mu.Unlock()
	k.bell.Ring()
}

func (k *keeper) main() {
	r := k.run
	if err := k.restore(); err != nil {
		if r.ctx.Err() == nil {
			r.fail(fmt.Sprintf("its state cannot be restored from checkpoint %d: %v; it will not start without it", k.from.ID, err))
		}
		return
	}
	close(k.restored)
	_, timeout := r.spec.CheckpointEvery()
	var watched uint64
	var deadline time.Time
	for r.ctx.Err() == nil {
		// wanted is read first: by then every earlier checkpoint has been announced as committed or aborted.
		id := k.wanted.Load()
		k.settle()
		k.compact()
		if id != watched {
			watched, deadline = id, time.Now().Add(timeout)
		}
		switch {
		case id <= k.closed:
			deadline = time.Time{}
		case id <= k.aborted.Load():
			k.closed = id
			k.check(k.fold())
		case k.passed(id):
			k.closed = id
			k.check(k.store(id))
		case !deadline.IsZero() && !time.Now().Before(deadline):
			deadline = time.Time{}
			k.tell(checkpoint.Message{Kind: checkpoint.Overdue, ID: id})
		}
		await(r.ctx, k.bell, deadline)
	}
}

func (k *keeper) check(err error) {
	if err != nil && k.run.ctx.Err() == nil {
		k.run.fail("cannot store a checkpoint: " + err.Error())
	}
}

// passed reports whether the barrier has passed every executor here.
func (k *keeper) passed(id uint64) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for e := range k.run.each {
		if c := k.latest[e.ID]; c == nil || c.id != id {
			return false
		}
	}
	return true
}

// settle acts on the answer to the last offer.
func (k *keeper) settle() {
	switch o := k.offer; {
	case o == nil:
	case k.committed.Load() >= o.id:
		if o.whole {
			k.wantsWhole.Store(false)
		}
		if k.compacted == o.compaction {
			k.compacted = nil
		}
		k.layers, k.uncommitted, k.news, k.offer = o.layers, uncommitted{}, control.Commit{}, nil
	case k.aborted.Load() >= o.id:
		k.offer = nil
	}
}

// fold merges the captures so far into what is not yet committed.
func (k *keeper) fold() error {
	k.mu.Lock()
	captures := k.captures
	k.captures = nil
	k.mu.Unlock()
	slices.SortStableFunc(captures, func(a, b *capture) int { return cmp.Compare(a.id, b.id) })
	older := k.unstored
	layers := []segment.Source{segment.Read(len(older), func(i int) ([]byte, error) { return older[i], nil })}
	var heaps []*segment.Heap
	for i, c := range captures {
		k.news.AddPositions(c.executor.Component, c.positions)
		k.news.Replayed = append(k.news.Replayed, c.replayed.finished...)
		k.news.Replay.Batches = append(k.news.Replay.Batches, c.replayed.progress...)
		k.letters = append(append(k.letters, c.letters...), c.replayed.kept...)
		changes := c.changes
		c.changes, c.letters, c.replayed.kept = segment.Heap{}, nil, nil
		heaps = append(heaps, &changes)
		if i+1 == len(captures) || captures[i+1].id != c.id {
			layers, heaps = append(layers, segment.Sort(heaps...)), nil
		}
	}
	k.unstored = nil
	return segment.Merge(layers...).Into(k.keepUnstored())
}

func (k *keeper) keepUnstored() *segment.Writer {
	return &segment.Writer{Label: rand.Text(), Put: func(data []byte) error {
		k.unstored = append(k.unstored, data)
		return nil
	}}
}

// upload returns a writer that stores its segments as a layer.
func (k *keeper) upload(layer *manifest.Layer) *segment.Writer {
	return &segment.Writer{Label: rand.Text(), Put: func(data []byte) error {
		name, err := k.run.worker.Cluster.Store(k.run.ctx, data)
		layer.Segments, layer.Bytes = append(layer.Segments, name), layer.Bytes+int64(len(data))
		return err
	}}
}

// store puts the worker's part of a checkpoint on the nodes, and offers it to the coordinator.
func (k *keeper) store(id uint64) error {
	shard, counts, whole := k.describe()
	if err := k.fold(); err != nil {
		return err
	}
	u, now := &k.uncommitted, time.Now()
	if err := errors.Join(u.addLayer(k.unstored, rand.Text()), u.addLetters(k.letters, rand.Text())); err != nil {
		return err
	}
	k.unstored, k.letters = nil, nil
	written, err := u.store(now, func(data []byte) (string, error) { return k.run.worker.Cluster.Store(k.run.ctx, data) })
	if err != nil {
		return err
	}
	if whole {
		k.compacted = nil
	} else {
		shard.Layers = k.compactedLayers(now)
	}
	shard.Layers = append(shard.Layers, u.describeLayers()...)
	part := k.news
	part.Letters, part.Replay.Unsettled = u.describeLetters(), k.unsettledReplays()
	part.Checkpoint = manifest.Checkpoint{Shards: []manifest.Shard{shard}, Counts: counts}
	// A wish to roll back that was made before a barrier passed may mean that something was lost.
	if k.run.wish.Load() == nil {
		k.offer = &offer{id, shard.Layers, whole, k.compacted}
		k.tell(checkpoint.Message{Kind: checkpoint.Stored, ID: id, Worker: k.run.worker.Identity.Worker, Part: &part, Written: written})
	}
	return nil
}

// describe sums up the latest captures.
func (k *keeper) describe() (shard manifest.Shard, counts metrics.Totals, whole bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	shard.Covers, counts, whole = k.covers(), metrics.Totals{}, k.wantsWhole.Load()
	for _, id := range slices.Sorted(maps.Keys(k.latest)) {
		c := k.latest[id]
		component := c.executor.Component
		counts[component] = counts[component].Plus(c.counts)
		shard.Times = append(shard.Times, c.times...)
		if cover, ok := shard.Covers[component]; ok {
			cover.Ended, cover.Finished = append(cover.Ended, c.cover.Ended...), append(cover.Finished, c.cover.Finished...)
			cover.Watermarks = append(cover.Watermarks, c.cover.Watermarks...)
			cover.Undelivered = cover.Undelivered.Plus(c.cover.Undelivered)
			cover.SpoutState = cover.SpoutState || c.cover.SpoutState
			shard.Covers[component], whole = cover, whole && c.whole
		}
	}
	return shard, counts.Past(), whole
}

// covers returns which tasks of each component are here.
func (k *keeper) covers() map[string]manifest.Cover {
	covers := map[string]manifest.Cover{}
	for e := range k.run.each {
		cover := covers[e.Component]
		for _, t := range e.tasks {
			cover.Tasks, cover.Indexes = t.Count(), append(cover.Indexes, t.Index())
		}
		covers[e.Component] = cover
	}
	return covers
}

func (k *keeper) unsettledReplays() (n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range k.latest {
		n += c.replayed.unsettled
	}
	return n
}

// await waits for a bell or, unless it is zero, for a time.
func await(ctx context.Context, bell watch.Bell, until time.Time) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case <-bell:
	case <-alarm:
	case <-ctx.Done():
	}
}
