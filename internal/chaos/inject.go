package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cli/loopback"
	"github.com/galestream/gale/internal/backoff"
)

func (r *run) injectAll(ctx context.Context) error {
	var queue []string
	for n := 0; n < r.Count || r.Count == 0 && (n < len(r.Kinds) || time.Since(r.began) < r.Duration); n++ {
		if len(queue) == 0 {
			queue = slices.Clone(r.Kinds)
			r.random.Shuffle(len(queue), func(i, j int) { queue[i], queue[j] = queue[j], queue[i] })
		}
		if err := r.injectOne(ctx, queue[0]); err != nil {
			return err
		}
		queue = queue[1:]
	}
	return nil
}

func (r *run) injectOne(ctx context.Context, kind string) error {
	if cutsLink(kind) && r.size == 1 {
		resize := r.resize(ctx, nil)
		r.logf("%s, so that there is a link to cut", resize.description)
		if err := resize.inject(); err != nil {
			return err
		}
	}
	before, err := r.awaitSteadyState(ctx)
	if err != nil {
		return err
	}
	lastEvent, err := r.lastEvent(ctx)
	if err != nil {
		return err
	}
	f, err := r.choose(ctx, kind, before)
	if err != nil {
		return err
	}
	if err := r.injectAndRecover(ctx, f, before); err != nil || cutsLink(kind) {
		return err
	}
	return r.checkNoFalseCut(ctx, f, lastEvent)
}

// injectAndRecover injects a fault, waits for the cluster to recover while the fault lasts, heals it, and checks the
// invariants.
func (r *run) injectAndRecover(ctx context.Context, f fault, before snapshot) error {
	r.logf("%s", f.description)
	injected := time.Now()
	if err := f.inject(); err != nil {
		return fmt.Errorf("%s: %w", f.description, err)
	}
	var recovery Recovery
	var err error
	survivors := len(f.down) < len(r.cluster.Nodes)
	if survivors {
		err = r.awaitWrite(ctx, f.down)
		recovery.Writes = time.Since(injected)
	}
	if err == nil && f.minority != nil {
		err = checkMinority(ctx, f.minority)
	}
	// With no leader no checkpoint commits, so no record becomes visible until the fault is healed.
	stalls := r.ExactlyOnce && !survivors
	if stalls {
		backoff.Sleep(ctx, f.minDuration)
	} else if err == nil {
		err = r.awaitRecords(ctx, injected.Add(max(f.minDuration, minFaultDuration)))
	}
	if err == nil && f.awaitReaction != nil {
		err = f.awaitReaction()
	}
	// Records that became due during the recovery must get through too, while the fault lasts.
	recovered := time.Now()
	if err == nil && !stalls {
		err = r.awaitRecords(ctx, recovered)
	}
	if f.heal != nil {
		err = errors.Join(err, f.heal())
	}
	if healed := time.Now(); err == nil && !survivors {
		err = r.awaitWrite(ctx, nil)
		recovery.Writes = time.Since(healed)
	}
	if err == nil && stalls {
		err = r.awaitRecords(ctx, recovered)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.description, err)
	}
	recovery.Records = r.audit.longestDelay(injected.Add(-inFlightWindow), recovered)
	r.verdict.Recoveries[f.label] = append(r.verdict.Recoveries[f.label], recovery)
	r.logf("  recovered: records were delayed by %.2fs at most, and writes by %.2fs", recovery.Records.Seconds(), recovery.Writes.Seconds())
	return r.checkSurvivors(ctx, f, before)
}

// awaitWrite waits until a write that changes nothing is committed. It tries each node that is not down in turn.
func (r *run) awaitWrite(ctx context.Context, down []*loopback.Node) error {
	tries := 0
	return r.await(ctx, func(ctx context.Context) error {
		for tries++; slices.Contains(down, r.cluster.Nodes[tries%tasks]); {
			tries++
		}
		ctx, cancel := context.WithTimeout(ctx, writeTimeout*time.Duration(1+tries/8))
		defer cancel()
		if _, err := r.cluster.Nodes[tries%tasks].Client.Activate(ctx, topologyName); err != nil {
			return fmt.Errorf("the majority does not accept a write: %w", err)
		}
		return nil
	})
}

// checkMinority checks that a node which is cut off refuses a write. The majority must have committed one without it.
func checkMinority(ctx context.Context, n *loopback.Node) error {
	_, err := n.Client.Activate(ctx, topologyName)
	if apiErr := new(client.Error); !errors.As(err, &apiErr) || apiErr.Status != http.StatusServiceUnavailable {
		return errors.Join(fmt.Errorf("%s, in the minority, did not answer a write with 503", n.Name), err)
	}
	return nil
}

func (r *run) checkSurvivors(ctx context.Context, f fault, before snapshot) error {
	after, err := r.awaitWorkers(ctx)
	if err != nil {
		return fmt.Errorf("%s, after it was healed: %w", f.description, err)
	}
	survivors := slices.DeleteFunc(pids(after.Workers), func(pid int) bool { return !slices.Contains(f.victims, pid) })
	if len(survivors) < f.minSurvivors {
		r.violation(fmt.Errorf("%s: the workers at both ends were replaced", f.description))
	}
	for _, w := range before.workers {
		if !slices.Contains(f.victims, w.PID) && !slices.Contains(pids(after.Workers), w.PID) {
			r.violation(fmt.Errorf("%s: the healthy worker with pid %d on %s was replaced", f.description, w.PID, w.Node))
		}
	}
	return nil
}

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
