// Package snapshot takes a worker through its checkpoints, once its executors have been captured: it stores their
// changes as layers, merges those, and restores them. In the worker that has the first executor it also coordinates,
// so no checkpoint waits for a leader until it is whole and stored.
package snapshot

import (
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
)

// Checkpoints is what a worker knows of its topology's checkpoints, and how it talks about them. It is safe for concurrent use.
type Checkpoints struct {
	epoch  *epoch.Epoch
	router *exchange.Router
	// coordinatorAt is the worker that coordinates, and coordinator is nil in the others.
	coordinatorAt int
	coordinator   *coordinator

	// triggered, committed and aborted are the ids last announced as such. changed tells of each, and so does bell.
	triggered, committed, aborted atomic.Uint64
	changed                       watch.Signal
	bell                          watch.Bell
}

// NewCheckpoints returns those of an epoch. Its executors must stay where they are for as long as it lasts.
func NewCheckpoints(e *epoch.Epoch, router *exchange.Router, now time.Time) *Checkpoints {
	c := &Checkpoints{epoch: e, router: router, coordinatorAt: e.Placement()[0], bell: watch.NewBell()}
	c.triggered.Store(e.From.ID)
	c.committed.Store(e.From.ID)
	if c.coordinatorAt == e.Identity.Worker {
		c.coordinator = newCoordinator(c, now)
	}
	return c
}

// Start begins to trigger checkpoints, in the worker that coordinates.
func (c *Checkpoints) Start() {
	if c.coordinator != nil {
		c.epoch.Go(c.coordinator.run)
	}
}

// Triggered is the id of the last checkpoint that has begun.
func (c *Checkpoints) Triggered() uint64 { return c.triggered.Load() }

// Committed is the id of the last that has been committed.
func (c *Checkpoints) Committed() uint64 { return c.committed.Load() }

// Aborted is the id of the last that has been given up.
func (c *Checkpoints) Aborted() uint64 { return c.aborted.Load() }

// Changed returns a channel that is closed when one of those three next changes. Every executor is woken then too.
func (c *Checkpoints) Changed() <-chan struct{} { return c.changed.Changed() }

// After returns the latest checkpoint, if it is after some other and has not been given up, and otherwise 0.
func (c *Checkpoints) After(passed uint64) uint64 {
	if id := c.Triggered(); id > passed && id > c.Aborted() {
		return id
	}
	return 0
}

// NoteCommitted takes the cluster's word for a commit whose announcement may have been lost with a link.
func (c *Checkpoints) NoteCommitted(id uint64) { c.committed.Store(max(c.Committed(), id)) }

// Request asks for the next checkpoint at once.
func (c *Checkpoints) Request() { c.tell(checkpoint.Message{Kind: checkpoint.Request}) }

// Metrics is zero in a worker that does not coordinate.
func (c *Checkpoints) Metrics() (m metrics.Checkpoints) {
	if c.coordinator != nil {
		m = c.coordinator.metrics()
	}
	return m
}

// tell sends a message to the coordinator. A link that is down loses it, and its return causes a rollback.
func (c *Checkpoints) tell(m checkpoint.Message) {
	if c.coordinator != nil {
		c.receive(m)
	} else {
		c.router.SendControl(c.coordinatorAt, encode(m))
	}
}

// announce sends the coordinator's message to every worker.
func (c *Checkpoints) announce(m checkpoint.Message) {
	c.router.BroadcastControl(encode(m))
	c.receive(m)
}

func encode(m checkpoint.Message) []byte {
	body, _ := json.Marshal(m) // strings and numbers always encode
	return body
}

// Deliver takes a message from another worker.
func (c *Checkpoints) Deliver(body []byte) error {
	var m checkpoint.Message
	if err := json.Unmarshal(body, &m); err != nil {
		return fmt.Errorf("%w: %w", frame.ErrMalformed, err)
	}
	c.receive(m)
	return nil
}

func (c *Checkpoints) receive(m checkpoint.Message) {
	switch m.Kind {
	case checkpoint.Trigger:
		c.triggered.Store(m.ID)
	case checkpoint.Committed:
		c.committed.Store(m.ID)
	case checkpoint.Aborted:
		c.aborted.Store(m.ID)
	default:
		if c.coordinator != nil {
			c.coordinator.receive(m)
		}
		return
	}
	c.changed.Notify()
	c.bell.Ring()
	c.epoch.Milestone.Ring()
	c.router.WakeAll()
}
