package exchange

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/watch"
)

// lingerTime is the longest that a batch waits behind slow user code.
const lingerTime = time.Millisecond

// linger flushes the outboxes of executors that are too busy to. It sleeps while all are clean.
type linger struct {
	awake atomic.Bool
	bell  watch.Bell
}

// wake follows an outbox becoming dirty.
func (l *linger) wake() {
	if !l.awake.Load() {
		l.bell.Ring()
	}
}

func (l *linger) run(e *epoch.Epoch, endpoints iter.Seq[*Endpoint]) {
	flush := func() (found bool) {
		for endpoint := range endpoints {
			found = found || endpoint.Out.dirty.Load()
			endpoint.Out.Flush()
		}
		return found
	}
	wait := e.System.NewWaiter()
	for e.Ctx.Err() == nil {
		l.awake.Store(true)
		wait(e.Ctx, nil, time.Now().Add(lingerTime))
		if flush() {
			continue
		}
		// An outbox that became dirty before this store rang no bell, so look once more after it.
		l.awake.Store(false)
		flush()
		wait(e.Ctx, l.bell, system.Never)
	}
}
