package exchange

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/backoff"
)

const (
	// Beat is how often batches leave that their executors have not flushed. All workers keep the same beat, by the
	// clock, since waking a process costs far more than a few records do.
	Beat = 2500 * time.Microsecond
	// asyncLinger takes its place in a worker with an async endpoint, whose batches leave in no other way.
	asyncLinger = time.Millisecond
)

// flushLingering flushes the outboxes of executors that are too busy to, or that have left it to the beat. It sleeps
// while all are clean.
func (r *Router) flushLingering() {
	flush := func() (found bool) {
		for e := range r.endpoints {
			found = found || e.Out.dirty.Load()
			e.Out.Flush()
		}
		return found
	}
	ctx, wait := r.epoch.Ctx, r.epoch.System.NewWaiter()
	for ctx.Err() == nil {
		r.awake.Store(true)
		wait(ctx, nil, r.nextFlush(time.Now()))
		if flush() {
			continue
		}
		// An outbox that became dirty before this store rang no bell, so look once more after it.
		r.awake.Store(false)
		flush()
		wait(ctx, r.dirtied, system.Never)
	}
}

func (r *Router) nextFlush(now time.Time) time.Time {
	for e := range r.endpoints {
		if e.async.Load() {
			return now.Add(asyncLinger)
		}
	}
	return backoff.Beat(now, Beat)
}

// NoteAsync says that other goroutines than the executor's use the outbox.
func (e *Endpoint) NoteAsync() {
	if !e.async.Load() {
		e.async.Store(true)
	}
}
