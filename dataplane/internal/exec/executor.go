// Package exec has the loops of the spout and bolt executors, and takes them to the end of their input.
//
// A loop takes frames from the exchange, calls the tasks through package task, and hands their emits back to the
// exchange. What becomes of a tuple that is held or fails, and when a record is safe, it leaves to a BoltGuarantee or
// a SpoutGuarantee. Those call back into the executor from its own goroutine, unless a method says otherwise.
package exec

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/dataplane/internal/watermark"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// Role is what spout, bolt and acker executors do differently.
type Role interface {
	// Open makes the instances, and reports false if the executor was stopped first.
	Open() bool
	// Loop returns when the executor is stopped.
	Loop()
	// Close comes before the tasks are closed, even if Open did not succeed.
	Close()
}

// measured is the Role of a component. Other goroutines call its methods.
type measured interface {
	metrics(now time.Time) metrics.Component
	read() inspect.Reading
}

// Executor is a goroutine that runs some tasks of one component. What it writes to for each tuple is padded to cache lines
// of its own: sharing one with another executor can cost a fifth of the speed.
type Executor struct {
	*exchange.Endpoint
	// Layout has its id, and says which tasks it runs.
	Layout topology.Executor
	Epoch  *epoch.Epoch
	// Component is nil for an acker.
	Component *plan.Component
	// Ctx ends when the executor is to stop.
	Ctx   context.Context
	Probe inspect.Probe
	// EndSavedIn is for the guarantee to note the first checkpoint that has the executor's ending. A change of phase clears it.
	EndSavedIn atomic.Uint64

	role    Role
	tasks   []*task.Task
	linked  <-chan struct{}
	cancel  context.CancelFunc
	wait    system.Waiter
	stopped <-chan struct{}
	// closeErr is set before stopped is closed.
	closeErr error
	opened   atomic.Bool

	// phase and marks are the last that it sent, and markMoved is when the watermark last changed.
	phase     atomic.Uint64
	marks     watermark.Marks
	markMoved time.Time
	// eventTime and usage are for the status.
	eventTime atomic.Pointer[metrics.EventTime]
	usage     atomic.Pointer[state.Usage]

	nextMeasure time.Time

	// These belong to the worker's reports.
	meter *inspect.Meter
	rates *metrics.Executor
}

// New adds an executor to a worker's exchange. newRole returns what it is to do.
func New(ep *epoch.Epoch, router *exchange.Router, id int, newRole func(*Executor) Role) *Executor {
	e := &Executor{
		Layout: ep.Executors[id], Epoch: ep, Component: ep.ComponentOf[id],
		linked: router.Linked(), wait: ep.System.NewWaiter(), marks: watermark.Marks{Mark: watermark.Start},
	}
	e.Ctx, e.cancel = context.WithCancel(ep.Ctx)
	e.usage.Store(new(state.Usage))
	e.Endpoint = router.Add(id, &e.Probe, e.receive)
	e.Probe.Calling(e.Layout.FirstTask)
	e.role = newRole(e)
	if e.Component != nil {
		e.meter = inspect.NewMeter(&e.Probe, e.Layout.Tasks, len(e.Component.Inputs), inspect.Uptime())
	}
	return e
}

// Start starts the goroutine.
func (e *Executor) Start() { e.stopped = e.Epoch.System.Go(e.run) }

func (e *Executor) run() {
	e.Probe.Attach()
	defer e.closeTasks()
	defer e.role.Close()
	defer func() {
		if e.Ctx.Err() == nil {
			e.Epoch.Fail(e.Layout.Component + ": it ended its goroutine, as runtime.Goexit and a test's Fatal do")
		}
	}()
	if !e.awaitDisk() || !e.role.Open() {
		return
	}
	e.opened.Store(true)
	e.Epoch.Milestone.Ring()
	if system.Await(e.Ctx, e.Epoch.System, e.linked) {
		e.Probe.Switch(measure.Busy)
		e.role.Loop()
	}
}

// Stop tells the executor to stop, and returns a channel that is closed once it has. Any goroutine may call it.
func (e *Executor) Stop() <-chan struct{} {
	e.cancel()
	e.Interrupted.Store(true)
	e.Out.Close()
	e.In.Bell.Ring()
	return e.stopped
}

