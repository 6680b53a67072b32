package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/watch"
	"github.com/galestream/gale/sched"
)

// controlPlane is the control.Cluster of a run's one worker. It applies the worker's requests to the state machine
// that a cluster replicates, and copies what they change to the store.
type controlPlane struct {
	id      control.Identity
	log     *slog.Logger
	changed watch.Signal

	mu      sync.Mutex
	state   *fsm.State
	store   *store
	letters *deadLetters
	missing *missingFields
	// counts and errors are from the worker's latest report.
	counts metrics.Totals
	errors []string
	// storeErr is the failure to store something that ended the run.
	storeErr error
}

// newControlPlane submits the store's topology, and assigns all its executors to one worker.
func newControlPlane(store *store, letters *deadLetters, log *slog.Logger) *controlPlane {
	spec := store.Spec.Clone()
	spec.Workers = 1
	if spec.Ackers() > 0 {
		spec.Config.Ackers = new(1)
	}
	var worker sched.Worker
	for _, e := range spec.Executors() {
		worker.Executors = append(worker.Executors, e.ID)
	}
	id := control.Identity{Topology: store.Run, Worker: 1, Incarnation: 1}
	c := &controlPlane{id: id, log: log, state: fsm.NewLocalState(), store: store, letters: letters, missing: newMissingFields(spec, log)}
	c.apply(fsm.Command{Submit: &fsm.Job{ID: id.Topology, Spec: spec}, From: &store.Saved})
	c.apply(fsm.Command{Assign: &fsm.Assign{Plan: sched.Plan{id.Topology: {Workers: []sched.Worker{worker}}}}})
	return c
}

// topology, apply and persist need the lock.
func (c *controlPlane) topology() *fsm.Topology { return c.state.Topologies[c.id.Topology] }

func (c *controlPlane) apply(cmd fsm.Command) (result fsm.Result) {
	cmd.Format, cmd.Time = fsm.Format, time.Now().UTC()
	c.state, result = c.state.Apply(c.state.Index+1, cmd)
	c.changed.Notify()
	return result
}

// persist stores what a request has done to the topology.
func (c *controlPlane) persist(r control.Request, before, after *fsm.Topology) error {
	switch {
	case before.Terminated() || after.Outcome == fsm.Failed:
		return nil
	case after.Outcome == fsm.Finished:
		// A cluster may now forget the positions, but the next local run carries on from them.
		c.store.Checkpoint = after.Checkpoint
		return c.store.save()
	case r.Rollback != nil && after.Epoch != before.Epoch:
		c.log.Warn("rolling back to the last checkpoint", "cause", r.Rollback.Reason)
		return c.store.removeUncommitted()
	case r.StoreLetters != nil && r.StoreLetters.AppliesIn(after.Epoch):
		return c.letters.addNow(r.StoreLetters.Batch, r.StoreLetters.Letters)
	}
	c.store.Positions, c.store.Agreed = after.Positions, after.Agreed
	switch {
	case after.Checkpoint != before.Checkpoint:
		if err := c.letters.addStored(r.Commit.Letters); err != nil {
			return err
		}
		return c.store.commit(r.Commit, time.Now())
	case r.Save != nil || r.Agree != nil && len(after.Agreed[r.Agree.Component]) > len(before.Agreed[r.Agree.Component]):
		return c.store.save()
	}
	return nil
}

// Commit implements control.Cluster.
func (c *controlPlane) Commit(_ context.Context, r control.Request) (control.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.topology()
	reply := c.apply(c.command(r)).Reply
	if err := c.persist(r, before, c.topology()); err != nil {
		c.storeErr = fmt.Errorf("cannot store the run's state: %w", err)
		c.apply(c.command(control.Request{Fail: &control.Fail{Reason: c.storeErr.Error()}}))
	}
	// As a leader would, stop the worker of a topology that has failed.
	if t := c.topology(); t.Outcome == fsm.Failed {
		c.apply(fsm.Command{ForceStop: &fsm.ForceStop{Topology: t.ID, Epoch: t.Epoch}})
		return control.Reply{Fenced: true}, nil
	}
	reply.Positions, reply.Fenced = maps.Clone(reply.Positions), reply.Fenced || c.storeErr != nil
	return reply, nil
}

// command leaves the dead letters out of a request. They go to a file, so the limits of a cluster's store do not apply.
func (c *controlPlane) command(r control.Request) fsm.Command {
	r.StoreLetters = nil
	if r.Commit != nil {
		r.Commit = new(*r.Commit)
		r.Commit.Letters = nil
	}
	return fsm.Command{FromWorker: &fsm.FromWorker{Identity: c.id, Request: r}}
}

// drain ends the run once nothing is pending.
func (c *controlPlane) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.apply(fsm.Command{Finish: &fsm.Finish{Name: c.topology().Spec.Name}})
}

// outcome returns the result so far, and the error that ended the run. If nothing has ended it, that is interrupted.
// It logs the fields that no record had.
func (c *controlPlane) outcome(interrupted error) (Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, counts, err := c.topology(), c.counts, interrupted
	switch t.Outcome {
	case fsm.Finished:
		counts, err = t.Totals, nil
	case fsm.Failed:
		err = errors.New(t.Reason)
	}
	if c.storeErr != nil {
		err = c.storeErr
	}
	result := c.letters.result
	result.Counts, result.Errors = map[string]Counts{}, c.errors
	for id, n := range counts {
		result.Counts[id] = Counts{
			Emitted: n.Emitted, Executed: n.Executed, Acked: n.Acked, Failed: n.Failed, TimedOut: n.TimedOut, Lost: n.Lost,
			Counters: n.Counters, Gauges: n.Gauges,
		}
	}
	c.missing.finish(counts)
	return result, err
}

// Orders implements control.Cluster.
func (c *controlPlane) Orders(ctx context.Context, after uint64) (control.Orders, error) {
	for {
		changed := c.changed.Changed()
		c.mu.Lock()
		state := c.state
		c.mu.Unlock()
		if state.Topologies[c.id.Topology].Revision > after {
			orders := state.Orders(c.id.Topology)
			orders.Volatile = c.store.dir == ""
			orders.Resumes = !orders.Volatile && orders.Spec.Checkpoints()
			return orders, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return control.Orders{}, ctx.Err()
		}
	}
}

// Store implements control.Cluster.
func (c *controlPlane) Store(_ context.Context, data []byte) (string, error) {
	return c.store.put(data, time.Now())
}

// Fetch implements control.Cluster.
func (c *controlPlane) Fetch(_ context.Context, name string) ([]byte, error) {
	return c.store.get(name)
}

// Report implements control.Cluster.
func (c *controlPlane) Report(_ context.Context, report control.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.topology(); report.Epoch == t.Epoch {
		c.counts = t.Totals.Past().Plus(report.Totals())
		c.missing.update(c.counts, time.Now())
	}
	c.errors = nil
	for _, e := range report.Errors {
		c.errors = append(c.errors, e.Component+": "+e.Message)
	}
}

// Letters implements control.Cluster.
func (*controlPlane) Letters(context.Context, control.LetterBatch) ([]control.Letter, error) {
	return nil, errors.New("a local run stores no dead letters to replay")
}
