package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

const (
	// batchTable has the batches that were not known to be published at the last barrier.
	batchTable = "__batches"
	pieceSize  = 4 << 20
)

// piece is part of a batch, and of a stored format.
type piece struct {
	Run        string `json:"run"`
	Shard      int    `json:"shard"`
	Checkpoint uint64 `json:"checkpoint"`
	Offset     int    `json:"offset"`
	Data       string `json:"data"`
}

// sink publishes a task's output once its checkpoints are committed. Its code is nil unless the task is a Committer.
type sink struct {
	task   *boltTask
	code   topology.Committer
	pieces *state.Cells[piece]
	// prepared is how many tuples the task had taken at its last checkpoint.
	prepared uint64

	mu sync.Mutex
	// queue is oldest first.
	queue []queuedBatch
}

type queuedBatch struct {
	topology.Batch
	records int
}

// redo publishes the restored batches. That comes before the first barrier passes, and so before any task can
// publish a later batch of the same shard. It reports false if the executor was stopped first.
func (s *sink) redo() bool {
	cells := slices.SortedFunc(s.pieces.All(), func(a, b *state.Cell[piece]) int {
		p, q := a.Value, b.Value
		return cmp.Or(cmp.Compare(p.Checkpoint, q.Checkpoint), cmp.Compare(p.Run, q.Run), cmp.Compare(p.Shard, q.Shard), cmp.Compare(p.Offset, q.Offset))
	})
	t := s.task
	owed := len(cells) > 0 && t.executor.run.checkpoints.keeper.from.Undelivered()[t.Component()].Unpublished > 0
	if owed && s.code == nil {
		t.Report(topology.Fatal(fmt.Errorf("it has batches to publish, but is no longer a Committer; keep it one, or give them up with --drop-state %s", t.Component())))
		<-t.Context().Done()
		return false
	}
	var batch topology.Batch
	for i, c := range cells {
		p := c.Value
		batch = topology.Batch{Run: p.Run, Shard: p.Shard, Checkpoint: p.Checkpoint, Data: append(batch.Data, p.Data...), Owed: owed}
		s.pieces.Remove(c)
		if i+1 < len(cells) && cells[i+1].Value.Offset > 0 {
			continue
		}
		if s.code != nil && !s.commit(t.Context(), batch) {
			return false
		}
		batch.Data = nil
	}
	return true
}

func (s *sink) commit(ctx context.Context, batch topology.Batch) bool {
	batch.Refuse = func(ctx context.Context, refusals []topology.Refusal) error { return s.refuse(ctx, batch, refusals) }
	for failures := 0; ctx.Err() == nil; failures++ {
		err := guard(func() error { return s.code.Commit(ctx, batch) })
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			s.task.Report(err)
		}
		if topology.IsFatal(err) {
			<-ctx.Done()
		}
		backoff.Sleep(ctx, backoff.Delay(failures, 100*time.Millisecond, 5*time.Second))
	}
	return false
}

// prepare adds the task's output to a checkpoint, and takes out what has been published.
func (s *sink) prepare(id uint64) error {
	if s.code == nil {
		return nil
	}
	t, unpublished := s.task, s.unpublished()
	for c := range s.pieces.All() {
		if c.Value.Checkpoint < unpublished {
			s.pieces.Remove(c)
		}
	}
	batch := topology.Batch{Run: t.Run(), Shard: t.Index(), Checkpoint: id}
	t.bolt.out.mu.Lock()
	executed := t.successes()
	t.bolt.out.mu.Unlock()
	records := max(1, int(executed-s.prepared))
	s.prepared = executed
	t.executor.calling.Store(&t.task)
	if err := guard(func() (err error) {
		batch.Data, err = s.code.Prepare()
		return err
	}); err != nil || len(batch.Data) == 0 {
		return err
	}
	for offset := 0; offset < len(batch.Data); offset += pieceSize {
		sub := wire.AppendInt(wire.AppendUint(wire.AppendArrayHeader(nil, 2), id), int64(offset))
		s.pieces.At(t.ownKey, sub).Value = piece{batch.Run, batch.Shard, id, offset, string(batch.Data[offset:min(offset+pieceSize, len(batch.Data))])}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, queuedBatch{batch, records})
	return nil
}

// unpublishedRecords counts the tuples that went into the batches that wait.
func (s *sink) unpublishedRecords() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, batch := range s.queue {
		n += batch.records
	}
	return n
}

// unpublished returns the checkpoint of the first batch that waits, or the greatest id.
func (s *sink) unpublished() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return math.MaxUint64
	}
	return s.queue[0].Checkpoint
}

func (x *exact) unpublished() uint64 {
	first := uint64(math.MaxUint64)
	for _, t := range x.bolt.bolts {
		first = min(first, t.sink.unpublished())
	}
	return first
}

// publish has a goroutine of its own, so that neither it nor the tuples wait for the other.
func (s *sink) publish(ctx context.Context) {
	e := s.task.executor
	for c := e.run.checkpoints; ctx.Err() == nil; {
		if changed := c.changed.Changed(); s.unpublished() > c.committed.Load() {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		s.mu.Lock()
		batch := s.queue[0].Batch
		s.mu.Unlock()
		if s.commit(ctx, batch) {
			s.mu.Lock()
			s.queue = slices.Delete(s.queue, 0, 1)
			s.mu.Unlock()
			e.in.bell.Ring()
			e.run.bell.Ring()
		}
	}
}
