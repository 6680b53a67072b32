package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/backoff"
)

// await polls until check returns nil. After Patience, it returns check's last error.
func (r *run) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	for last := errors.New("there was no answer"); ; {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			last = err
		}
		if !backoff.Sleep(ctx, pollEvery) {
			return fmt.Errorf("after %v, %w", r.Patience, last)
		}
	}
}

// awaitRecords waits for the records that are due by a time. Patience is counted from that time, so countOverdue counts
// as lost any record that this gives up on.
func (r *run) awaitRecords(ctx context.Context, dueBy time.Time) error {
	backoff.Sleep(ctx, time.Until(dueBy))
	var auditErr error
	err := r.await(ctx, func(context.Context) error {
		n, missing, err := r.audit.firstMissing(dueBy)
		auditErr = err
		if err == nil && missing {
			return fmt.Errorf("record %d has not reached the sink", n)
		}
		return nil
	})
	return errors.Join(auditErr, err)
}

func (r *run) awaitNodes(ctx context.Context) (types.Cluster, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	return r.cluster.AwaitReady(ctx)
}

// snapshot is the cluster in a steady state, just before a fault.
type snapshot struct {
	leader   *loopback.Node
	topology string
	workers  []types.Worker
	// target is the worker that a fault must hit, or nil for one at random.
	target *types.Worker
}

// awaitSteadyState waits until every node is up, the workers are on different nodes, and no record is overdue.
func (r *run) awaitSteadyState(ctx context.Context) (snapshot, error) {
	t, err := r.awaitWorkers(ctx)
	if err != nil {
		return snapshot{}, err
	}
	nodes := map[string]bool{}
	for _, w := range t.Workers {
		nodes[w.Node] = true
	}
	if len(nodes) < r.size {
		if err := r.rebalance(ctx, types.Rebalance{}); err != nil {
			return snapshot{}, err
		}
		t, err = r.awaitWorkers(ctx)
		if err != nil {
			return snapshot{}, err
		}
	}
	// The pause lets faults fall at any point of the timers' cycles.
	pause := time.Duration(r.random.Int64N(int64(500 * time.Millisecond)))
	if !r.ExactlyOnce {
		err = r.awaitRecords(ctx, time.Now().Add(2*inFlightWindow+pause))
	} else {
		err = r.awaitRecords(ctx, time.Now())
		// Records become visible when a checkpoint ends, so here the pause has to follow them.
		backoff.Sleep(ctx, pause%checkpointEvery)
	}
	if err != nil {
		return snapshot{}, err
	}
	view, err := r.awaitNodes(ctx)
	return snapshot{leader: r.cluster.Named(view.Leader), topology: t.ID, workers: t.Workers}, err
}

func (r *run) rebalance(ctx context.Context, to types.Rebalance) error {
	return r.await(ctx, func(ctx context.Context) error {
		_, err := r.cluster.Client.Rebalance(ctx, topologyName, to)
		return err
	})
}

// awaitWorkers waits until every node is ready, and the topology's live processes are exactly the workers in its
// status. Each task then has one owner.
func (r *run) awaitWorkers(ctx context.Context) (t types.Topology, err error) {
	if _, err := r.awaitNodes(ctx); err != nil {
		return t, err
	}
	return r.awaitStatus(ctx, func(t types.Topology) error {
		if t.Status != types.Active {
			return fmt.Errorf("the topology is %s %s", t.Status, t.Reason)
		}
		if len(t.Workers) != r.size {
			return fmt.Errorf("the topology has %d workers, and should have %d", len(t.Workers), r.size)
		}
		if running := pids(r.liveWorkers(t.ID)); !slices.Equal(running, pids(t.Workers)) {
			return fmt.Errorf("the topology's workers are %v, but its processes are %v", pids(t.Workers), running)
		}
		return nil
	})
}

// awaitStatus waits until the topology's status is not stale and passes a check, and returns it.
func (r *run) awaitStatus(ctx context.Context, check func(types.Topology) error) (t types.Topology, err error) {
	err = r.await(ctx, func(ctx context.Context) (err error) {
		t, err = r.cluster.Client.Status(ctx, topologyName)
		switch {
		case err != nil:
			return err
		case t.Stale:
			return errStale
		}
		return check(t)
	})
	return t, err
}

// liveWorkers lists the worker processes of a topology, or of all with "". The status may not show them all yet.
func (r *run) liveWorkers(topology string) (workers []types.Worker) {
	for _, n := range r.cluster.Nodes {
		all := n.Workers()
		for _, pid := range slices.Sorted(maps.Keys(all)) {
			if topology == "" || all[pid] == topology {
				workers = append(workers, types.Worker{Node: n.Name, PID: pid})
			}
		}
	}
	return workers
}

func pids(workers []types.Worker) []int {
	var all []int
	for _, w := range workers {
		all = append(all, w.PID)
	}
	slices.Sort(all)
	return all
}
