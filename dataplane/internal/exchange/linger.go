package exchange

import (
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
)

// asyncLinger takes the place of the beat in a worker with an async endpoint, whose batches leave in no other way.
const asyncLinger = time.Millisecond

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
	return system.NextBeat(now)
}

// NoteAsync says that other goroutines than the executor's use the outbox.
func (e *Endpoint) NoteAsync() {
	if !e.async.Load() {
		e.async.Store(true)
	}
}
