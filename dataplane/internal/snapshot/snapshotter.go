package snapshot

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/segment"
	"github.com/galestream/gale/topology"
)

// Capture is one executor at a barrier. Its changes, positions, letters and replays are those since its last.
type Capture struct {
	Executor topology.Executor
	ID       uint64
	// changes is incomplete if there is an err.
	changes segment.Runs
	err     error
	// Full says that the changes are all of the state.
	Full bool
	// StateBytes is the size of all of it.
	StateBytes int64
	Counts     metrics.Counts
	// Cover has how far a bolt's tasks have come.
	Cover     manifest.Cover
	Positions map[string]string
	Letters   []deadletter.Letter
	Replayed  []deadletter.Progress
	// UnsettledReplays counts the replayed tuples that a bolt holds or retries.
	UnsettledReplays int
	// Times has how far event time has come, if the executor is a source of watermarks.
	Times []manifest.SourceTimes
}

// Snapshotter restores and stores a worker's shard of the state. It does the sorting, merging and copying, so
// that an executor only encodes what has changed.
type Snapshotter struct {
	checkpoints *Checkpoints
	epoch       *epoch.Epoch
	// executors are those of this worker, and covers says which tasks of each component they have.
	executors     []int
	covers        map[string]manifest.Cover
	statefulTasks int
	spool         *segment.Spool

	// restored is closed once the tasks can read what they start with. Then shares has that of each shard of the
	// checkpoint, and tables the names that its layers have for each component. restoring is open until the first commit.
	restored  chan struct{}
	shares    []segment.Share
	tables    map[string][]string
	restoring *segments
	// wantsFull asks the executors for all of their state, because some of what was stored is lost.
	wantsFull atomic.Bool
	// latestFormat is as in segment.Writer.
	latestFormat atomic.Bool

	mu sync.Mutex
	// latest is by executor.
	latest   map[int]*Capture
	captures []*Capture

	// The rest belongs to the goroutine. layers are those of the last committed checkpoint.
	layers []manifest.Layer
	// committed says that the epoch has had a commit.
	committed bool
	// These are kept until a commit has them, since a checkpoint may be given up. delta has the positions and the
	// progress of replays. shelved, unstored and letters have yet to go into uncommitted. shelved is from checkpoints that were
	// given up before they were stored.
	uncommitted       uncommitted
	delta             control.Commit
	shelved, unstored segment.Runs
	letters           []deadletter.Letter
	// proposal is what the coordinator has been told, and has not answered.
	proposal *proposal

	compactor epoch.Job[compaction]
	compacted *compaction
	shrinkage checkpoint.Shrinkage
}

type proposal struct {
	id         uint64
	layers     []manifest.Layer
	full       bool
	stateBytes int64
	// compaction is the one that layers has, if any.
	compaction *compaction
}

// NewSnapshotter returns that of an epoch.
func NewSnapshotter(c *Checkpoints) *Snapshotter {
	e := c.epoch
	s := &Snapshotter{
		checkpoints: c, epoch: e, executors: e.Placement().In(e.Identity.Worker), covers: map[string]manifest.Cover{},
		restored: make(chan struct{}), latest: map[int]*Capture{}, tables: map[string][]string{},
		spool: segment.NewSpool(e.Scratch, memoryOf(e)/2, e.DiskFailed),
	}
	s.restoring = s.newSegments(s.fetch)
	s.uncommitted = uncommitted{spool: s.spool, latestFormat: &s.latestFormat}
	for _, id := range s.executors {
		component, executor := e.ComponentOf[id], e.Executors[id]
		cover := s.covers[component.ID]
		cover.Tasks = component.TaskCount()
		for place := range executor.Tasks {
			cover.Indexes = append(cover.Indexes, component.Index(executor.FirstTask+place))
		}
		s.covers[component.ID] = cover
		if component.Declared.Stateful {
			s.statefulTasks += executor.Tasks
		}
		// Windows and joins have tables that a worker of the first release would pass over, and so give wrong results.
		if component.Declared.StateShape != "" {
			s.latestFormat.Store(true)
		}
	}
	return s
}