// CloseErr is the error of a task's Close, once the executor has stopped.
func (e *Executor) CloseErr() error { return e.closeErr }

// Opened reports whether all its tasks have opened. Any goroutine may call it.
func (e *Executor) Opened() bool { return e.opened.Load() }

// Halt fails the topology because of a task, and waits to be stopped.
func (e *Executor) Halt(t *task.Task, err error) {
	t.Report(topology.Fatal(err))
	system.Await(e.Ctx, e.Epoch.System, nil)
}

// openTask calls open until it succeeds, and reports false if the executor was stopped first.
func (e *Executor) openTask(t *task.Task, open func() error) bool {
	e.Probe.Calling(t.ID())
	for failures := 0; e.Ctx.Err() == nil; failures++ {
		err := open()
		if err == nil || e.Ctx.Err() != nil {
			return err == nil
		}
		e.Probe.Block(t.ID(), "it has failed to open: "+task.Message(err))
		if topology.IsFatal(err) {
			e.Halt(t, err)
			return false
		}
		t.Report(err)
		e.Epoch.BackOff(e.Ctx, failures, 10*time.Second)
		e.Probe.Unblock()
	}
	return false
}

func (e *Executor) closeTasks() {
	for _, t := range e.tasks {
		if err := t.Close(); err != nil {
			e.Epoch.Errors.Add(t.Component(), t.ID(), err, t.Log())
			e.closeErr = fmt.Errorf("close %s: %w", t.Component(), err)
		}
		t.AwaitGoroutines()
	}
}

// Idle sends what is batched, and waits for the executor's bell or for a time, which may be system.Never.
func (e *Executor) Idle(until time.Time) {
	e.Out.Flush()
	e.await(until, measure.Idle)
}

// await is the wait of Idle, whose time counts as an activity.
func (e *Executor) await(until time.Time, as measure.Activity) {
	e.Probe.Switch(as)
	e.wait(e.Ctx, e.In.Bell, until)
	e.Probe.Switch(measure.Busy)
}

// Phase is the last that the executor sent downstream. Any goroutine may call it.
func (e *Executor) Phase() frame.Phase { return frame.Phase(e.phase.Load()) }

func (e *Executor) setPhase(phase frame.Phase) {
	if e.Phase() == phase {
		return
	}
	e.Out.SendMarker(phase, &e.marks)
	e.EndSavedIn.Store(0)
	e.phase.Store(uint64(phase))
	e.Epoch.Milestone.Ring()
}

// sendEnd sends the marks of an executor that will emit no more.
func (e *Executor) sendEnd(now time.Time) {
	e.sendMarks(watermark.Marks{Mark: watermark.End}, watermark.Progress{Ahead: state.Never}, now)
}

// sendMarks sends them if they have changed, with a watermark that does not go back. If the component has event time, the
// status shows that watermark, with the rest of p.
func (e *Executor) sendMarks(marks watermark.Marks, p watermark.Progress, now time.Time) {
	if e.marks.Time != state.Forever {
		marks.Time = max(marks.Time, e.marks.Time)
	}
	if marks.Time != e.marks.Time || marks.Idle != e.marks.Idle || e.markMoved.IsZero() {
		e.markMoved = now.UTC()
	}
	e.marks = marks
	e.Out.SendMarker(e.Phase(), &e.marks)
	if e.Component.EventTime != nil {
		e.eventTime.Store(&metrics.EventTime{Watermark: marks.Time, Idle: marks.Idle, Behind: p.Behind, Ahead: p.Ahead, Moved: e.markMoved})
	}
}

// Malformed closes the link that brought a frame that makes no sense.
func (e *Executor) Malformed(a exchange.Arrival, err error) {
	e.Epoch.Log.Error("refused a frame", "executor", e.Layout.ID, "from", a.From, "error", err)
	if conn, ok := a.Via.(link.Conn); ok {
		conn.Close(err)
	}
}

// Unexpected is the error of a frame whose kind or sender an executor has no use for.
func Unexpected(f *frame.Frame) error {
	return fmt.Errorf("%w: executor %d cannot use this frame of kind %d from executor %d", frame.ErrMalformed, f.To, f.Kind, f.From)
}
