package task

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// BoltEngine takes what one bolt task does.
type BoltEngine interface {
	// Emit sends a tuple that has been checked, and must not block. An error is treated as the bolt's mistake.
	Emit(e Emit) error
	// AwaitRoom follows each Emit, and blocks while the receivers are too far behind.
	AwaitRoom()
	// Hold keeps the tuple being executed open until the Claim is released. kept is a copy of the tuple.
	Hold(kept *host.Input) Claim
	// NewBulk returns nil if each tuple needs a Hold. EndCall does not follow a call just because it has added to a bulk.
	NewBulk() BulkClaim
	// EndCall follows each call, once its changes to the state have been kept or undone. For speed it is skipped
	// after an Execute that succeeds, unless that called Hold or the engine called WatchCall.
	EndCall(o Outcome)
}

// Outcome is how a call went.
type Outcome struct {
	// Execute says that the call was to Execute, and Retry that it came from Bolt.Retry.
	Execute, Retry bool
	// Err is why it failed. It is either Returned, the call's error or panic, or Mistake, its first wrong emit.
	Err, Returned, Mistake error
	// Wrote says that it changed the state, and Acked that a held tuple was acked meanwhile.
	Wrote, Acked bool
}

// Bolt is one task of a bolt. Unless a method says otherwise, the engine calls it from one goroutine at a time.
type Bolt struct {
	Task
	Code   topology.Bolt
	engine BoltEngine
	// executor is given the tuples: Code, or a bufferingWatcher.
	executor topology.Bolt

	// These describe the call in progress. watched says that EndCall is to follow it in any case.
	executing, watched, emitted, holding, retry bool
	mistake                                     error
	acked                                       atomic.Bool

	// origin is that of the tuple being executed, if the task is traced. retryOrigin is where it points during a retry.
	traced      bool
	origin      *host.Origin
	retryOrigin host.Origin
	buffering   buffering

	// holdsMu guards the task's holds, and keeps each from being settled while an emit is anchored to it.
	holdsMu sync.Mutex
	held    heldOrigins
}

// Init comes before any other method.
func (t *Bolt) Init(id Identity, env Env, engine BoltEngine) {
	t.init(id, env, boltRunner{t})
	t.engine = engine
}

// Saved is the state that a task starts with. The zero value has no records.
type Saved struct {
	// Tables names the tables that have Records.
	Tables    []string
	Records   func(table string) iter.Seq[state.Record]
	Watermark int64
	// OwnTables, if set, opens the tables that the engine keeps beside the bolt's.
	OwnTables func(*state.Store) error
}

// Open makes the instance, with its state. After an error that is not Fatal, it may be called again.
func (t *Bolt) Open(open func(topology.Task) (topology.Bolt, error), saved Saved) error {
	t.newState(saved.Records)
	t.State.Now = t.Now().UnixMilli()
	t.State.Watermark = saved.Watermark
	t.State.Restored = saved.Tables
	if err := t.open(func() (any, error) { return open(&t.Task) }); err != nil {
		return err
	}
	t.Code = t.Instance.(topology.Bolt)
	t.executor = t.Code
	if saved.OwnTables != nil {
		if err := saved.OwnTables(t.State); err != nil {
			return topology.Fatal(err)
		}
	}
	if err := t.State.CheckOpened(); err != nil {
		return topology.Fatal(err)
	}
	t.State.Seal()
	t.State.Keep()

	if _, commits := t.Code.(topology.Committer); commits && !t.Spec().Checkpoints() {
		return topology.Fatal(fmt.Errorf("it is a Committer, which needs checkpoints; set the guarantee to %s", topology.ExactlyOnce))
	}
	_, ticks := t.Code.(topology.Ticker)
	interval := t.identity.Component.Declared.Tick
	if !ticks && interval > 0 {
		return topology.Fatal(fmt.Errorf("it has a tick interval, but %T has no method Tick(time.Time, topology.Output) error", t.Code))
	}
	if ticks && interval == 0 {
		t.Log().Warn("the bolt has a Tick method, which is never called because it has no tick interval")
	}
	return nil
}

// Execute executes a tuple from Call.Stream and Call.Task. It returns true if the tuple succeeded and EndCall was
// skipped. The engine must then send the emits that are staged in Call.
//
// To spare each tuple the cost, it does not recover from a panic: the caller must defer Recover.
func (t *Bolt) Execute(values [][]byte) (simple bool) {
	call := &t.Call
	call.Values = values
	if t.acked.Load() {
		t.acked.Store(false)
	}
	t.executing = true
	err := t.executor.Execute(topology.Tuple(call.Tuple()), topology.Output(call.Output()))
	if err != nil || t.watched {
		_ = t.endCall(err) // the engine is told
		return false
	}
	t.executing = false
	call.Serial++
	t.State.Keep()
	return true
}

// Executing reports whether a call to Execute has begun and not ended.
func (t *Bolt) Executing() bool { return t.executing }

