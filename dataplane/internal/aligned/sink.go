package aligned

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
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

// sink has a task's output until its checkpoints are committed. commits says that the task is a Committer.
type sink struct {
	commits  bool
	pieces   *state.Cells[piece]
	receipts *state.Cells[string]
	// prepared is how many tuples the task had taken at its last checkpoint.
	prepared uint64

	mu sync.Mutex
	// queue is oldest first.
	queue []queuedBatch
	pace  pace
}

type queuedBatch struct {
	topology.Batch
	records int
}

func (s *sink) push(batch queuedBatch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, batch)
	s.pace.published = 0
}

// first returns the oldest batch that waits. If there is none, its checkpoint is the greatest id.
func (s *sink) first() topology.Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		return topology.Batch{Checkpoint: math.MaxUint64}
	}
	return s.queue[0].Batch
}

// pop follows the publishing of the oldest batch.
func (s *sink) pop(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = slices.Delete(s.queue, 0, 1)
	s.pace = pace{s.pace.published + 1, now}
}

// records counts the tuples that went into the batches that wait.
func (s *sink) records() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, batch := range s.queue {
		n += batch.records
	}
	return n
}

// firstUnpublished returns the least checkpoint whose batch waits in some task, or the greatest id.
func (b *bolt) firstUnpublished() uint64 {
	first := uint64(math.MaxUint64)
	for _, t := range b.tasks {
		first = min(first, t.sink.first().Checkpoint)
	}
	return first
}

// openSink publishes the restored batches. That comes before the first barrier passes, and so before any task can
// publish a later batch of the same shard. It reports false if the executor was stopped first.
func (t *boltTask) openSink() bool {
	b, s := t.bolt, &t.sink
	_, s.commits = t.Code.(topology.Committer)
	cells := slices.SortedFunc(s.pieces.All(), func(x, y state.Entry[piece]) int {
		p, q := x.Value, y.Value
		return cmp.Or(cmp.Compare(p.Checkpoint, q.Checkpoint), cmp.Compare(p.Run, q.Run), cmp.Compare(p.Shard, q.Shard), cmp.Compare(p.Offset, q.Offset))
	})
	if !t.audit() {
		return false
	}
	owed := len(cells) > 0 && b.Epoch.From.Undelivered()[t.Component()].Unpublished > 0
	if owed && !s.commits {
		b.Halt(&t.Task, fmt.Errorf("it has batches to publish, but is no longer a Committer; keep it one, or give them up with --drop-state %s", t.Component()))
		return false
	}
	published := b.Epoch.From.AllPublished(t.Component())
	var batch topology.Batch
	for i, c := range cells {
		p := c.Value
		batch = topology.Batch{Run: p.Run, Shard: p.Shard, Checkpoint: p.Checkpoint, Data: append(batch.Data, p.Data...), Owed: owed, Published: published}
		s.pieces.Delete(c.Key, c.Sub)
		if i+1 < len(cells) && cells[i+1].Value.Offset > 0 {
			continue
		}
		if s.commits && !t.commit(b.Ctx, batch) {
			return false
		}
		batch.Data = nil
	}
	if s.commits {
		b.publishers = append(b.publishers, b.Epoch.System.Go(t.publish))
	}
	return true
}

// prepare adds the task's output to a checkpoint, and takes out what has been published.
func (t *boltTask) prepare(id uint64) error {
	s := &t.sink
	if !s.commits {
		return nil
	}
	unpublished := s.first().Checkpoint
	for c := range s.pieces.All() {
		if c.Value.Checkpoint < unpublished {
			s.pieces.Delete(c.Key, c.Sub)
		}
	}
	taken := t.Successes()
	records := max(1, int(taken-s.prepared))
	s.prepared = taken
	t.bolt.Probe.Calling(t.ID())
	data, err := t.Prepare()
	if err == nil {
		err = t.storeReceipt() // only now does it surely cover the batches that were taken out
	}
	if err != nil || len(data) == 0 {
		return err
	}
	for offset := 0; offset < len(data); offset += pieceSize {
		sub := wire.AppendInt(wire.AppendUint(wire.AppendArrayHeader(nil, 2), id), int64(offset))
		s.pieces.At(t.ownKey, sub).Value = piece{t.Run(), t.Index(), id, offset, string(data[offset:min(offset+pieceSize, len(data))])}
	}
	s.push(queuedBatch{topology.Batch{Run: t.Run(), Shard: t.Index(), Checkpoint: id, Data: data}, records})
	return nil
}

