package dataplane

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
)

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
