package dataplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/topology"
)

// role is what spout, bolt and acker executors do differently.
type role interface {
	// open makes the instances, and reports false if the executor was stopped first.
	open() bool
	// loop returns when the executor is stopped.
	loop()
	// figures is called from the worker's reporting goroutine.
	figures(now time.Time) metrics.Component
}

// executor is a goroutine that runs some tasks of one component. What it writes to for each tuple is padded to cache lines
// of its own: sharing one with another executor can cost a fifth of the speed.
type executor struct {
	topology.Executor
	run *run
	// component is nil for an acker.
	component *component
	role      role
	tasks     []*task
	streams   []stream

	in  inbox
	out *outbox

	ctx     context.Context
	cancel  context.CancelFunc
	stopped chan struct{}
	timer   *time.Timer
	wakeAt  time.Time

	opened atomic.Bool
	// interrupted makes a bolt look up from its batch.
	interrupted atomic.Bool
	// phase is the last frame.Phase that it sent.
	phase atomic.Uint64
	// spells counts the changes between waiting and working, so it is odd while the executor works.
	spells atomic.Uint64
	// lastSeen is what stuckFor saw, and since when.
	lastSeen struct {
		spells, progress uint64
		since            time.Time
	}
	// eventTime and markMoved are for the status, and under the outbox's lock.
	eventTime *metrics.EventTime
	markMoved time.Time

	// captured is the last checkpoint that it has passed, and endedAt the first in its present phase, if that is an end.
	captured, endedAt atomic.Uint64
	// These say what it is doing, in case a checkpoint has to wait.
	goroutine atomic.Pointer[[]byte]
	calling   atomic.Pointer[task]
	excused   atomic.Pointer[excuse]
	lookout   lookout

	meter meter

	// closeErr is set before stopped is closed.
	closeErr error
}

func newExecutor(r *run, id int) *executor {
	e := &executor{Executor: r.executors[id], run: r, component: r.componentOf[id], in: inbox{bell: watch.NewBell()}, stopped: make(chan struct{})}
	e.ctx, e.cancel = context.WithCancel(r.ctx)
	if r.checkpoints != nil {
		e.captured.Store(r.checkpoints.committed.Load())
	}
	e.out = newOutbox(e.Executor, r.epoch, &r.linger, e.in.bell, &e.interrupted)
	switch {
	case e.component == nil:
		e.role = newAcker(e)
		return e
	case id < r.spouts:
		e.role = newSpout(e)
	default:
		e.role = newBolt(e)
	}
	e.streams = r.connect(e.component, e.out)
	e.meter.init(e)
	return e
}

func (e *executor) main() {
	defer close(e.stopped)
	e.goroutine.Store(new(thisGoroutine()))
	e.timer = time.NewTimer(0)
	defer e.timer.Stop()
	defer e.closeTasks()
	defer func() {
		if e.ctx.Err() == nil {
			e.run.fail(e.Component + ": it ended its goroutine, as runtime.Goexit and a test's Fatal do")
		}
	}()
	if !e.role.open() {
		return
	}
	e.opened.Store(true)
	e.run.bell.Ring()
	select {
	case <-e.run.linked:
	case <-e.ctx.Done():
		return
	}
	e.spells.Add(1)
	e.out.stopwatch.Turn(measure.Busy, uptime())
	e.role.loop()
}

// stop does not wait; see stopped.
func (e *executor) stop() {
	e.cancel()
	e.interrupted.Store(true)
	e.out.close()
	e.in.bell.Ring()
}

// openTask calls open until it succeeds, and reports false if the executor was stopped first.
func (e *executor) openTask(t *task, open func() (any, error)) bool {
	e.calling.Store(t)
	for failures := 0; e.ctx.Err() == nil; failures++ {
		err := guard(func() (err error) {
			instance, err := open()
			if err == nil && instance == nil {
				return topology.Fatal(errors.New("its open function returned neither an instance nor an error"))
			}
			if err == nil {
				t.instance = instance
			}
			return err
		})
		if err == nil {
			return true
		}
		if e.ctx.Err() == nil {
			t.Report(err)
		}
		e.excuse(t, "it has failed to open: "+message(err))
		if topology.IsFatal(err) {
			<-e.ctx.Done()
		}
		backoff.Sleep(e.ctx, backoff.Delay(failures, 100*time.Millisecond, 10*time.Second))
		e.excuse(nil, "")
	}
	return false
}

func (e *executor) closeTasks() {
	for _, t := range e.tasks {
		if closer, ok := t.instance.(io.Closer); ok {
			if err := guard(closer.Close); err != nil {
				e.run.worker.errors.add(e.Component, t.id, err, t.log)
				e.closeErr = fmt.Errorf("close %s: %w", e.Component, err)
			}
		}
		t.goroutines.Wait()
	}
}

// idle sends what is staged, and waits for the bell or, unless it is zero, for a time.
func (e *executor) idle(until time.Time) {
	e.out.flush()
	e.await(until, measure.Idle)
}

// await is the wait of idle, whose time counts as an activity.
func (e *executor) await(until time.Time, as measure.Activity) {
	if e.ctx.Err() != nil {
		return
	}
	// A timer that fires early only costs a turn of the loop, so it is rarely moved.
	if !until.IsZero() && (e.wakeAt.IsZero() || until.Before(e.wakeAt)) {
		e.wakeAt = until
		e.timer.Reset(time.Until(until))
	}
	e.spells.Add(1)
	e.out.stopwatch.Turn(as, uptime())
	select {
	case <-e.in.bell:
	case <-e.timer.C:
		e.wakeAt = time.Time{}
	}
	e.out.stopwatch.Turn(measure.Busy, uptime())
	e.spells.Add(1)
}

// stuckFor notices from the outside that one call is taking long, so that calls need not read the clock.
// It needs the outbox's lock.
func (e *executor) stuckFor(now time.Time, progress uint64) time.Duration {
	seen := &e.lastSeen
	if spells := e.spells.Load(); spells%2 == 0 || e.out.blocked > 0 || spells != seen.spells || progress != seen.progress {
		seen.spells, seen.progress, seen.since = spells, progress, now
	}
	return now.Sub(seen.since)
}

func (e *executor) setPhase(phase frame.Phase) {
	if frame.Phase(e.phase.Load()) != phase {
		e.out.mu.Lock()
		e.out.setProgress(phase, e.out.mark)
		e.out.mu.Unlock()
		e.endedAt.Store(0)
		e.phase.Store(uint64(phase))
		e.run.bell.Ring()
	}
}

// reroute points the executor's outbox and groupings at the paths now in force.
func (e *executor) reroute(route func(executor uint16) path) {
	e.out.mu.Lock()
	defer e.out.mu.Unlock()
	if e.out.closed {
		return
	}
	e.out.reroute(route)
	for i := range e.streams {
		for _, sub := range e.streams[i].subscriptions {
			if sub.picker != nil {
				sub.picker.Locate(func(task int) bool { return sub.targets[task].channel.path == path(e.run) })
			}
		}
	}
}

// refuse closes the link that brought a frame that makes no sense.
func (e *executor) refuse(a arrival, err error) {
	e.run.log.Error("refused a frame", "executor", e.ID, "from", a.From, "error", err)
	if s, ok := a.via.(*link.Session); ok {
		s.Close(err)
	}
}

// earliest returns the earlier of two times, of which a zero one means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
