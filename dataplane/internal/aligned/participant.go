package aligned

import (
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
)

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

// addChanges adds what has changed in a task's state to a capture.
func addChanges(c *snapshot.Capture, t *task.Task) error {
	component := t.Component()
	return t.Changes(c.Full, func(table string, r state.Record) { c.Changes.Add(component, table, r) })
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
