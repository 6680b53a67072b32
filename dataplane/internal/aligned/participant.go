package aligned

import (
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
)

// replayTurn is how long an executor emits letters before it sees to its other work, barriers included.
const replayTurn = 10 * time.Millisecond

// participant is what spout and bolt executors have in common as they take part in checkpoints.
type participant struct {
	*Guarantee
	executor *exec.Executor
	// passed is the last checkpoint that the executor has been captured for.
	passed atomic.Uint64
	// letters has the dead letters since then, and requested says that it has asked for the next checkpoint.
	letters   []deadletter.Letter
	requested bool
	replayer  *deadletter.Replayer
}

func newParticipant(g *Guarantee, e *exec.Executor) *participant {
	p := &participant{Guarantee: g, executor: e, replayer: deadletter.NewReplayer(e.Ctx, e.Epoch, e.Layout, e.In.Bell)}
	p.passed.Store(e.Epoch.From.ID)
	return p
}

// due returns the checkpoint that the executor has yet to pass, or 0.
func (p *participant) due() uint64 { return p.checkpoints.After(p.passed.Load()) }

// requestCheckpoint asks for one at once, unless the executor has since its last.
func (p *participant) requestCheckpoint() {
	if !p.requested {
		p.requested = true
		p.checkpoints.Request()
	}
}

// keptState is a task's part in checkpoints.
type keptState struct {
	task    *task.Task
	saved   snapshot.Saved
	changes *snapshot.Changes
}

// keepState comes before a task opens.
func (p *participant) keepState(t *task.Task) keptState {
	k := keptState{
		task:    t,
		saved:   p.snapshotter.SavedFor(p.executor.Ctx, t.Component(), t.Index(), t.Count()),
		changes: p.snapshotter.NewChanges(t.Component(), t.Index(), t.Count()),
	}
	t.PrepareState = func(store *state.Store) {
		k.changes.Discard() // They are from an attempt to open that failed.
		store.Journal = k.changes.Add
	}
	return k
}

// capture adds what has changed in the state to a capture.
func (k keptState) capture(c *snapshot.Capture) error {
	err := k.task.Changes(c.Full, k.changes.Add)
	c.Take(k.changes)
	c.StateBytes += k.task.State.Usage().Bytes
	return err
}

// pass completes a capture and hands it over, once its barrier has been sent.
func (p *participant) pass(c *snapshot.Capture) {
	e := p.executor
	c.Counts = c.Counts.Plus(e.TaskMetrics())
	c.Letters, p.letters = p.letters, nil
	for progress, ok := p.replayer.TakeProgress(true); ok; progress, ok = p.replayer.TakeProgress(true) {
		c.Replayed = append(c.Replayed, progress)
	}
	if e.Phase() > frame.Draining {
		e.EndSavedIn.CompareAndSwap(0, c.ID)
	}
	p.requested = false
	p.passed.Store(c.ID)
	p.snapshotter.Add(c)
}

// blocking describes the task that holds up a checkpoint, if one of the executor's does.
func (p *participant) blocking(now time.Time) *metrics.Blocking {
	_, timeout := p.epoch.Spec.CheckpointEvery()
	return p.executor.Probe.Blocking(inspect.Progress{
		Opened: p.executor.Opened(), Passed: p.passed.Load(), Latest: p.checkpoints.Triggered(), Timeout: timeout,
	}, now)
}

// replayLetters takes a turn at emitting the component's dead letters again. A letter is settled as soon as it is
// sent, since the checkpoint that has its effects also removes it from the store.
func (p *participant) replayLetters(orders *control.Orders) {
	e, r := p.executor, p.replayer
	r.Follow(orders)
	if r.HasNext() && orders.Mode == control.Run && !e.Out.Overdrawn() {
		start := time.Now()
		for now := start; r.HasNext() && e.Ctx.Err() == nil; now = time.Now() {
			if r.MayStop() && (now.Sub(start) >= replayTurn || e.Out.Overdrawn()) {
				break
			}
			r.SendNext(now, p.sendLetter)
		}
		e.In.Bell.Ring()
	}
	// Only a checkpoint makes room for the next batch.
	if !r.HasNext() && r.Full() && r.HasProgress() {
		p.requestCheckpoint()
	}
}

// replaying takes some orders, which may be newer than those of the last turn, and reports whether they leave letters to be sent.
func (p *participant) replaying(orders *control.Orders) bool {
	p.replayer.Follow(orders)
	return orders.Mode == control.Run && p.replayer.Unsent()
}

func (p *participant) sendLetter(l deadletter.Tuple) error {
	out, from := p.executor.Out, p.executor.Layout.FirstTask
	var route exchange.Route
	if l.To != "" {
		route = out.RouteTo(from, l.Stream, l.To, l.Index, l.Values)
	} else if err := out.Route(&route, from, host.Route{Stream: int16(l.Stream)}, l.Values); err != nil {
		return err
	}
	out.SendLetter(&route, max(l.Round, 1), l.Values)
	out.AwaitRoom()
	l.Done()
	return nil
}
