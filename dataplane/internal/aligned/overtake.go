package aligned

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// A barrier normally waits behind the tuples that were sent before it, and credit keeps those few. But a bolt that
// turns slow still has the queue that it was allowed while it was fast. So once a checkpoint is late, its barriers
// overtake, as in Flink's unaligned checkpoints:
//
//   - A sender overdraws its credit to deliver all that is ahead of the barrier. It then takes no input until the
//     receiver has caught up, so the queue does not grow from one checkpoint to the next.
//   - A bolt that finds every sender's barrier in its queue takes the checkpoint at once, and stores a copy of the
//     tuples ahead of them. It goes on executing those from the queue, and after a restore from the copy.

const (
	// lateAfter is how long barriers wait their turn.
	lateAfter = 2 * time.Second
	// interruptEvery is how often a busy bolt looks for the barriers of a late checkpoint.
	interruptEvery = 50 * time.Millisecond
)

// watchForDelay tells the executors when a checkpoint is late. It returns when the epoch ends.
func (g *Guarantee) watchForDelay() {
	_, timeout := g.epoch.Spec.CheckpointEvery()
	wait := g.epoch.System.NewWaiter()
	watched, lateAt := uint64(0), system.Never
	for g.epoch.Ctx.Err() == nil {
		changed := g.checkpoints.Changed()
		now := time.Now()
		if id := g.checkpoints.After(g.checkpoints.Committed()); id != watched {
			watched, lateAt = id, system.Never
			if id != 0 {
				lateAt = now.Add(min(lateAfter, timeout/4))
			}
			for _, p := range g.participants {
				p.executor.Out.SetLate(0)
			}
		} else if id != 0 && !now.Before(lateAt) {
			lateAt = now.Add(interruptEvery)
			for _, p := range g.participants {
				p.executor.Out.SetLate(id)
				p.executor.Interrupted.Store(true)
			}
		}
		wait(g.epoch.Ctx, changed, lateAt)
	}
}

// overtake takes a late checkpoint between two tuples of a batch, if all its barriers have arrived.
func (b *bolt) overtake(now time.Time) {
	id := b.due()
	// An executor that has ended would be recorded as such, with input still to come.
	if id == 0 || id != b.Out.Late() || b.captureFailed || b.Phase() > frame.Draining {
		return
	}
	// A later barrier says that the checkpoint has been aborted.
	if b.alignment.id > id {
		return
	}
	if b.alignment.id != 0 && b.alignment.id < id {
		b.endAlignment()
	}
	batches, complete := b.batchesBefore(id)
	if !complete {
		return
	}
	queued, storable := b.copyQueued(batches)
	if storable && b.flush(now) && b.capture(id, queued) {
		b.endAlignment()
	}
}

// batchesBefore returns the batches that wait ahead of a checkpoint's barriers, and whether all of those have arrived.
func (b *bolt) batchesBefore(id uint64) (batches []*frame.Frame, complete bool) {
	arrived := slices.Clone(b.alignment.blocked)
	for _, a := range slices.Concat(b.Queue, b.In.Peek()) {
		switch from := b.SenderOf(a.Frame); {
		case from == nil || arrived[from.Index]:
		case a.Kind == frame.Tuples:
			batches = append(batches, a.Frame)
		case a.Kind == frame.Barrier && a.Arg == id:
			arrived[from.Index] = true
		}
	}
	return batches, !slices.Contains(arrived, false)
}

// copyQueued copies the rest of the batch in progress, and then some others. It reports false if a checkpoint
// cannot stand in for one of the tuples.
func (b *bolt) copyQueued(batches []*frame.Frame) (queued []tuple, storable bool) {
	cursor := b.Cursor.Fork()
	queued, storable = b.appendCopies(nil, &cursor, b.Sender)
	for i := 0; storable && i < len(batches); i++ {
		cursor.Start(batches[i])
		queued, storable = b.appendCopies(queued, &cursor, b.SenderOf(batches[i]))
	}
	return queued, storable
}

func (b *bolt) appendCopies(queued []tuple, c *frame.Cursor, from *exec.Sender) (_ []tuple, storable bool) {
	for step := c.Next(); step != frame.Done; step = c.Next() {
		if step != frame.Tuple {
			continue
		}
		if !b.Fits(c, from) {
			return nil, false
		}
		stream := from.Streams[c.Source.Stream()]
		if len(c.Values) != len(stream.Fields) || b.readsBroadcast(stream) {
			return nil, false
		}
		t, in := b.tasks[c.Target], task.View(stream, c.Source.Task(), slices.Concat(c.Values...))
		queued = append(queued, tuple{task: t, in: in, seen: t.Reached, origin: c.Origin, round: c.Replay(), order: b.nextOrder()})
	}
	return queued, c.Err == nil
}

// readsBroadcast reports whether each task applies a stream's tuples to all its keys. After a change in the
// number of tasks, stored copies would reach some keys twice and others never.
func (b *bolt) readsBroadcast(s *host.Stream) bool {
	return b.Component.Declared.Stateful && slices.ContainsFunc(b.Component.Inputs, func(in topology.Input) bool {
		return in.From == s.Component && in.Stream == s.Name && in.Grouping == topology.All
	})
}
