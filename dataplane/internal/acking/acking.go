// Package acking is the at-least-once guarantee. Each record starts a tree of tuples, whose edges the ackers follow.
// A spout keeps the record until its tree is complete, and replays it if a tuple fails or is lost. The decisions are
// those of package ack.
//
// With no ackers the same code gives at most once, since no record is then tracked.
package acking

import (
	"fmt"
	"sync/atomic"

	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
)

// Guarantee is that of one epoch of a worker.
type Guarantee struct {
	router *exchange.Router
	// losses counts the times that frames may have been lost.
	losses atomic.Uint64
}

// New returns the guarantee for the executors behind a router.
func New(router *exchange.Router) *Guarantee { return &Guarantee{router: router} }

// NewRole returns what an executor is to do.
func (g *Guarantee) NewRole(e *exec.Executor) exec.Role {
	switch {
	case e.Component == nil:
		return &acker{Executor: e, bounds: e.Epoch.Bounds}
	case !e.Component.IsSpout():
		return exec.NewBolt(e, newBolt)
	}
	return exec.NewSpout(e, func(s *exec.Spout) exec.SpoutGuarantee {
		if e.Epoch.Bounds.Ackers == 0 {
			return untrackedSpout{newSpout(s, &g.losses)}
		}
		return newSpout(s, &g.losses)
	})
}

// FirstWindow implements exchange.Policy.
func (*Guarantee) FirstWindow(senders int) int { return exchange.FullWindow(senders) }

// LinkBroke implements exchange.Policy.
func (*Guarantee) LinkBroke() {}

// FramesLost implements exchange.Policy. It makes this worker's spouts replay all that is pending.
func (g *Guarantee) FramesLost() {
	g.losses.Add(1)
	g.router.WakeAll()
}

// Control implements exchange.Policy.
func (*Guarantee) Control([]byte) error {
	return fmt.Errorf("%w: a message about checkpoints, in a topology that takes none", frame.ErrMalformed)
}

// Start has nothing to start.
func (*Guarantee) Start() {}

// Supersede has nothing to do, since records that are pending are simply read again.
func (*Guarantee) Supersede(*control.Orders) {}

// Repeaters is empty.
func (*Guarantee) Repeaters() []string { return nil }

// EndIsDurable is true: a spout ends only once its positions are stored.
func (*Guarantee) EndIsDurable(uint64) bool { return true }

// Checkpoints is zero.
func (*Guarantee) Checkpoints() (none metrics.Checkpoints) { return none }
