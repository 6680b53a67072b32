package aligned

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/internal/wire"
	"github.com/galestream/gale/topology"
)

// saveUnsettled stores some tuples in the tasks' state, with those that wait for a retry or since a restore. Each goes
// under its key, so that it moves with the state that it is for. It returns how many are replayed letters.
func (b *bolt) saveUnsettled(records []*ack.Record) (replayed int) {
	for _, t := range b.tasks {
		for c := range t.unsettled.All() {
			t.unsettled.Remove(c)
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
		}
		t.unsettled.At(key, wire.AppendInt(nil, int64(i))).Value = stored
	}
	return replayed
}

// restoreUnsettled queues what saveUnsettled stored. A tuple that no longer fits the topology becomes a dead letter.
func (b *bolt) restoreUnsettled(t *boltTask) {
	// After a change in the number of tasks, tuples from different executors can have the same place in the order.
	cells := slices.SortedFunc(t.unsettled.All(), func(x, y *state.Cell[snapshot.Unsettled]) int {
		return cmp.Or(cmp.Compare(x.Sub(), y.Sub()), cmp.Compare(x.Key(), y.Key()))
	})
	var records []*ack.Record
	for _, c := range cells {
		stored := c.Value
		if !wire.Holds(stored.Values, len(stored.Fields)) {
			t.Report(topology.Fatal(errors.New("a tuple in its checkpoint is damaged")))
			return
		}
		u := &tuple{task: t, seen: t.State.Watermark, sent: state.Never, source: eventtime.Restored, round: stored.Round}
		u.in = task.View(&host.Stream{Component: stored.Source, Name: stored.Stream, Fields: stored.Fields}, 0, stored.Values)
		// A stream that has ended stays so while its letters are replayed.
		if stored.Watermark != nil && u.seen != state.Forever {
			u.seen = *stored.Watermark
		}
		r := &ack.Record{ID: u, Values: stored.Values, Attempts: stored.Attempts, Replayed: stored.Round != 0}
		if err := b.refit(r); err != nil {
			b.giveUp(r, err.Error(), time.Now())
		} else {
			records = append(records, r)
		}
	}
	b.queueRestored(t, records)
}

// refit arranges a stored tuple for the stream as it is now, or says why its task cannot take it.
func (b *bolt) refit(r *ack.Record) error {
	u := tupleOf(r)
	t, old := u.task, u.in.Stream
	stream := b.Component.Input(old.Component, old.Name)
	if stream == nil {
		return fmt.Errorf("the bolt no longer reads stream %q of %s", old.Name, old.Component)
	}
	values, err := deadletter.Refit(r.Values, old.Fields, stream.Fields)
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
