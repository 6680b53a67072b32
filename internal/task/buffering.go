package task

import (
	"sync/atomic"

	"github.com/galestream/gale/topology"
)

// buffering works out whether a bolt keeps the values of tuples that it does not hold, to emit them later.
type buffering struct {
	// watched says that the engine wants to know.
	watched bool
	// accounted is the serial of the last call that emitted, held its tuple or failed, or that had no tuple.
	accounted uint32
	// swallowed says that a call before it did none of that. A Flush clears it, unless the bolt has state.
	swallowed bool
	// loose says that the bolt has emitted with no anchor outside its calls, and so may do that after an ack.
	loose atomic.Bool
}

// WatchBuffering makes MayBuffer work, if the bolt is one that can keep values: it has state or a Flush. It comes after
// Open.
func (t *Bolt) WatchBuffering() {
	_, flushes := t.Code.(topology.Flusher)
	t.buffering.watched = flushes || t.identity.Component.Declared.Stateful
	t.buffering.accounted = t.Call.Serial - 1
	if t.buffering.watched {
		t.stopStaging()
	}
}

// MayBuffer reports, between calls, whether the bolt may have yet to emit for a tuple that it is done with.
func (t *Bolt) MayBuffer() bool {
	b := &t.buffering
	return b.watched && (b.swallowed || t.Call.Serial-b.accounted > 1 || b.loose.Load())
}

// account takes the serial of the call in progress, which has swallowed no tuple.
func (b *buffering) account(serial uint32) {
	if b.watched {
		b.swallowed = b.swallowed || serial-b.accounted > 1
		b.accounted = serial
	}
}
