package dataplane

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
)

// simName is the topology's name and its id.
const simName = "sim"

func (s *simulation) topology() *fsm.Topology { return s.state.Topologies[simName] }

// apply commits a command, as Raft would, and checks the state that it leads to.
func (s *simulation) apply(cmd fsm.Command) fsm.Result {
	cmd.Format, cmd.Time = fsm.Format, s.now
	before := s.topology()
	var result fsm.Result
	s.state, result = s.state.Apply(s.state.Index+1, cmd)
	after := s.topology()
	s.record(s.state.Index, after.Revision)
	if before != nil {
		s.checkChange(before, after)
	}
	s.stateChanged.Notify()
	return result
}

// lead does the work of the leader and the supervisors: it ends waits, assigns workers, and starts them.
func (s *simulation) lead() {
	for s.ctx.Err() == nil {
		changed := s.stateChanged.Changed()
		t, deadline := s.topology(), system.Never
		switch {
		case t.StopDue(s.now):
			s.apply(fsm.Command{ForceStop: &fsm.ForceStop{Topology: simName, Epoch: t.Epoch}})
		case t.Stop != nil:
			deadline = t.Stop.Deadline
		case t.Outcome == fsm.Killed:
			s.apply(fsm.Command{Resume: &fsm.Resume{Name: simName}})
		case t.Outcome == "" && len(t.Workers) == 0:
			s.schedule()
		}
		for _, assigned := range s.topology().Workers {
			if w := s.workers[assigned.ID]; w == nil || w.dead {
				s.launch(assigned)
			}
		}
		s.wait(s.ctx, changed, deadline)
		s.sleep(s.ctx, s.spread(10*time.Millisecond))
	}
}

// schedule places the executors, and replaces the lost workers with ones on a new node.
func (s *simulation) schedule(lost ...int) {
	t := s.topology()
	view := sched.Topology{ID: simName, Spec: t.Spec, Executors: t.Spec.Executors()}
	for _, w := range t.Workers {
		if !slices.Contains(lost, w.ID) {
			view.Workers = append(view.Workers, w.Worker)
		}
	}
	cluster := sched.Cluster{Nodes: []sched.Node{{ID: fmt.Sprint("node", t.LastWorker), Slots: t.Spec.Workers}}}
	s.apply(fsm.Command{Assign: &fsm.Assign{
		Plans: s.state.Plans, Plan: sched.Even{}.Schedule([]sched.Topology{view}, cluster),
		Drop: []fsm.Drop{{Topology: simName, Workers: lost}},
	}})
}

// simWorker is one incarnation of a worker, and its control.Cluster.
type simWorker struct {
	*simulation
	*process
	identity control.Identity
	worker   *worker
	mesh     *simMesh
	// Until these times, what it sends is slow, and it can make no new link.
	slowUntil, cutUntil time.Time
}

// simLead lets a spout's task get only a few records ahead of the slowest.
const simLead = 2 << 10

// launch starts the next incarnation of a worker.
func (s *simulation) launch(assigned fsm.Worker) {
	w := &simWorker{simulation: s, identity: control.Identity{Topology: simName, Worker: assigned.ID, Incarnation: assigned.Incarnation + 1}}
	w.process = &process{scheduler: s.scheduler, name: fmt.Sprintf("worker %d.%d", assigned.ID, w.identity.Incarnation)}
	w.mesh = &simMesh{simWorker: w}
	addr := fmt.Sprint("process ", len(s.byAddr))
	s.workers[assigned.ID], s.byAddr[addr] = w, w
	w.worker = newWorker(s.ctx, Config{
		Identity: w.identity, Cluster: w, Addr: addr, Log: s.log.With("in", w.name),
		Load: func(*topology.Spec) (topology.Code, error) { return s.code, nil },
	}, w.process, w.mesh)
	if s.spills {
		w.worker.newBudget = w.tinyBudget
	}
	if !s.flood {
		w.worker.MaxLead = simLead
	}
	w.Go(func() {
		// A worker that is frozen while it stops its tasks takes them to be stuck, and exits.
		if err := w.worker.run(); err != nil && !errors.Is(err, errStuck) {
			s.failf("%s exited: %v", w.name, err)
		}
		w.die()
	})
}

