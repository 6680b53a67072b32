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

// guarantee implements exec.Guarantee. It has nothing to do with checkpoints. A spout ends only once its positions are
// stored, and the next epoch simply reads again what is pending.
type guarantee struct {
	router *exchange.Router
	// losses counts the times that frames may have been lost.
	losses atomic.Uint64
}

// New returns the guarantee for the executors behind a router.
func New(router *exchange.Router) exec.Guarantee { return &guarantee{router: router} }

func (g *guarantee) NewRole(e *exec.Executor) exec.Role {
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

// FramesLost makes this worker's spouts replay all that is pending.
func (g *guarantee) FramesLost() {
	g.losses.Add(1)
	g.router.WakeAll()
}

func (*guarantee) Control([]byte) error {
	return fmt.Errorf("%w: a message about checkpoints, in a topology that takes none", frame.ErrMalformed)
}

func (*guarantee) FirstWindow(senders int) int      { return exchange.FullWindow(senders) }
func (*guarantee) LinkBroke()                       {}
func (*guarantee) Start()                           {}
func (*guarantee) Supersede(*control.Orders)        {}
func (*guarantee) Repeaters() []string              { return nil }
func (*guarantee) EndIsDurable(uint64) bool         { return true }
func (*guarantee) Checkpoints() metrics.Checkpoints { return metrics.Checkpoints{} }
