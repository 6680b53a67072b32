package dataplane

import (
	"fmt"
	"slices"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/checkpoint"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/topology"
)

// exact is what a bolt executor adds in a topology with checkpoints: barriers in place of acks, and retries
// of its own in place of replays.
type exact struct {
	bolt        *bolt
	checkpoints *checkpoints
	gauge       checkpoint.Gauge

	// aligning is the checkpoint whose barrier has come from so many senders, whose later frames wait.
	aligning uint64
	arrived  int
	// flushFailures and flushAt space out the tries at the Flush before a checkpoint.
	flushFailures int
	flushAt       time.Time
	// failed says that a task could not be captured, so a rollback is on its way.
	failed bool

	staged   staged
	attempts attempts
	retries  *ack.Retries
	restored []*ack.Record
	letters  []letter
	replays  replays
	debts    debts
	residue  residue
}

func newExact(b *bolt) *exact {
	x := &exact{bolt: b, checkpoints: b.run.checkpoints, retries: ack.NewRetries(b.run.spec.Config.MaxAttempts)}
	x.attempts.bolt, x.replays.executor = b, b.executor
	return x
}

// defers reports whether a frame came behind a barrier, and keeps it if so. Credit bounds those.
func (s *sender) defers(a arrival) bool {
	if !s.barred {
		return false
	}
	if n := len(s.deferred); n > 0 && a.Kind == frame.Marker && s.deferred[n-1].Kind == frame.Marker {
		s.deferred[n-1].Release()
		s.deferred = s.deferred[:n-1]
	}
	s.deferred = append(s.deferred, a)
	return true
}

func (x *exact) barrier(from *sender, id uint64) {
	// Only an abort lets a later barrier start.
	if x.aligning != 0 && id > x.aligning {
		x.release()
	}
	if id < x.aligning || id <= x.checkpoints.aborted.Load() {
		return
	}
	x.aligning, from.barred = id, true
	x.arrived++
}

// release ends an alignment, and takes up the frames that waited.
func (x *exact) release() {
	var deferred []arrival
	for _, s := range x.bolt.senders {
		deferred, s.deferred, s.barred = append(deferred, s.deferred...), nil, false
	}
	x.aligning, x.arrived = 0, 0
	x.bolt.excuse(nil, "")
	x.bolt.arrivals = slices.Concat(deferred, x.bolt.arrivals)
}

// align moves a checkpoint on. It returns when it next needs to be called.
func (x *exact) align() time.Time {
	b := x.bolt
	switch {
	case x.aligning == 0:
	case x.aligning <= x.checkpoints.aborted.Load():
		x.release()
	case x.arrived < len(b.senders) || x.failed:
	case !x.flush():
		return x.flushAt
	case x.snapshot():
		x.release()
	}
	return time.Time{}
}

// flush reports whether every task has been flushed since it last did anything.
func (x *exact) flush() bool {
	b := x.bolt
	if time.Now().Before(x.flushAt) {
		return false
	}
	for _, t := range b.bolts {
		if t.stirred {
			t.flushed = 0
		}
		if !catchUp(t, &t.flushed, topology.Flusher.Flush) {
			b.excuse(&t.task, "its Flush keeps failing")
			x.flushAt = time.Now().Add(backoff.Delay(x.flushFailures, 100*time.Millisecond, 5*time.Second))
			x.flushFailures++
			return false
		}
		t.stirred = false
	}
	x.flushFailures = 0
	return true
}

// snapshot captures the tasks and passes the barrier on, unless a tuple that one holds is in the way.
func (x *exact) snapshot() bool {
	b := x.bolt
	c := &capture{executor: b.executor, id: x.aligning, whole: x.checkpoints.keeper.wantsWhole.Load()}
	// Other goroutines settle tuples and emit, so what is held and what is before the barrier are fixed together.
	b.out.mu.Lock()
	held, inTheWay := x.attempts.saveable()
	if inTheWay == nil {
		c.counts = b.counts()
		c.counts.Emitted = b.out.emitted
		c.counts.Executed -= min(uint64(len(held)), c.counts.Executed)
		c.times = b.saveTimes()
		b.out.sendBarrier(c.id)
	} else {
		b.excuse(&inTheWay.task, "it still holds tuples after its Flush, and may have acted on them; it must ack them, and keep what it needs in managed state")
	}
	b.out.mu.Unlock()
	if inTheWay != nil {
		return false
	}
	x.saveUnsettled(held)
	for _, t := range b.bolts {
		if err := t.capture(c); err != nil {
			x.failed = true
			t.Report(err)
			b.run.rollBack(fmt.Sprintf("%s could not take part in a checkpoint: %s", b.Component, message(err)), blameFor(err))
			return false
		}
	}
	c.letters, x.letters = x.letters, nil
	c.replayed = x.replays.take()
	x.debts.close(c.id)
	b.measureState()
	x.noteResidue(c.id)
	b.pass(c)
	return true
}

func (t *boltTask) capture(c *capture) error {
	if err := t.sink.prepare(c.id); err != nil {
		return err
	}
	t.store.Keep()
	if c.whole {
		t.store.Soil()
	}
	component := t.Component()
	if err := guard(func() error {
		return t.store.Changes(func(table string, r state.Record) { c.changes.Add(component, table, r) })
	}); err != nil {
		return topology.Fatal(err)
	}
	c.cover.Watermarks = append(c.cover.Watermarks, t.watermark)
	if t.ended == t.progress() {
		c.cover.Ended = append(c.cover.Ended, t.Index())
	}
	c.cover.Undelivered = c.cover.Undelivered.Plus(t.undelivered())
	if t.finished == t.progress() {
		c.cover.Finished = append(c.cover.Finished, t.Index())
	}
	return nil
}

// blameFor judges an error that causes a rollback.
func blameFor(err error) control.Blame {
	switch {
	case topology.IsBadRecord(err):
		return control.Culprit
	case topology.IsTransient(err):
		return control.Bystander
	}
	return control.Suspect
}

// pass hands over an executor's capture, once its barrier has been sent.
func (e *executor) pass(c *capture) {
	for _, t := range e.tasks {
		c.counts = c.counts.Plus(t.metrics())
	}
	if phase := frame.Phase(e.phase.Load()); phase > frame.Draining && e.endedAt.Load() == 0 {
		e.endedAt.Store(c.id)
	}
	e.captured.Store(c.id)
	e.run.checkpoints.keeper.add(c)
}

// endingIsDurable reports whether a committed checkpoint has the executor's ending, and its sinks have published that.
func (e *executor) endingIsDurable() bool {
	id := e.endedAt.Load()
	b, isBolt := e.role.(*bolt)
	return id != 0 && id <= e.run.checkpoints.committed.Load() && (!isBolt || b.exact.unpublished() > id)
}
