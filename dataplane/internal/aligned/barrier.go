package aligned

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/manifest"
)

// EndTurn moves a checkpoint on.
func (b *bolt) EndTurn(_ bool, now time.Time) time.Time {
	switch al := &b.alignment; {
	case al.id == 0 || b.Ctx.Err() != nil:
	case al.id <= b.checkpoints.Aborted():
		b.endAlignment()
	case !al.complete() || b.captureFailed:
	case now.Before(b.sinksCatchUpUntil()):
		b.Probe.Block(b.Layout.FirstTask, "it publishes more slowly than checkpoints come")
		return b.sinksCatchUpUntil()
	case !b.flush(now):
		return b.flushing.At
	case b.capture(al.id, nil):
		b.endAlignment()
	}
	return system.Never
}

func (b *bolt) endAlignment() {
	b.Probe.Unblock()
	b.resume(b.alignment.release())
}

// resume takes up frames that an alignment has released.
func (b *bolt) resume(released []exchange.Arrival) {
	if len(released) > 0 {
		b.Queue = append(released, b.Queue...)
	}
}

// flush reports whether every task has been flushed since it last did anything.
func (b *bolt) flush(now time.Time) bool {
	if now.Before(b.flushing.At) {
		return false
	}
	for _, t := range b.Tasks {
		if !t.FlushAll() {
			b.Probe.Block(t.ID(), "its Flush keeps failing")
			// The pause starts when the Flush has returned, however long that took.
			b.flushing.Failed(time.Now(), 5*time.Second)
			return false
		}
	}
	b.flushing.Reset()
	return true
}

// capture takes a checkpoint of the tasks and passes its barrier on, unless a tuple that one holds or retries is in the
// way. overtaken has the tuples from before the barrier that are still in the queue.
func (b *bolt) capture(id uint64, overtaken []tuple) bool {
	if b.retriesBroadcast() {
		b.Probe.Block(b.Layout.FirstTask, "it is retrying a tuple that every task must apply")
		return false
	}
	c := b.snapshotter.NewCapture(b.Layout, id)
	held, ok := b.attempts.atBarrier(func() {
		c.Counts = b.Counts()
		c.Times = b.SaveTimes()
		b.Out.SendBarrier(id)
	})
	if !ok {
		return false
	}
	// The held tuples are executed again after a restore.
	c.Counts.Executed -= min(uint64(len(held)), c.Counts.Executed)
	for _, in := range overtaken {
		held = append(held, in.record())
	}
	c.UnsettledReplays = b.saveUnsettled(held)
	for _, t := range b.tasks {
		if err := t.capture(c); err != nil {
			b.captureFailed = true
			t.Report(err)
			rollBackFor(b.Executor, "%s could not take part in a checkpoint", err)
			return false
		}
	}
	b.unpublished.close(id)
	b.MeasureState()
	b.noteLeftovers(id)
	b.pass(c)
	return true
}

func (b *bolt) retriesBroadcast() bool {
	for r := range b.retries.All() {
		if b.readsBroadcast(tupleOf(r).in.Stream) {
			return true
		}
	}
	return false
}

func (t *boltTask) capture(c *snapshot.Capture) error {
	if err := t.prepare(c.ID); err != nil {
		return err
	}
	if err := t.kept.capture(c); err != nil {
		return err
	}
	c.Cover.Watermarks = append(c.Cover.Watermarks, t.Reached)
	if t.Ended() {
		c.Cover.Ended = append(c.Cover.Ended, t.Index())
	}
	if t.Finished() {
		c.Cover.Finished = append(c.Cover.Finished, t.Index())
	}
	c.Cover.Undelivered = c.Cover.Undelivered.Plus(&manifest.Undelivered{Held: t.unsettled.Len(), Unpublished: t.sink.records()})
	return nil
}
