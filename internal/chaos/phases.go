package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/galestream/gale/api/types"
)

// phases says what the paused worker is doing in each phase.
var phases = map[phase]string{
	aligning:     "delays a barrier that other tasks are aligning on",
	prepared:     "has prepared a batch that is not committed",
	committed:    "has a committed batch that is not published",
	publishing:   "is in the middle of publishing a batch",
	restoring:    "is restoring its state",
	republishing: "is about to publish a restored batch",
}

// sizes are the numbers of workers and tasks that rebalances go through, over and over.
var sizes = []int{1, 3, 2}

// resize returns the fault that rebalances to the next size. It may replace any of the workers.
func (r *run) resize(ctx context.Context, workers []types.Worker) fault {
	from, to := r.size, sizes[r.resizes%len(sizes)]
	r.size = to
	r.resizes++
	each := map[string]int{}
	for _, id := range scaled {
		each[id] = to
	}
	return fault{
		label: rebalanceKind, description: fmt.Sprintf("rebalance from %d to %d workers and tasks", from, to), victims: pids(workers),
		inject: func() error { return r.rebalance(ctx, types.Rebalance{Workers: &to, Executors: each, Tasks: each}) },
	}
}

// faultInPhase waits until a worker is paused in a phase, and returns a fault to inject while it stays there.
func (r *run) faultInPhase(ctx context.Context, p phase, s snapshot) (fault, error) {
	breakpoints := r.breakpoints()
	if err := breakpoints.arm(p); err != nil {
		return fault{}, err
	}
	var cause fault
	if p == restoring || p == republishing {
		cause = r.killWorker(s)
		if p == restoring && r.random.IntN(3) == 0 {
			cause = r.resize(ctx, s.workers)
		}
		r.logf("%s, to cause a restore", cause.description)
		if err := cause.inject(); err != nil {
			return fault{}, err
		}
	}
	if err := r.await(ctx, func(context.Context) error {
		if pid, ok := breakpoints.paused(); ok {
			s.workers = r.liveWorkers(s.topology)
			if i := slices.IndexFunc(s.workers, func(w types.Worker) bool { return w.PID == pid }); i >= 0 {
				s.target = &s.workers[i]
				return nil
			}
		}
		return fmt.Errorf("no worker %s", phases[p])
	}); err != nil {
		return fault{}, err
	}
	paused := *s.target
	choices := []func(*run, snapshot) fault{(*run).killWorker, (*run).killWorker, (*run).killWorker, (*run).killNode, (*run).freeze, (*run).partition}
	if p != publishing {
		// These may leave the paused worker to carry on.
		choices = append(choices, (*run).killLeader, func(r *run, s snapshot) fault { s.target = nil; return r.killWorker(s) })
	}
	f := choices[r.random.IntN(len(choices))](r, s)
	f.label = string(p)
	f.description = fmt.Sprintf("while pid %d %s, %s", paused.PID, phases[p], f.description)
	release := func() error {
		return errors.Join(breakpoints.release(paused.PID), signal(r.cluster.Named(paused.Node), syscall.SIGCONT, paused.PID)())
	}
	// If the paused worker is a victim but still lives, it is released only after others have taken over. That gives it
	// the best chance to do harm, as a zombie.
	if slices.Contains(f.victims, paused.PID) {
		f.heal = both(release, f.heal)
	} else {
		f.inject = both(f.inject, release)
	}
	f.victims = append(f.victims, cause.victims...)
	return f, nil
}