// NewCapture starts an executor's part of a checkpoint.
func (s *Snapshotter) NewCapture(executor topology.Executor, id uint64) *Capture {
	return &Capture{Executor: executor, ID: id, Full: s.wantsFull.Load()}
}

// Add takes over a capture, once its executor has sent the barrier on.
func (s *Snapshotter) Add(c *Capture) {
	s.mu.Lock()
	s.captures = append(s.captures, c)
	s.latest[c.Executor.ID] = c
	s.mu.Unlock()
	s.checkpoints.bell.Ring()
}

// Run restores the state, and then stores the worker's part of each checkpoint until the epoch ends.
func (s *Snapshotter) Run() {
	e, c := s.epoch, s.checkpoints
	// Closing the files also ends any long merge, here or in an executor.
	e.Go(func() {
		system.Await(e.Ctx, e.System, nil)
		s.spool.Close()
		s.restoring.close()
	})
	if err := s.restore(); err != nil {
		s.failRestore(err)
		return
	}
	s.shrinkage = checkpoint.NewShrinkage(s.layers)
	_, timeout := e.Spec.CheckpointEvery()
	wait := e.System.NewWaiter()
	// watched is the checkpoint that deadline is for, and closed the last that needs no more work.
	watched, closed, deadline := e.From.ID, e.From.ID, system.Never
	for e.Ctx.Err() == nil {
		// This is read first: by then every earlier checkpoint has been announced as committed or aborted.
		id := c.Triggered()
		err := s.settleProposal()
		s.compact()
		if id != watched {
			watched, deadline = id, time.Now().Add(timeout)
		}
		switch {
		case err != nil:
		case id <= closed:
			deadline = system.Never
		case id <= c.Aborted():
			closed = id
			err = s.shelve()
		case s.allPassed(id):
			closed = id
			err = s.propose(id, time.Now())
		case !deadline.IsZero() && !time.Now().Before(deadline):
			deadline = system.Never
			c.tell(checkpoint.Message{Kind: checkpoint.Overdue, ID: id})
		}
		if err != nil && e.Ctx.Err() == nil {
			e.Fail("cannot store a checkpoint: " + err.Error())
			return
		}
		wait(e.Ctx, c.bell, deadline)
	}
}

// allPassed reports whether a barrier has passed every executor here.
func (s *Snapshotter) allPassed(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(s.executors, func(e int) bool { return s.latest[e] == nil || s.latest[e].ID != id })
}

// settleProposal acts on the coordinator's answer.
func (s *Snapshotter) settleProposal() error {
	switch p := s.proposal; {
	case p == nil:
	case s.checkpoints.Committed() >= p.id:
		if p.full {
			s.wantsFull.Store(false)
		}
		if s.compacted == p.compaction {
			s.compacted = nil
		}
		s.layers, s.committed = p.layers, true
		s.delta, s.proposal = control.Commit{}, nil
		s.shrinkage.Note(p.stateBytes)
		s.uncommitted.clear()
		s.restoring.close()
	case s.checkpoints.Aborted() >= p.id:
		s.proposal = nil
		return s.uncommitted.shelve()
	}
	return nil
}

// shelve keeps what was captured for a checkpoint that has been given up, in little memory.
func (s *Snapshotter) shelve() error {
	if err := s.fold(); err != nil || len(s.unstored) == 0 {
		return err
	}
	run, err := s.spool.Combine(s.unstored)
	s.unstored = nil
	if err == nil {
		s.shelved, err = s.spool.Push(s.shelved, run)
	}
	return err
}

