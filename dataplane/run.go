package dataplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/acking"
	"github.com/galestream/gale/dataplane/internal/aligned"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/exec"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/link"
	"github.com/galestream/gale/dataplane/internal/plan"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
)

// stopLimit is how long tasks get to return and close.
const stopLimit = 3 * time.Second

// run is a worker's executors in one epoch.
type run struct {
	*epoch.Epoch
	worker    *worker
	cancel    context.CancelFunc
	router    *exchange.Router
	guarantee exec.Guarantee
	// local is indexed by executor id, and is nil for those in other workers.
	local []atomic.Pointer[exec.Executor]
}

func newRun(w *worker, p *plan.Plan, orders *control.Orders) *run {
	ctx, cancel := context.WithCancel(w.ctx)
	e := epoch.New(ctx, w.Worker, p, orders)
	r := &run{Epoch: e, worker: w, cancel: cancel, router: exchange.NewRouter(e), local: make([]atomic.Pointer[exec.Executor], len(p.Executors))}
	e.Budget = w.newBudget(e)
	// This is the one place where the guarantee is chosen.
	if p.Spec.Checkpoints() {
		r.guarantee = aligned.New(e, r.router, w.copies)
	} else {
		r.guarantee = acking.New(r.router)
	}
	r.router.Policy = r.guarantee
	return r
}

// executors yields those in this worker.
func (r *run) executors(yield func(*exec.Executor) bool) {
	for i := range r.local {
		if e := r.local[i].Load(); e != nil && !yield(e) {
			return
		}
	}
}

// start acts on the epoch's first orders.
func (r *run) start() {
	r.addExecutors()
	r.guarantee.Start()
	r.link()
	r.Go(r.commitMilestones)
}

// follow takes new orders of the same epoch. Executors that stay where they are keep running.
func (r *run) follow(orders *control.Orders) error {
	moved := orders.Placement != r.Orders().Placement
	r.SetOrders(orders)
	if moved {
		r.unlink()
		if err := r.removeExecutors(); err != nil {
			return err
		}
		r.addExecutors()
	}
	r.link()
	return nil
}

// link brings the links into line with the orders, and wakes all that may be waiting for new ones.
func (r *run) link() {
	orders := r.Orders()
	r.worker.links.Update(r.Ctx, link.View{Epoch: r.Number, Placement: orders.Placement, Peers: orders.Workers, Handler: r.router})
	r.router.WakeAll()
	r.Milestone.Ring()
}

func (r *run) unlink() { r.worker.links.Update(r.Ctx, link.View{}) }

// removeExecutors stops those that the orders have elsewhere.
func (r *run) removeExecutors() error {
	placement := r.Placement()
	var leaving []*exec.Executor
	for e := range r.executors {
		if id := e.Layout.ID; placement[id] != r.Identity.Worker {
			r.local[id].Store(nil)
			r.router.Remove(id)
			leaving = append(leaving, e)
		}
	}
	return r.stopExecutors(leaving)
}

// addExecutors starts those that the orders have here, and that are not running. No link is up.
func (r *run) addExecutors() {
	placement := r.Placement()
	here := placement.In(r.Identity.Worker)
	if limit := r.worker.config.LimitMemory; limit != nil {
		limit(r.Spec.MemoryLimit(here))
	}
	var coming []*exec.Executor
	for _, id := range here {
		if r.local[id].Load() == nil {
			coming = append(coming, exec.New(r.Epoch, r.router, id, r.guarantee.NewRole))
		}
	}
	r.router.Place(placement)
	for _, e := range coming {
		e.Start()
		r.local[e.Layout.ID].Store(e)
	}
}

// errStuck ends the worker, as nothing else can end a goroutine.
var errStuck = errors.New("a task did not return when it was told to stop")

func (r *run) stopExecutors(executors []*exec.Executor) error {
	var stopped []<-chan struct{}
	for _, e := range executors {
		stopped = append(stopped, e.Stop())
	}
	deadline := time.Now().Add(stopLimit)
	for i, e := range executors {
		r.System.NewWaiter()(context.Background(), stopped[i], deadline)
		if !system.Closed(stopped[i]) {
			return fmt.Errorf("%s: %w", e.Layout.Component, errStuck)
		}
	}
	// This has no time limit, since a large state takes long to remove from the disk.
	for _, e := range executors {
		e.FreeState()
	}
	return nil
}

func (r *run) stop() error {
	r.cancel()
	r.unlink()
	return r.stopExecutors(slices.Collect(r.executors))
}

// commitMilestones tells the cluster that the worker is up, that it has ended, or that it cannot go on.
func (r *run) commitMilestones() {
	var up bool
	var endedIn uint64
	for system.Await(r.Ctx, r.System, r.Milestone) {
		orders := r.Orders()
		opened, ended := r.progress(orders)
		ended = ended && r.guarantee.EndIsDurable(orders.Generation)
		// This is read last: a failure from before a task ended must be seen if that ending is.
		if failure := r.PendingFailure(); failure != nil {
			r.worker.report()
			_, _ = r.Commit(r.Ctx, *failure) // an error means that the epoch is over
			return
		}
		if opened && !up {
			_, err := r.Commit(r.Ctx, control.Request{Up: &control.Up{Epoch: r.Number, Repeaters: r.guarantee.Repeaters()}})
			up = err == nil
		}
		if ended && endedIn != orders.Generation {
			counts := (&control.Report{Components: r.metrics(time.Now())}).Totals()
			r.worker.report()
			if _, err := r.Commit(r.Ctx, control.Request{Ended: &control.Ended{Generation: orders.Generation, Counts: counts}}); err == nil {
				endedIn = orders.Generation
			}
		}
	}
}

// progress reports whether every executor that some orders have here is open and linked, and whether each has ended.
func (r *run) progress(orders *control.Orders) (opened, ended bool) {
	if !system.Closed(r.router.Linked()) {
		return false, false
	}
	ended = true
	for _, id := range r.Place(orders.Workers).In(r.Identity.Worker) {
		e := r.local[id].Load()
		if e == nil || !e.Opened() {
			return false, false
		}
		ended = ended && (e.Component == nil || e.Phase() == frame.Ended(orders.Generation))
	}
	return true, ended
}
