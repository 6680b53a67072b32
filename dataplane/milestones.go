package dataplane

import (
	"context"
	"errors"
	"time"

	"github.com/galestream/gale/dataplane/frame"
	"github.com/galestream/gale/internal/control"
)

var errSuperseded = errors.New("this worker has been superseded")

// commit makes a durable change. A refusal is an error, and a fenced worker is stopped.
func (r *run) commit(ctx context.Context, request control.Request) (control.Reply, error) {
	reply, err := r.worker.Cluster.Commit(ctx, request)
	switch {
	case err != nil && !errors.Is(err, control.ErrDisowned):
		return reply, err
	case err != nil || reply.Fenced:
		r.worker.cancel()
		return reply, errSuperseded
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

// restart asks for the topology to start again from the beginning.
func (r *run) restart(why control.Restart) {
	why.Epoch = r.epoch
	r.request(control.Request{Restart: &why})
}

// fail asks for the topology to be failed.
func (r *run) fail(reason string) { r.request(control.Request{Fail: &control.Fail{Reason: reason}}) }

func (r *run) request(request control.Request) {
	r.wish.CompareAndSwap(nil, &request)
	r.bell.Ring()
}

// tellCluster commits the run's milestones: that it is up, that it has ended, or that it cannot go on.
func (r *run) tellCluster() {
	var up bool
	var ended uint64
	for {
		select {
		case <-r.bell:
		case <-r.ctx.Done():
			return
		}
		generation := r.orders.Load().Generation
		opened, done := r.progress(generation)
		// The wish is read last: one made before a task ended must be seen if that ending is.
		if wish := r.wish.Load(); wish != nil {
			r.worker.report()
			_, _ = r.commit(r.ctx, *wish) // an error means that the run is over
			return
		}
		if opened && !up {
			_, err := r.commit(r.ctx, control.Request{Up: &control.Up{Epoch: r.epoch}})
			up = err == nil
		}
		if done && ended != generation {
			counts := (&control.Report{Components: r.figures(time.Now())}).Totals()
			r.worker.report()
			if _, err := r.commit(r.ctx, control.Request{Ended: &control.Ended{Generation: generation, Counts: counts}}); err == nil {
				ended = generation
			}
		}
	}
}

// progress reports whether every executor is open and linked, and whether each has ended as of a generation.
func (r *run) progress(generation uint64) (opened, ended bool) {
	// The lock keeps out a placement that is half made.
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.linked:
		opened, ended = true, true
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
		}
	}
	return opened, ended
}

// figures sums the executors' figures by component.
func (r *run) figures(now time.Time) map[string]control.Figures {
	sums := map[string]control.Figures{}
	for e := range r.each {
		if e.component == nil {
			continue
		}
		f := e.role.figures(now)
		e.out.mu.Lock()
		f.Emitted = e.out.emitted
		e.out.mu.Unlock()
		for _, t := range e.tasks {
			f.Counts = f.Counts.Plus(t.metrics())
		}
		sums[e.Component] = sums[e.Component].Plus(f)
	}
	return sums
}
