package dataplane

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/internal/watch"
)

// lingerTime is the longest that a batch waits behind slow user code.
const lingerTime = time.Millisecond

// linger flushes the outboxes of executors that are too busy to. It sleeps while all are clean.
type linger struct {
	awake atomic.Bool
	bell  watch.Bell
}

// nudge follows an outbox becoming dirty.
func (l *linger) nudge() {
	if !l.awake.Load() {
		l.bell.Ring()
	}
}

func (l *linger) run(ctx context.Context, executors iter.Seq[*executor]) {
	flush := func() (found bool) {
		for e := range executors {
			found = found || e.out.dirty.Load()
			e.out.flush()
		}
		return found
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		l.awake.Store(true)
		timer.Reset(lingerTime)
		select {
		case <-timer.C:
		case <-ctx.Done():
			return
		}
		if flush() {
			continue
		}
		// An outbox soiled before this store rang no bell, so look once more after it.
		l.awake.Store(false)
		flush()
		select {
		case <-l.bell:
		case <-ctx.Done():
			return
		}
	}
}