// publish has a goroutine of its own, so that neither it nor the tuples wait for the other.
func (t *boltTask) publish() {
	b := t.bolt
	for ctx := b.publishing; ctx.Err() == nil; {
		changed := b.checkpoints.Changed()
		if batch := t.sink.first(); batch.Checkpoint > b.checkpoints.Committed() {
			system.Await(ctx, b.Epoch.System, changed)
		} else if t.commit(ctx, batch) {
			t.sink.pop(time.Now())
			b.In.Bell.Ring()
			b.Epoch.Milestone.Ring()
		}
	}
}

// commit publishes a batch, and reports false if ctx ended first.
func (t *boltTask) commit(ctx context.Context, batch topology.Batch) bool {
	batch.Refuse = func(ctx context.Context, refusals []topology.Refusal) error {
		return t.storeRefusals(ctx, batch, refusals)
	}
	return t.untilDone(ctx, func() error { return t.Commit(ctx, batch) })
}

// untilDone repeats a call to a sink until it succeeds, and reports false if ctx ended first.
func (t *boltTask) untilDone(ctx context.Context, call func() error) bool {
	e := t.bolt.Epoch
	for failures := 0; ctx.Err() == nil; failures++ {
		err := call()
		if err == nil {
			return true
		}
		if ctx.Err() == nil {
			t.Report(err)
		}
		t.sink.fail()
		t.bolt.In.Bell.Ring()
		if topology.IsFatal(err) {
			system.Await(ctx, e.System, nil)
		}
		e.BackOff(ctx, failures, 5*time.Second)
	}
	return false
}

// storeRefusals implements topology.Batch.Refuse. The letters cannot wait for the next checkpoint, since by then the
// sink has marked the batch as published, and would not find them again after a crash.
func (t *boltTask) storeRefusals(ctx context.Context, batch topology.Batch, refusals []topology.Refusal) error {
	e := t.bolt.Epoch
	var letters []deadletter.Letter
	for _, r := range refusals {
		refused, err := topology.Unpack(r.Fields, r.Packed)
		if err != nil {
			return topology.Fatal(fmt.Errorf("cannot store a refused record: %w", err))
		}
		if e.Spec.Config.OnFailure == topology.Halt {
			return deadletter.Halt(host.Tuple(refused).Input(), 1, task.Message(r.Cause))
		}
		letters = append(letters, deadletter.Letter{Source: r.Source, Letter: control.Letter{
			Time: time.Now().UTC(), Stream: r.Stream, Fields: r.Fields, Values: []byte(r.Packed),
			To: t.Component(), Index: batch.Shard, Bolt: t.Component(), Error: task.Message(r.Cause), Attempts: 1,
		}})
	}
	// The key is the same when the Commit is done again, so each letter is stored once.
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, batch.Run, t.Component(), batch.Shard, batch.Checkpoint) // a hash takes every write
	if len(refusals) > 0 && refusals[0].Index > 0 {
		_, _ = fmt.Fprintln(digest, refusals[0].Index)
	}
	for stored, some := range deadletter.Batches(letters) {
		for _, l := range some {
			digest.Write(l.Values)
		}
		stored.Key = hex.EncodeToString(digest.Sum(nil)[:16])
		if _, err := e.Commit(ctx, control.Request{StoreLetters: &control.StoreLetters{Epoch: e.Number, Batch: stored, Letters: some}}); err != nil {
			return err
		}
	}
	return nil
}