// Recover fails the tuple whose Execute has panicked, given what recover returned. It does nothing with nil.
func (t *Bolt) Recover(value any) {
	if value != nil {
		_ = t.endCall(recovered(value)) // the engine is told
	}
}

// Retry executes a single tuple, outside any batch. It recovers from a panic, and EndCall always follows.
func (t *Bolt) Retry(in *host.Input, origin host.Origin) {
	call := &t.Call
	// A batch may be under way.
	stream, task, batchOrigin := call.Stream, call.Task, t.origin
	defer func() {
		if t.executing {
			t.Recover(recover())
		}
		call.Stream, call.Task, t.origin = stream, task, batchOrigin
	}()
	call.Stream, call.Task = in.Stream, in.Task
	t.retryOrigin, t.origin = origin, &t.retryOrigin
	t.watched, t.retry = true, true
	t.Execute(in.Values)
}

// Stage has the plain emits of Execute and of timers gather in Call, up to so many bytes. spill is to take them out.
func (t *Bolt) Stage(limit int, spill func()) {
	t.Call.Staging.Limit = limit
	t.Call.Staging.Spill = func() {
		t.emitted = true
		spill()
	}
}

// WatchCall makes EndCall follow the call in progress, even if it succeeds.
func (t *Bolt) WatchCall() { t.watched = true }

func (t *Bolt) endCall(returned error) error {
	t.Call.Serial++
	t.spill()
	o := Outcome{
		Execute: t.executing, Retry: t.retry, Err: cmp.Or(returned, t.mistake), Returned: returned, Mistake: t.mistake,
		Wrote: t.State.Written(), Acked: t.acked.Load(),
	}
	if o.Execute {
		o.Err = cmp.Or(t.mistake, returned)
	}
	if o.Err != nil {
		t.State.Undo()
	} else {
		t.State.Keep()
	}
	t.executing, t.watched, t.retry, t.mistake = false, false, false, nil
	t.engine.EndCall(o)
	return o.Err
}

// spill hands the engine the emits that are staged, so that nothing overtakes them.
func (t *Bolt) spill() {
	if t.Call.HasStaged() {
		t.Call.Staging.Spill()
	}
}

// call makes a call, other than Execute, that may emit.
func (t *Bolt) call(f func(topology.Output) error) error {
	t.emitted = false
	t.acked.Store(false)
	t.Call.Staging.On = false
	return t.endCall(Guard(func() error { return f(topology.Output(t.Call.Output())) }))
}

// Tick calls the bolt's Tick. The bolt must have a tick interval.
func (t *Bolt) Tick(now time.Time) error {
	return t.call(func(out topology.Output) error { return t.Code.(topology.Ticker).Tick(now, out) })
}

// Flush calls the bolt's Flush, and reports whether it has one.
func (t *Bolt) Flush() (called bool, err error) {
	flusher, has := t.Code.(topology.Flusher)
	if !has {
		return false, nil
	}
	err = t.call(flusher.Flush)
	if err == nil {
		t.forgetKept()
	}
	return true, err
}

// Finish calls the bolt's Finish, and reports whether it has one.
func (t *Bolt) Finish() (called bool, err error) {
	finisher, has := t.Code.(topology.Finisher)
	if !has {
		return false, nil
	}
	return true, t.call(finisher.Finish)
}

// FireTimer fires the first of the timers that State says are due.
func (t *Bolt) FireTimer() error {
	timers := t.State.Due()
	t.lastTimer.Store(max(t.lastTimer.Load(), timers.Clock()))
	return t.call(func(out topology.Output) error {
		// A staged emit would get the origin of the last tuple.
		t.Call.Staging.On = t.Call.Staging.Spill != nil && !t.traced
		return timers.Fire(host.Output(out), func() bool { return t.emitted || t.Call.HasStaged() })
	})
}

// Prepare calls the bolt's Prepare. The bolt must be a Committer.
func (t *Bolt) Prepare() (data []byte, err error) {
	err = Guard(func() (err error) {
		data, err = t.Code.(topology.Committer).Prepare()
		return err
	})
	return data, err
}

// Receipt calls the bolt's Receipt, if it is an Auditor.
func (t *Bolt) Receipt() (receipt []byte, err error) {
	err = Guard(func() error {
		if a, ok := t.Code.(topology.Auditor); ok {
			receipt = a.Receipt()
		}
		return nil
	})
	return receipt, err
}

// Audit calls the bolt's Audit, if it is an Auditor.
func (t *Bolt) Audit(ctx context.Context, receipts [][]byte) error {
	a, ok := t.Code.(topology.Auditor)
	if !ok {
		return nil
	}
	return Guard(func() error { return a.Audit(ctx, receipts) })
}

// Commit calls the bolt's Commit, from a goroutine other than the engine's. The bolt must be a Committer.
func (t *Bolt) Commit(ctx context.Context, batch topology.Batch) error {
	return Guard(func() error { return t.Code.(topology.Committer).Commit(ctx, batch) })
}
