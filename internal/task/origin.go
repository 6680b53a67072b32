package task

import (
	"github.com/galestream/gale/internal/host"
)

// Trace has the task give its emits their Origin. current is where the engine keeps that of the tuple which it passes
// to Execute. Trace comes before Open.
func (t *Bolt) Trace(current *host.Origin) { t.traced, t.origin = true, current }

// Origin returns that of the tuple being executed, which is also that of its staged emits. It is zero unless the task
// is traced.
func (t *Bolt) Origin() host.Origin {
	if !t.traced {
		return host.Origin{}
	}
	return *t.origin
}

// stopStaging lets the task see each emit of its later calls.
func (t *Bolt) stopStaging() {
	for i := range t.Call.Staging.Fields {
		t.Call.Staging.Fields[i] = -1
	}
}

// heldOrigins knows whether all the tuples that a task holds are from one split. It counts them in runs, each of which
// is some holds in a row from the same split.
type heldOrigins struct {
	// last is that of the latest hold, whose run is the current one.
	last host.Origin
	run  uint64
	// These count the unsettled holds of the current run, and of those before it.
	current, earlier int
	// settled is the run of the last to be settled, or 0.
	settled uint64
}

// add returns the run of a new hold.
func (h *heldOrigins) add(o host.Origin) (run uint64) {
	if o.Split != h.last.Split || h.run == 0 {
		h.run++
		h.earlier += h.current
		h.current = 0
	}
	h.last = o
	h.current++
	return h.run
}

func (h *heldOrigins) remove(run uint64) {
	h.settled = run
	if run == h.run {
		h.current--
	} else {
		h.earlier--
	}
}

// candidates gathers the tuples that an emit may follow from.
type candidates struct {
	latest     host.Origin
	any, mixed bool
}

func (c candidates) with(o host.Origin) candidates {
	c.mixed = c.mixed || c.any && o.Split != c.latest.Split
	if !c.any || o.Seq > c.latest.Seq {
		c.latest = o
	}
	c.any = true
	return c
}

// trace gives an emit the origin of its anchors. With none, its values may be from the tuple being executed or from any
// that is held or buffered. A time that is taken for the wrong split would make that split's records late, so the emit
// is an orphan unless all those are from one split. trace needs holdsMu if the task shares an Output.
func (t *Bolt) trace(e *Emit, anchors []host.Anchor) {
	var c candidates
	if len(anchors) == 0 {
		c = t.unanchored(e.InCall)
	}
	if e.InCall && t.executing {
		c = c.with(*t.origin)
	}
	for _, anchor := range anchors {
		c = c.with(anchor.(*hold).origin)
	}
	e.Orphan = c.mixed || !c.any
	if !e.Orphan {
		e.Origin = c.latest
	}
}

// unanchored returns the tuples that are buffered or held, and minds those just acked: a bolt may ack before it emits.
func (t *Bolt) unanchored(inCall bool) candidates {
	c, h := t.buffering.kept, &t.held
	if h.current > 0 {
		c = c.with(h.last)
	}
	switch {
	case h.earlier > 0:
		c.mixed = true
	case inCall:
		// No watermark waits for what is in a bolt's state, so one task's emits say nothing of another's.
		c.mixed = c.mixed || t.acked.Load() || t.buffering.swallowed && t.stateful()
	default:
		c.mixed = c.mixed || t.stateful() || h.settled != 0 && h.settled != h.run
	}
	return c
}
