package aligned

import (
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
)

// maxBuffered is how many bytes of one call's emits are held back. More are sent, and then only a rollback can undo the call.
const maxBuffered = 8 << 20

// boltTask implements exec.BoltTaskGuarantee.
type boltTask struct {
	*exec.BoltTask
	bolt *bolt
	// These are of the call in progress, if its tuple has them. irrevocable says that some of its emits could not be held back.
	attempt     *attempt
	retrying    *ack.Record
	irrevocable bool

	kept keptState
	// ownKey is the key of what it stores that belongs to no tuple's key.
	ownKey    []byte
	unsettled *state.Cells[snapshot.Unsettled]
	sink      sink
}

func (t *boltTask) Open() bool {
	b := t.bolt
	b.Probe.Block(t.ID(), "it waits for its state to be restored")
	t.kept = b.keepState(&t.Task)
	if !t.kept.saved.Await() {
		return false
	}
	tables := t.kept.saved.Tables()
	b.Probe.Unblock()
	past, orders := snapshot.PastOf(b.Epoch.From, t.Component(), t.Index(), t.Count()), b.Epoch.Orders()
	// The Finish of a kill stands only for that kill, and not for a topology that starts from its savepoint.
	t.Resume(past.Watermark, past.Ended, past.Finished && orders.Mode == control.Drain && !orders.Resumes)
	if !t.OpenFrom(task.Saved{Tables: tables, Records: t.kept.saved.Records, OwnTables: t.openOwnTables}) {
		return false
	}
	// The restored tuples and timers come before any new tuple.
	b.Interrupted.Store(true)
	b.restoreUnsettled(t, time.Now())
	defer t.State.Keep()
	return t.openSink()
}

func (t *boltTask) openOwnTables(store *state.Store) (err error) {
	t.ownKey = store.OwnKey()
	t.unsettled, err = state.NewCells[snapshot.Unsettled](store, snapshot.UnsettledTable, state.Options{})
	if err == nil {
		t.sink.pieces, err = state.NewCells[piece](store, batchTable, state.Options{})
	}
	if err == nil {
		t.sink.receipts, err = state.NewCells[string](store, receiptTable, state.Options{})
	}
	return err
}

// MayStage is always true, since no emit may leave before its call has succeeded.
func (*boltTask) MayStage() bool { return true }

func (t *boltTask) Spill() {
	emits, values, start := t.Call.Unstage()
	for _, e := range emits {
		t.holdBack(exchange.Route{Task: t.ID(), Stream: int(e.Stream), Origin: t.Origin()}, values[start:e.End])
		start = int(e.End)
	}
	if t.irrevocable {
		t.bolt.Out.AwaitRoom()
	}
}

// Emit holds a tuple back until the call, and the held tuples that it is anchored to, have succeeded.
func (t *boltTask) Emit(e task.Emit, route exchange.Route) error {
	b := t.bolt
	if route.Receivers != nil {
		b.Out.Fix(&route, e.Values)
	}
	switch {
	case len(e.Anchors) > 0:
		anchors := make([]*attempt, 0, len(e.Anchors)+1)
		for _, claim := range e.Anchors {
			anchors = append(anchors, claim.(*attempt))
		}
		if e.Anchored {
			anchors = append(anchors, t.currentAttempt(nil))
		}
		var one exchange.Buffer
		one.Add(route, e.Values)
		b.attempts.emitAnchored(one, anchors)
	case e.Revocable:
		t.holdBack(route, e.Values)
	default:
		b.attempts.emitUnanchored(&route, e.Values)
	}
	return nil
}

func (t *boltTask) holdBack(route exchange.Route, values []byte) {
	b := t.bolt
	t.WatchCall()
	b.buffer.Add(route, values)
	if b.buffer.Size() > maxBuffered {
		t.irrevocable = true
		b.Out.SendBuffer(&b.buffer)
	}
}

func (t *boltTask) Hold(kept *host.Input) task.Claim {
	a := t.currentAttempt(kept)
	t.bolt.attempts.addClaim(a)
	return a
}

// NewBulk returns nil, since a checkpoint or a retry needs a copy of each held tuple.
func (*boltTask) NewBulk() task.BulkClaim { return nil }

// currentAttempt returns that of the tuple being executed, given a copy of it or nil.
func (t *boltTask) currentAttempt(kept *host.Input) *attempt {
	if t.attempt == nil {
		t.WatchCall()
		t.attempt = t.bolt.attempts.begin(t.currentTuple(kept), time.Now())
	}
	return t.attempt
}

// currentTuple returns the one being executed, given a copy of it or nil.
func (t *boltTask) currentTuple(kept *host.Input) tuple {
	if t.retrying != nil {
		return *tupleOf(t.retrying)
	}
	if kept == nil {
		kept = new(t.Call.Clone())
	}
	b := t.bolt
	seen, sent := b.Watermarks()
	return tuple{task: t, in: kept, seen: seen, sent: sent, origin: b.Cursor.Origin, round: b.Cursor.Replay(), order: b.nextOrder()}
}

func (t *boltTask) EndCall(o task.Outcome) {
	b := t.bolt
	attempt, irrevocable := t.attempt, t.irrevocable
	t.attempt, t.irrevocable = nil, false
	if o.Err != nil {
		t.dropEmits(o, irrevocable)
	}
	switch {
	case attempt != nil:
		t.AddUnacked(1)
		b.attempts.endCall(attempt, b.buffer.Clone(), o.Err == nil && (o.Wrote || irrevocable), o.Err)
		b.buffer.Reset()
	case o.Err != nil && o.Execute:
		t.AddUnacked(1)
		b.fail(t.currentTuple(nil).record(), o.Err, time.Now())
		return
	case o.Retry:
		b.retries.Succeed(t.retrying, time.Now())
	}
	if b.buffer.Size() > 0 {
		b.Out.SendBuffer(&b.buffer)
	}
	b.Out.AwaitRoom()
}

// dropEmits follows a call that has failed, and asks for a rollback if it has had effects that cannot be taken back.
func (t *boltTask) dropEmits(o task.Outcome, irrevocable bool) {
	b := t.bolt
	if irrevocable {
		rollBackFor(b.Executor, "a call of %s failed after emitting more than can be held back", o.Err)
	} else if o.Acked && (o.Wrote || b.buffer.Size() > 0) {
		rollBackFor(b.Executor, "a call of %s failed after acking held tuples", o.Err)
	}
	b.buffer.Reset()
}
