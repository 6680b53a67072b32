package aligned

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// A checkpoint stores the tuples that are unsettled at its barrier: held, waiting for a retry, or overtaken. After a
// restore they come before any new one, and are let in by the same rules: in order, and none past a transient failure.
//
// Each meets the watermark that its task had then. After a change in the number of tasks, a task starts with the
// highest watermark of the old ones, for which the queue of one that was behind would be late. So its state's
// watermark is put back, and climbs to that again as the tuples are done with.

// saveUnsettled stores some tuples in the tasks' state, with those that wait for a retry or since a restore. Each goes
// under its key, so that it moves with the state that it is for. It returns how many are replayed letters.
func (b *bolt) saveUnsettled(records []*ack.Record) (replayed int) {
	for _, t := range b.tasks {
		for c := range t.unsettled.All() {
			t.unsettled.Delete(c.Key, c.Sub)
		}
	}
	records = slices.AppendSeq(append(records, b.restored...), b.retries.All())
	slices.SortFunc(records, func(x, y *ack.Record) int { return cmp.Compare(tupleOf(x).order, tupleOf(y).order) })
	for i, r := range records {
		u := tupleOf(r)
		t, stream := u.task, u.in.Stream
		if u.round != 0 {
			replayed++
		}
		key := t.ownKey
		if stream.Keyed && t.State.Owns(t.State.Key(u.in)) {
			key = t.State.Key(u.in)
		}
		stored := snapshot.Unsettled{Source: stream.Component, Stream: stream.Name, Fields: stream.Fields, Values: r.Values, Attempts: r.Attempts, Round: u.round}
		if b.Epoch.Timed {
			stored.Watermark = new(min(max(u.seen, t.State.Watermark), t.Reached))
			stored.Split = uint64(u.origin.Split)
		}
		t.unsettled.At(key, wire.AppendInt(nil, int64(i))).Value = stored
	}
	return replayed
}

// restoreUnsettled queues what saveUnsettled stored. A tuple that no longer fits the topology becomes a dead letter.
func (b *bolt) restoreUnsettled(t *boltTask, now time.Time) {
	// After a change in the number of tasks, tuples from different executors can have the same place in the order.
	cells := slices.SortedFunc(t.unsettled.All(), func(x, y state.Entry[snapshot.Unsettled]) int {
		return cmp.Or(bytes.Compare(x.Sub, y.Sub), bytes.Compare(x.Key, y.Key))
	})
	var records []*ack.Record
	start := &watermark.Marks{Mark: watermark.Start}
	for _, c := range cells {
		stored := c.Value
		if !wire.Holds(stored.Values, len(stored.Fields)) {
			t.Report(topology.Fatal(errors.New("a tuple in its checkpoint is damaged")))
			return
		}
		u := &tuple{task: t, seen: t.State.Watermark, sent: start, round: stored.Round}
		if stored.Round == 0 {
			u.origin = t.Source.Adopt(host.SplitID(stored.Split), now)
		}
		u.in = task.View(&host.Stream{Component: stored.Source, Name: stored.Stream, Fields: stored.Fields}, 0, stored.Values)
		// A stream that has ended stays so while its letters are replayed.
		if stored.Watermark != nil && u.seen != state.Forever {
			u.seen = *stored.Watermark
		}
		r := u.record()
		r.Attempts = stored.Attempts
		if err := b.adapt(r); err != nil {
			b.giveUp(r, err.Error(), now)
		} else {
			records = append(records, r)
		}
	}
	for _, r := range records {
		t.State.Watermark = min(t.State.Watermark, tupleOf(r).seen)
	}
	b.restored = append(b.restored, records...)
	slices.SortStableFunc(b.restored, func(x, y *ack.Record) int { return cmp.Compare(tupleOf(x).seen, tupleOf(y).seen) })
	for _, r := range b.restored {
		tupleOf(r).order = b.nextOrder()
	}
}

// adapt arranges a stored tuple for the stream as it is now, or says why its task cannot take it.
func (b *bolt) adapt(r *ack.Record) error {
	u := tupleOf(r)
	t, old := u.task, u.in.Stream
	stream := b.Component.Input(old.Component, old.Name)
	if stream == nil {
		return fmt.Errorf("the bolt no longer reads stream %q of %s", old.Name, old.Component)
	}
	values, err := deadletter.MatchFields(r.Values, old.Fields, stream.Fields)
	if err != nil {
		return err
	}
	r.Values = values
	u.in = task.View(stream, t.Tasks(old.Component)[0], values)
	u.in.Receiver = t.Component()
	if stream.Keyed && b.Component.Declared.Stateful && !t.State.Owns(t.State.Key(u.in)) {
		return errors.New("it was queued for another task when an update changed the bolt's grouping; replay it")
	}
	return nil
}

// executeRestored goes on until the executor is wanted elsewhere. It returns when it is next needed.
func (b *bolt) executeRestored(now time.Time) time.Time {
	for len(b.restored) > 0 {
		if admitted, again := b.retries.Admit(now); !admitted {
			return again
		}
		r := b.restored[0]
		b.catchUpWatermarks(now)
		if b.Firing() {
			return now
		}
		b.restored[0] = nil
		b.restored = b.restored[1:]
		b.executeAgain(r, now)
		if len(b.restored) == 0 {
			b.restored = nil
			b.catchUpWatermarks(now)
		} else if b.Interrupted.Load() {
			return now
		}
	}
	return system.Never
}

// catchUpWatermarks takes those that were put back as far as the tuples that are not done with allow.
func (b *bolt) catchUpWatermarks(now time.Time) {
	next := state.Forever
	if len(b.restored) > 0 {
		next = tupleOf(b.restored[0]).seen
	}
	for _, t := range b.Tasks {
		if t.State.Watermark < min(t.Reached, next) {
			seen, _ := b.HoldBack(now)
			b.CatchUp(t, min(t.Reached, seen))
		}
	}
}
