// Package aligned is the exactly-once guarantee. Barriers flow from the spouts through the graph, each executor is
// captured when it has had one from all its senders, and package snapshot stores the captures as a checkpoint. Sinks
// publish, and spouts get their acks, once that is committed. After a failure everything goes back to it.
//
// A call has no effect until it has succeeded. So a tuple that fails is retried where it is, and one that is held or
// waits for a retry goes into the checkpoint as the tuple that it is.
package aligned

import (
	"fmt"
	"time"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/snapshot"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// Guarantee is that of one epoch of a worker.
type Guarantee struct {
	epoch       *epoch.Epoch
	checkpoints *snapshot.Checkpoints
	snapshotter *snapshot.Snapshotter
	copies      Copies
	// These do not change after Start, since moving an executor ends the epoch.
	participants []*participant
	spouts       []*spout
	bolts        []*bolt
	// requestedFor is the generation for whose ending a checkpoint was last asked for.
	requestedFor uint64
}

// New returns the guarantee for the executors behind a router. copies is the worker's, and must not be nil.
func New(e *epoch.Epoch, router *exchange.Router, copies Copies) *Guarantee {
	checkpoints := snapshot.NewCheckpoints(e, router, time.Now())
	return &Guarantee{epoch: e, checkpoints: checkpoints, snapshotter: snapshot.NewSnapshotter(checkpoints), copies: copies}
}

// NewRole returns what an executor is to do.
func (g *Guarantee) NewRole(e *exec.Executor) exec.Role {
	p := newParticipant(g, e)
	g.participants = append(g.participants, p)
	if e.Component.IsSpout() {
		return exec.NewSpout(e, func(s *exec.Spout) exec.SpoutGuarantee {
			g.spouts = append(g.spouts, newSpout(s, p))
			return g.spouts[len(g.spouts)-1]
		})
	}
	return exec.NewBolt(e, func(b *exec.Bolt) exec.BoltGuarantee {
		g.bolts = append(g.bolts, newBolt(b, p))
		return g.bolts[len(g.bolts)-1]
	})
}

// Start follows the making of the executors.
func (g *Guarantee) Start() {
	g.epoch.Go(g.snapshotter.Run)
	g.epoch.Go(g.watchForDelay)
	g.checkpoints.Start()
}

// FirstWindow implements exchange.Policy. A barrier waits behind tuples, so credit starts small, and grows with the
// receiver's speed.
func (*Guarantee) FirstWindow(int) int { return exchange.LeastWindow }

// LinkBroke implements exchange.Policy.
func (g *Guarantee) LinkBroke() {
	g.epoch.RollBack("a link between two workers broke", control.Transient)
}

// FramesLost implements exchange.Policy. The workers at the ends of the link have asked for a rollback already.
func (*Guarantee) FramesLost() {}

// Control implements exchange.Policy.
func (g *Guarantee) Control(body []byte) error { return g.checkpoints.Deliver(body) }

// Supersede comes before the executors are stopped for the orders of another epoch. The spouts then fail every
// record that no committed checkpoint covers, so they must know of the last.
func (g *Guarantee) Supersede(next *control.Orders) {
	if next.Checkpoint != nil {
		g.checkpoints.NoteCommitted(next.Checkpoint.ID)
	}
}

// Repeaters lists the spouts here that cannot go back to a checkpoint. They make up for a rollback by emitting
// again whatever they were not told is done. The executors must be open.
func (g *Guarantee) Repeaters() (spouts []string) {
	for _, s := range g.spouts {
		if t := s.Tasks[0]; t.Code != nil && t.Resumer == nil && t.Dropper == nil {
			spouts = append(spouts, s.Component.ID)
		}
	}
	return spouts
}

// EndIsDurable reports whether committed checkpoints have the ending of every executor here, and the sinks have
// published those. If not, it asks for a checkpoint, once for each generation.
func (g *Guarantee) EndIsDurable(generation uint64) bool {
	durable := true
	for _, p := range g.participants {
		id := p.executor.EndSavedIn.Load()
		durable = durable && id != 0 && id <= g.checkpoints.Committed()
	}
	for _, b := range g.bolts {
		durable = durable && b.EndSavedIn.Load() < b.firstUnpublished()
	}
	if !durable && g.requestedFor != generation {
		g.requestedFor = generation
		g.checkpoints.Request()
	}
	return durable
}

// Checkpoints says how they are going, in the worker that coordinates them.
func (g *Guarantee) Checkpoints() metrics.Checkpoints { return g.checkpoints.Metrics() }

// rollBackFor asks for a rollback because of an error in a task, and judges how likely that is to happen again.
func rollBackFor(e *exec.Executor, what string, err error) {
	penalty := control.FailingBolt
	if topology.IsBadRecord(err) {
		penalty = control.PoisonRecord
	} else if topology.IsTransient(err) {
		penalty = control.Transient
	}
	e.Epoch.RollBack(fmt.Sprintf(what, e.Component.ID)+": "+task.Message(err), penalty)
}
