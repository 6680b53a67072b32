package snapshot

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
)

// trialCheckpoint is the longest that a new version runs before the checkpoint that ends its trial.
const trialCheckpoint = time.Second

// coordinator carries out what a checkpoint.Coordinator decides.
type coordinator struct {
	checkpoints *Checkpoints
	epoch       *epoch.Epoch
	bell        watch.Bell

	mu      sync.Mutex
	machine *checkpoint.Coordinator
	stats   metrics.Checkpoints
}

func newCoordinator(c *Checkpoints, now time.Time) *coordinator {
	e := c.epoch
	workers := len(slices.Compact(slices.Sorted(slices.Values(e.Placement()))))
	interval, _ := e.Spec.CheckpointEvery()
	if e.Orders().OnTrial && interval > trialCheckpoint {
		now = now.Add(trialCheckpoint - interval)
	}
	return &coordinator{checkpoints: c, epoch: e, bell: watch.NewBell(), machine: checkpoint.NewCoordinator(e.From.ID, workers, interval, now)}
}

func (c *coordinator) receive(m checkpoint.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machine.Receive(m)
	c.bell.Ring()
}

func (c *coordinator) step(now time.Time) checkpoint.Step {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machine.Step(now)
}

func (c *coordinator) run() {
	e := c.epoch
	wait := e.System.NewWaiter()
	system.Await(e.Ctx, e.System, c.checkpoints.router.Linked())
	for refusals := 0; e.Ctx.Err() == nil; {
		step := c.step(time.Now())
		if step.Announce.Kind == "" {
			wait(e.Ctx, c.bell, step.WaitUntil)
			continue
		}
		var err error
		if step.Commit != nil {
			err = c.commit(step.Commit)
		}
		if e.Ctx.Err() == nil {
			c.checkpoints.announce(c.conclude(step, err, time.Now()))
		}
		// The next will probably be refused too.
		if err != nil {
			e.BackOff(e.Ctx, refusals, 5*time.Second)
			refusals++
		} else if step.Commit != nil {
			refusals = 0
		}
	}
}

// commit keeps a checkpoint open for as long as its dead letters do not fit. No other could be committed
// without them, and each would only add to the nodes' disks and the workers' memory.
func (c *coordinator) commit(commit *control.Commit) error {
	e := c.epoch
	commit.Epoch = e.Number
	for refusals := 0; ; refusals++ {
		_, err := e.Commit(e.Ctx, control.Request{Commit: commit})
		if !control.Refused(err, control.LettersFull) {
			return err
		}
		e.Report(fmt.Errorf("a checkpoint is waiting: %w", err))
		if !e.BackOff(e.Ctx, refusals, 2*time.Second) {
			return e.Ctx.Err()
		}
	}
}

// conclude records how a step went, and returns what to announce.
func (c *coordinator) conclude(step checkpoint.Step, err error, now time.Time) checkpoint.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := step.Announce
	if err != nil {
		m = c.machine.Refused(now)
		if !control.Refused(err, control.StaleEpoch) {
			c.epoch.Report(fmt.Errorf("a checkpoint was refused: %w", err))
		}
	}
	switch m.Kind {
	case checkpoint.Committed:
		c.stats = metrics.Checkpoints{Last: now.UTC(), Took: now.Sub(step.Started), Written: m.Written, Aborted: c.stats.Aborted}
	case checkpoint.Aborted:
		c.stats.Aborted++
	}
	return m
}

func (c *coordinator) metrics() metrics.Checkpoints {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}
