package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/galestream/gale/api/types"
)

// moments says what the caught worker is doing at each.
var moments = map[moment]string{
	aligning:     "keeps back a barrier that others are aligning",
	prepared:     "has prepared a batch that is not committed",
	committed:    "has a committed batch that is not published",
	publishing:   "is in the middle of publishing a batch",
	restoring:    "is restoring its state",
	republishing: "is about to publish a restored batch",
}

// sizes are the numbers of workers and tasks that rebalances go through, over and over.
var sizes = []int{1, 3, 2}

// resize returns what rebalances to the next size.
func (r *run) resize(ctx context.Context) (description string, do func() error) {
	from, to := r.size, sizes[r.resizes%len(sizes)]
	r.size, r.resizes = to, r.resizes+1
	each := map[string]int{}
	for _, id := range scaled {
		each[id] = to
	}
	return fmt.Sprintf("rebalance from %d to %d workers and tasks", from, to), func() error {
		return r.rebalance(ctx, types.Rebalance{Workers: &to, Executors: each, Tasks: each})
	}
}

func (r *run) rebalanceFault(ctx context.Context, s scene) fault {
	f := fault{label: rebalanceKind, victims: pids(s.workers)}
	f.description, f.strike = r.resize(ctx)
	return f
}

// aim waits until a worker is caught at a moment, and returns a fault that strikes while it is held there.
func (r *run) aim(ctx context.Context, m moment, s scene) (fault, error) {
	trap := r.trap()
	if err := trap.arm(m); err != nil {
		return fault{}, err
	}
	var cause fault
	if m == restoring || m == republishing {
		cause = r.killWorker(s)
		if m == restoring && r.random.IntN(3) == 0 {
			cause = r.rebalanceFault(ctx, s)
		}
		r.say("%s, to cause a restore", cause.description)
		if err := cause.strike(); err != nil {
			return fault{}, err
		}
	}
	if err := r.await(ctx, func(context.Context) error {
		if pid, ok := trap.caught(); ok {
			s.workers = r.running(s.topology)
			if i := slices.IndexFunc(s.workers, func(w types.Worker) bool { return w.PID == pid }); i >= 0 {
				s.target = &s.workers[i]
				return nil
			}
		}
		return fmt.Errorf("no worker %s", moments[m])
	}); err != nil {
		return fault{}, err
	}
	caught := *s.target
	blows := []func(*run, scene) fault{(*run).killWorker, (*run).killWorker, (*run).killWorker, (*run).killNode, (*run).freeze, (*run).partition}
	if m != publishing {
		// These may leave the caught worker to carry on.
		blows = append(blows, (*run).killLeader, func(r *run, s scene) fault { s.target = nil; return r.killWorker(s) })
	}
	f := blows[r.random.IntN(len(blows))](r, s)
	f.label, f.description = string(m), fmt.Sprintf("while pid %d %s, %s", caught.PID, moments[m], f.description)
	release := func() error {
		return errors.Join(trap.release(caught.PID), signal(r.cluster.Named(caught.Node), syscall.SIGCONT, caught.PID)())
	}
	// A victim that lives is let go only when others have taken over, to do what harm it can.
	if slices.Contains(f.victims, caught.PID) {
		f.mend = both(release, f.mend)
	} else {
		f.strike = both(f.strike, release)
	}
	f.victims = append(f.victims, cause.victims...)
	return f, nil
}

func both(first, second func() error) func() error {
	if second == nil {
		return first
	}
	return func() error { return errors.Join(first(), second()) }
}

// running lists a topology's processes, including those that the status does not yet have.
func (r *run) running(topology string) (workers []types.Worker) {
	for _, n := range r.cluster.Nodes {
		all := n.Workers()
		for _, pid := range slices.Sorted(maps.Keys(all)) {
			if all[pid] == topology {
				workers = append(workers, types.Worker{Node: n.Name, PID: pid})
			}
		}
	}
	return workers
}
