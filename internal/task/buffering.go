package task

import (
	"sync/atomic"

	"github.com/galestream/gale/topology"
)

// buffering works out whether a bolt keeps the values of tuples that it does not hold, to emit them later.
type buffering struct {
	// watched says that the engine wants to know.
	watched bool
	// swallowed says that an Execute has neither emitted nor held its tuple. A Flush clears it, unless the bolt has state.
	swallowed bool
	// kept has all the tuples from that one on, and the one being executed. It changes under holdsMu.
	kept candidates
	// loose says that the bolt has emitted with no anchor outside its calls, and so may do that after an ack.
	loose atomic.Bool
}

// WatchBuffering makes MayBuffer work, if the bolt is one that can keep values: it has state or a Flush. It comes after
// Open.
func (t *Bolt) WatchBuffering() {
	if _, flushes := t.Code.(topology.Flusher); flushes || t.stateful() {
		t.buffering.watched, t.executor = true, bufferingWatcher{t}
		t.stopStaging()
	}
}

// MayBuffer reports whether the bolt may have yet to emit for a tuple that it is done with.
func (t *Bolt) MayBuffer() bool { return t.buffering.swallowed || t.buffering.loose.Load() }

func (t *Bolt) stateful() bool { return t.identity.Component.Declared.Stateful }

// bufferingWatcher stands between a task and its bolt's Execute, so that the tuples of other bolts cost nothing.
type bufferingWatcher struct{ *Bolt }

func (t bufferingWatcher) Execute(in topology.Tuple, out topology.Output) error {
	// Another goroutine may emit for the tuple before the call has returned.
	t.setKept(t.buffering.kept.with(t.Origin()))
	t.emitted, t.holding = false, false
	succeeded := false
	defer func() {
		b := &t.buffering
		b.swallowed = b.swallowed || succeeded && !t.emitted && !t.holding
		if !b.swallowed {
			t.setKept(candidates{})
		}
	}()
	err := t.Code.Execute(in, out)
	succeeded = err == nil
	return err
}

// forgetKept follows a Flush that has succeeded.
func (t *Bolt) forgetKept() {
	if t.buffering.swallowed && !t.stateful() {
		t.buffering.swallowed = false
		t.setKept(candidates{})
	}
}

func (t *Bolt) setKept(kept candidates) {
	t.holdsMu.Lock()
	defer t.holdsMu.Unlock()
	t.buffering.kept = kept
}
