package dataplane

import (
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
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

// watchForDelay tells the executors when a checkpoint is late. It returns when the run ends.
func (c *checkpoints) watchForDelay() {
	r := c.run
	_, timeout := r.spec.CheckpointEvery()
	var watched uint64
	var alarm <-chan time.Time
	for {
		changed := c.changed.Changed()
		if id := c.inProgress(); id != watched {
			watched, alarm = id, nil
			if id != 0 {
				alarm = time.After(min(lateAfter, timeout/4))
			}
			for e := range r.each {
				e.out.setLate(0)
			}
		}
		select {
		case <-alarm:
			alarm = time.After(interruptEvery)
			for e := range r.each {
				e.out.setLate(watched)
				e.interrupted.Store(true)
			}
		case <-changed:
		case <-r.ctx.Done():
			return
		}
	}
}

// inProgress returns the checkpoint that has begun and is neither committed nor aborted, or 0.
func (c *checkpoints) inProgress() uint64 {
	if id := c.wanted.Load(); id > max(c.committed.Load(), c.aborted.Load()) {
		return id
	}
	return 0
}

// mustWait reports whether something has to come before the next new tuple: credit that was overdrawn, tuples
// from a checkpoint that are still to be executed, or a retry that is due.
func (x *exact) mustWait(now time.Time) bool {
	due := x.retries.NextDue()
	return x.bolt.out.overdrawn() || len(x.restored) > 0 || !due.IsZero() && !now.Before(due)
}

// overtake takes a late checkpoint between two tuples of a batch, if all its barriers have arrived.
func (x *exact) overtake() {
	b := x.bolt
	id := x.checkpoints.due(b.executor)
	// An executor that has ended would be recorded as such, with input still to come.
	if id == 0 || id != b.out.late.Load() || x.failed || frame.Phase(b.phase.Load()) > frame.Draining {
		return
	}
	// A later barrier says that the checkpoint has been aborted.
	if x.aligning > id {
		return
	}
	if x.aligning != 0 && x.aligning < id {
		x.release()
	}
	batches, complete := b.batchesBefore(id)
	if !complete {
		return
	}
	queued, storable := b.copyQueued(batches)
	if !storable || !x.flush() {
		return
	}
	x.aligning, b.overtaken = id, queued
	if x.snapshot() {
		x.release()
	}
	b.overtaken = nil
}

// batchesBefore returns the batches that wait ahead of a checkpoint's barriers, and whether all of those have arrived.
func (b *bolt) batchesBefore(id uint64) (batches []*frame.Frame, complete bool) {
	awaited := map[uint16]bool{}
	for from, s := range b.senders {
		if !s.barred {
			awaited[from] = true
		}
	}
	for _, a := range slices.Concat(b.arrivals, b.in.peek()) {
		switch {
		case !awaited[a.From]:
		case a.Kind == frame.Tuples:
			batches = append(batches, a.Frame)
		case a.Kind == frame.Barrier && a.Arg == id:
			delete(awaited, a.From)
		}
	}
	return batches, len(awaited) == 0
}

// copyQueued copies the rest of the batch in progress, and then some others. It reports false if a checkpoint
// cannot stand in for one of the tuples.
func (b *bolt) copyQueued(batches []*frame.Frame) (queued []input, storable bool) {
	cursor := b.cursor.Fork()
	queued, storable = b.appendCopies(nil, &cursor, b.sender)
	for i := 0; storable && i < len(batches); i++ {
		cursor.Start(batches[i])
		queued, storable = b.appendCopies(queued, &cursor, b.senders[batches[i].From])
	}
	return queued, storable
}

func (b *bolt) appendCopies(queued []input, c *frame.Cursor, from *sender) (_ []input, storable bool) {
	for step := c.Next(); step != frame.Done; step = c.Next() {
		if step != frame.Tuple {
			continue
		}
		if !b.fits(c, from) {
			return nil, false
		}
		stream := from.streams[c.Source.Stream()]
		if len(c.Values) != len(stream.Fields) || b.readsBroadcast(stream.Component, stream.Name) {
			return nil, false
		}
		in := view(stream, c.Source.Task(), slices.Concat(c.Values...))
		t := b.bolts[c.Target]
		queued = append(queued, input{task: t, in: in, seen: t.watermark, round: c.Replay(), order: b.nextOrder()})
	}
	return queued, c.Err == nil
}

// readsBroadcast reports whether each task applies a stream's tuples to all its keys. After a change in the
// number of tasks, stored copies would reach some keys twice and others never.
func (b *bolt) readsBroadcast(source, stream string) bool {
	return b.component.Declared.Stateful && slices.ContainsFunc(b.component.Inputs, func(in topology.Input) bool {
		return in.From == source && in.Stream == stream && in.Grouping == topology.All
	})
}

// nextOrder numbers the tuples that outlive their calls.
func (b *bolt) nextOrder() uint64 {
	b.inputs++
	return b.inputs
}