// fold adds the captures so far to what is not yet committed.
func (s *Snapshotter) fold() (err error) {
	s.mu.Lock()
	captures := s.captures
	s.captures = nil
	s.mu.Unlock()
	slices.SortStableFunc(captures, func(a, b *Capture) int { return cmp.Compare(a.ID, b.ID) })
	for _, c := range captures {
		s.delta.AddPositions(c.Executor.Component, c.Positions)
		s.letters = append(s.letters, c.Letters...)
		for _, progress := range c.Replayed {
			s.foldReplay(c.Executor.Component, progress)
		}
		s.unstored, err = append(s.unstored, c.changes...), cmp.Or(err, c.err)
		// The capture may stay in latest, which needs none of these.
		c.changes, c.Letters, c.Replayed = nil, nil, nil
	}
	return err
}

// foldReplay has the checkpoint with the effects of some replayed letters also remove them from the store.
func (s *Snapshotter) foldReplay(source string, p deadletter.Progress) {
	if p.Round != 0 {
		s.delta.Replay.Batches = append(s.delta.Replay.Batches, p.Replayed)
	}
	if p.Left == 0 {
		s.delta.Replayed = append(s.delta.Replayed, p.Blob)
	}
	for _, l := range p.Returned {
		s.letters = append(s.letters, deadletter.Letter{Letter: l, Source: source, Round: p.Round})
	}
}

func (s *Snapshotter) put(data []byte) (string, error) {
	return s.epoch.Cluster.Store(s.epoch.Ctx, data)
}

// propose puts the worker's part of a checkpoint on the nodes, and tells the coordinator.
func (s *Snapshotter) propose(id uint64, now time.Time) error {
	shard, counts, unsettledReplays, full := s.summarize()
	if err := s.fold(); err != nil {
		return err
	}
	u := &s.uncommitted
	if err := errors.Join(u.addLayer(slices.Concat(s.shelved, s.unstored), s.epoch.Label()), u.addLetters(s.letters, s.epoch.Label())); err != nil {
		return err
	}
	s.shelved, s.unstored, s.letters = nil, nil, nil
	written, err := u.store(now, s.put)
	if err != nil {
		return err
	}
	if full {
		s.compacted = nil
	} else {
		shard.Layers = s.compactedLayers(now)
	}
	shard.Layers = slices.DeleteFunc(append(shard.Layers, u.describeLayers()...), func(l manifest.Layer) bool { return len(l.Segments) == 0 })
	part := s.delta
	part.Letters = u.describeLetters()
	part.Replay.Unsettled = unsettledReplays
	part.Checkpoint = manifest.Checkpoint{Shards: []manifest.Shard{shard}, Counts: counts}
	// A failure from before a barrier passed may mean that something was lost.
	if s.epoch.PendingFailure() == nil && s.epoch.Ctx.Err() == nil {
		s.proposal = &proposal{id, shard.Layers, full, s.stateBytes(), s.compacted}
		s.checkpoints.tell(checkpoint.Message{Kind: checkpoint.Stored, ID: id, Worker: s.epoch.Identity.Worker, Part: &part, Written: written})
	}
	return nil
}

func (s *Snapshotter) stateBytes() (size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.latest {
		size += c.StateBytes
	}
	return size
}

// summarize adds up the latest captures. full says that together they have all of the state, as was asked for.
func (s *Snapshotter) summarize() (shard manifest.Shard, counts metrics.Totals, unsettledReplays int, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	shard.Covers, counts, full = maps.Clone(s.covers), metrics.Totals{}, s.wantsFull.Load()
	for _, id := range s.executors {
		c := s.latest[id]
		component := c.Executor.Component
		counts[component] = counts[component].Plus(c.Counts)
		shard.Times = append(shard.Times, c.Times...)
		unsettledReplays += c.UnsettledReplays
		full = full && c.Full

		cover := shard.Covers[component]
		cover.Ended = append(cover.Ended, c.Cover.Ended...)
		cover.Finished = append(cover.Finished, c.Cover.Finished...)
		cover.Watermarks = append(cover.Watermarks, c.Cover.Watermarks...)
		cover.Undelivered = cover.Undelivered.Plus(c.Cover.Undelivered)
		cover.SpoutState = cover.SpoutState || c.Cover.SpoutState
		shard.Covers[component] = cover
	}
	return shard, counts.Past(), unsettledReplays, full
}
