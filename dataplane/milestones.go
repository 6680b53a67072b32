package dataplane

import (
	"context"
	"errors"
	"time"

	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/nodeclient"
)

var errSuperseded = errors.New("this worker has been superseded")

// commit makes a durable change. A refusal is an error, and a fenced worker is stopped.
func (r *run) commit(ctx context.Context, request control.Request) (control.Reply, error) {
	reply, err := r.worker.Cluster.Commit(ctx, request)
	switch {
	case err != nil && !errors.Is(err, nodeclient.ErrDisowned):
		return reply, err
	case err != nil || reply.Fenced:
		r.worker.cancel()
		return reply, errSuperseded
	case reply.Error != "":
		return reply, &control.Refusal{Code: reply.Code, Message: reply.Error}
	}
	return reply, nil
}

// rollBack asks for the topology to go back to its last checkpoint.
func (r *run) rollBack(reason string, blame control.Blame) {
	r.request(control.Request{Rollback: &control.Rollback{Epoch: r.epoch, Reason: reason, Blame: blame}})
}

// report shows an error that is no component's.
func (r *run) report(err error) { r.worker.errors.add("", 0, err, r.log) }

// fail asks for the topology to be failed.
func (r *run) fail(reason string) { r.request(control.Request{Fail: &control.Fail{Reason: reason}}) }

func (r *run) request(request control.Request) {
	r.wish.CompareAndSwap(nil, &request)
	r.bell.Ring()
}

// tellCluster commits the run's milestones: that it is up, that it has ended, or that it cannot go on.
func (r *run) tellCluster() {
	var up bool
	var ended, hurried uint64
	for {
		select {
		case <-r.bell:
		case <-r.ctx.Done():
			return
		}
		generation := r.orders.Load().Generation
		opened, done, durable := r.progress(generation)
		if done && !durable && hurried != generation {
			hurried = generation
			r.checkpoints.hurry()
		}
		// The wish is read last: one made before a task ended must be seen if that ending is.
		if wish := r.wish.Load(); wish != nil {
			r.worker.report()
			_, _ = r.commit(r.ctx, *wish) // an error means that the run is over
			return
		}
		if opened && !up {
			_, err := r.commit(r.ctx, control.Request{Up: &control.Up{Epoch: r.epoch, Repeaters: r.repeaters()}})
			up = err == nil
		}
		if durable && ended != generation {
			counts := (&control.Report{Components: r.figures(time.Now())}).Totals()
			r.worker.report()
			if _, err := r.commit(r.ctx, control.Request{Ended: &control.Ended{Generation: generation, Counts: counts}}); err == nil {
				ended = generation
			}
		}
	}
}

// progress reports whether every executor is open and linked, whether each has ended as of a generation,
// and whether that would outlast a failure.
func (r *run) progress(generation uint64) (opened, ended, durable bool) {
	// The lock keeps out a placement that is half made.
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.linked:
		opened, ended, durable = true, true, true
	default:
	}
	orders := r.orders.Load()
	for _, w := range orders.Workers {
		if w.ID != r.worker.Identity.Worker {
			continue
		}
		for _, id := range w.Executors {
			e := r.local[id].Load()
			opened = opened && e != nil && e.opened.Load()
			ended = ended && opened && (e.component == nil || frame.Phase(e.phase.Load()) == frame.Ended(generation))
			durable = durable && ended && (r.checkpoints == nil || e.endingIsDurable())
		}
	}
	return opened, ended, durable
}

// repeaters lists the spouts here that cannot go back to a checkpoint. The executors must be open.
func (r *run) repeaters() (spouts []string) {
	for e := range r.each {
		if s, ok := e.role.(*spout); ok && s.receipts != nil && s.spouts[0].repeats() {
			spouts = append(spouts, e.Component)
		}
	}
	return spouts
}

// figures sums the executors' figures by component.
func (r *run) figures(now time.Time) map[string]metrics.Component {
	sums := map[string]metrics.Component{}
	for e := range r.each {
		if e.component == nil {
			continue
		}
		f := e.role.figures(now)
		e.out.mu.Lock()
		f.Emitted, f.Time = e.out.emitted, e.eventTime
		e.out.mu.Unlock()
		if r.checkpoints != nil {
			f.Blocking = e.blocking(now)
		}
		for _, t := range e.tasks {
			f.Counts = f.Counts.Plus(t.metrics())
		}
		sums[e.Component] = sums[e.Component].Plus(f)
	}
	return sums
}
