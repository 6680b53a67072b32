package dataplane

import (
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/manifest"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
)

// trialCheckpoint is the longest that a new version runs before the checkpoint that ends its trial.
const trialCheckpoint = time.Second

// checkpoints is what a run knows of its topology's checkpoints, and how it talks about them. The worker that
// has the first executor coordinates them, so none waits for a leader until it is whole and stored.
type checkpoints struct {
	run    *run
	keeper *keeper
	// wanted, committed and aborted are the ids last announced as such. changed tells of each.
	wanted, committed, aborted atomic.Uint64
	changed                    watch.Signal

	// coordinator is nil in the other workers.
	mu          sync.Mutex
	coordinator *checkpoint.Coordinator
	figures     metrics.Checkpoints
	bell        watch.Bell
}

func newCheckpoints(r *run, from *manifest.Checkpoint) *checkpoints {
	c := &checkpoints{run: r, bell: watch.NewBell()}
	if from == nil {
		from = new(manifest.Checkpoint)
	}
	c.wanted.Store(from.ID)
	c.committed.Store(from.ID)
	c.keeper = newKeeper(c, from)
	return c
}

// start follows the run's first placement, and needs its lock.
func (c *checkpoints) start() {
	r := c.run
	r.worker.goroutines.Go(c.keeper.main)
	r.worker.goroutines.Go(c.watchForDelay)
	if r.owner[0] != r.worker.Identity.Worker {
		return
	}
	workers := map[int]bool{}
	for _, worker := range r.owner {
		workers[worker] = true
	}
	interval, _ := r.spec.CheckpointEvery()
	since := time.Now()
	if r.orders.Load().OnTrial && interval > trialCheckpoint {
		since = since.Add(trialCheckpoint - interval)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.coordinator = checkpoint.NewCoordinator(c.committed.Load(), len(workers), interval, since)
	r.worker.goroutines.Go(c.coordinate)
}

// due returns the checkpoint that an executor has yet to pass, or 0.
func (c *checkpoints) due(e *executor) uint64 {
	if id := c.wanted.Load(); id > e.captured.Load() && id > c.aborted.Load() {
		return id
	}
	return 0
}

// hurry asks for the next checkpoint at once.
func (c *checkpoints) hurry() { c.tell(checkpoint.Message{Kind: checkpoint.Hurry}) }

// tell sends a message to the coordinator. A link that is down loses it, and its return causes a rollback.
func (c *checkpoints) tell(m checkpoint.Message) {
	r := c.run
	r.mu.Lock()
	here, session := r.owner[0] == r.worker.Identity.Worker, r.sessions[r.owner[0]]
	r.mu.Unlock()
	if here {
		c.receive(m)
	} else if session != nil {
		session.Send(c.frameOf(m))
	}
}

func (c *checkpoints) announce(m checkpoint.Message) {
	c.run.mu.Lock()
	for _, session := range c.run.sessions {
		session.Send(c.frameOf(m))
	}
	c.run.mu.Unlock()
	c.receive(m)
}

func (c *checkpoints) frameOf(m checkpoint.Message) (frame.Header, []byte) {
	body, _ := json.Marshal(m) // strings and numbers always encode
	return frame.Header{Kind: frame.Checkpoint, Epoch: c.run.epoch}, body
}

func (c *checkpoints) deliver(f *frame.Frame) error {
	defer f.Release()
	var m checkpoint.Message
	if err := json.Unmarshal(f.Body, &m); err != nil || c == nil {
		return fmt.Errorf("%w: a message about checkpoints that makes no sense here", frame.ErrMalformed)
	}
	c.receive(m)
	return nil
}

func (c *checkpoints) receive(m checkpoint.Message) {
	switch m.Kind {
	case checkpoint.Trigger:
		c.wanted.Store(m.ID)
	case checkpoint.Committed:
		c.committed.Store(m.ID)
	case checkpoint.Aborted:
		c.aborted.Store(m.ID)
	default:
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.coordinator != nil {
			c.coordinator.Receive(m)
			c.bell.Ring()
		}
		return
	}
	c.changed.Notify()
	c.keeper.bell.Ring()
	c.run.bell.Ring()
	for e := range c.run.each {
		e.in.bell.Ring()
	}
}

func (c *checkpoints) coordinate() {
	r := c.run
	select {
	case <-r.linked:
	case <-r.ctx.Done():
	}
	for refusals := 0; r.ctx.Err() == nil; {
		c.mu.Lock()
		step := c.coordinator.Step(time.Now())
		c.mu.Unlock()
		if step.Announce.Kind == "" {
			await(r.ctx, c.bell, step.WaitUntil)
			continue
		}
		var err error
		if step.Commit != nil {
			step.Commit.Epoch = r.epoch
			err = c.commit(step.Commit)
		}
		if r.ctx.Err() == nil {
			c.announce(c.conclude(step, err))
		}
		// The next will probably be refused too.
		if err != nil {
			backoff.Sleep(r.ctx, backoff.Delay(refusals, 100*time.Millisecond, 5*time.Second))
			refusals++
		} else if step.Commit != nil {
			refusals = 0
		}
	}
}

// commit keeps a checkpoint open for as long as its dead letters do not fit. No other could be committed
// without them, and each would only add to the nodes' disks and the workers' memory.
func (c *checkpoints) commit(commit *control.Commit) error {
	r := c.run
	for refusals := 0; ; refusals++ {
		_, err := r.commit(r.ctx, control.Request{Commit: commit})
		if !control.Refused(err, control.LettersFull) {
			return err
		}
		r.report(fmt.Errorf("a checkpoint is waiting: %w", err))
		if !backoff.Sleep(r.ctx, backoff.Delay(refusals, 100*time.Millisecond, 2*time.Second)) {
			return r.ctx.Err()
		}
	}
}

// conclude records how a step went, and returns what to announce.
func (c *checkpoints) conclude(step checkpoint.Step, err error) checkpoint.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	m, now := step.Announce, time.Now()
	if err != nil {
		m = c.coordinator.Refused(now)
		if !control.Refused(err, control.StaleEpoch) {
			c.run.report(fmt.Errorf("a checkpoint was refused: %w", err))
		}
	}
	switch m.Kind {
	case checkpoint.Committed:
		c.figures.Last, c.figures.Took, c.figures.Written = now.UTC(), now.Sub(step.Started), m.Written
	case checkpoint.Aborted:
		c.figures.Aborted++
	}
	return m
}

func (c *checkpoints) report() metrics.Checkpoints {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.figures
}