// die ends the process at once.
func (w *simWorker) die() {
	w.dead, w.frozenUntil = true, system.Never
	w.worker.Exit()
	w.stateChanged.Notify()
}

// latency is how long the worker's next message takes.
func (w *simWorker) latency() time.Duration {
	if w.now.Before(w.slowUntil) {
		return w.spread(500 * time.Millisecond)
	}
	return w.spread(4 * time.Millisecond)
}

// call takes a request to the cluster and its answer back. If the worker stops waiting, as when it crashes, the
// request may still take effect later. If an answer is lost, the request is made again.
func (w *simWorker) call(ctx context.Context, effect func()) error {
	for ctx.Err() == nil {
		if !w.sleep(ctx, w.latency()) {
			w.world.Go(func() {
				if w.oneIn(2) && w.sleep(w.ctx, w.spread(200*time.Millisecond)) {
					w.effects[lateRequests]++
					effect()
				}
			})
			break
		}
		effect()
		if w.sleep(ctx, w.latency()) && !w.oneIn(20) {
			return nil
		}
	}
	return ctx.Err()
}

// Orders implements control.Cluster.
func (w *simWorker) Orders(ctx context.Context, after uint64) (control.Orders, error) {
	for ctx.Err() == nil && w.topology().Revision <= after {
		w.wait(ctx, w.stateChanged.Changed(), system.Never)
	}
	orders := w.state.Orders(simName)
	w.sleep(ctx, w.latency())
	return orders, ctx.Err()
}

// Commit implements control.Cluster.
func (w *simWorker) Commit(ctx context.Context, request control.Request) (control.Reply, error) {
	if request.StoreLetters != nil {
		stored := *request.StoreLetters
		data, err := control.EncodeLetters(stored.Batch.Source, stored.Letters)
		if err != nil {
			return control.Reply{}, err
		}
		batch := control.BatchOf(w.storeBlob(data), stored.Batch.Source, stored.Letters)
		batch.AtBolt, batch.Key = stored.Batch.AtBolt, stored.Batch.Key
		stored.Batch, stored.Letters = batch, nil
		request.StoreLetters = &stored
	}
	var reply control.Reply
	err := w.call(ctx, func() {
		reply = w.apply(fsm.Command{FromWorker: &fsm.FromWorker{Identity: w.identity, Request: request}}).Reply
		if reply.Fenced {
			w.effects[fencedRequests]++
		}
	})
	if err != nil {
		return control.Reply{}, err
	}
	return reply, nil
}

// Report implements control.Cluster. Metrics decide nothing.
func (w *simWorker) Report(_ context.Context, report control.Report) {
	for _, spout := range simSpouts {
		if report.Components[spout].WaitsFor != "" {
			w.effects[waitsForPeers]++
		}
	}
}

// Letters implements control.Cluster.
func (w *simWorker) Letters(ctx context.Context, batch control.LetterBatch) ([]control.Letter, error) {
	if !w.sleep(ctx, w.latency()) {
		return nil, ctx.Err()
	}
	for _, stored := range w.topology().Letters {
		if stored.Blob == batch.Blob {
			letters, err := control.DecodeLetters(w.blobs[batch.Blob])
			return stored.Remaining(letters), err
		}
	}
	return nil, nil
}

// Store implements control.Cluster.
func (w *simWorker) Store(ctx context.Context, data []byte) (string, error) {
	data = slices.Clone(data)
	return blobName(data), w.call(ctx, func() { w.storeBlob(data) })
}

// Fetch implements control.Cluster.
func (w *simWorker) Fetch(ctx context.Context, name string) ([]byte, error) {
	if !w.sleep(ctx, w.latency()) {
		return nil, ctx.Err()
	}
	if w.oneIn(200) {
		return nil, control.ErrUnavailable
	}
	if w.blobs[name] == nil {
		return nil, control.ErrLost
	}
	return slices.Clone(w.blobs[name]), nil
}

func (s *simulation) storeBlob(data []byte) string {
	s.record(uint64(crc32.ChecksumIEEE(data)))
	name := blobName(data)
	s.blobs[name] = data
	return name
}

func blobName(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
