package exec

import (
	"errors"
	"iter"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/deadletter"
	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/host"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

// SpoutTask is one instance of a spout, with what its executor knows of it.
type SpoutTask struct {
	_ cpu.CacheLinePad
	task.Spout
	// Place is its index within the executor.
	Place int
	// Exhausted says that its input has ended.
	Exhausted bool

	spout  *Spout
	record Record
	source *eventtime.Source
	pace   taskPace
	woken  atomic.Bool
	// pollAt is when to call Next again, or zero for at once. failures counts its errors in a row.
	pollAt, idleSince time.Time
	failures          int
	// idleAfter is Records when it was last idle.
	idleAfter uint64
	// polledAt is kept only for the source.
	polledAt time.Time
	_        cpu.CacheLinePad
}

// Record is what a spout emits. It is valid until the emit returns.
type Record struct {
	To     host.Route
	Route  exchange.Route
	Values []byte
	// ID is the spout's message id, or nil.
	ID any
}

func newSpoutTask(s *Spout) *SpoutTask {
	t := &SpoutTask{spout: s, Place: len(s.Tasks)}
	identity, env := s.addTask(&t.Task)
	t.Init(identity, spoutEnv{env, t}, spoutEngine{t})
	t.source = s.time.Source(t.Place)
	return t
}

// OpenFrom makes the instance, and reports false if the executor was stopped first. saved is as for task.Spout.Open.
func (t *SpoutTask) OpenFrom(saved func(table string) iter.Seq[state.Record]) bool {
	s := t.spout
	return s.openTask(&t.Task, func() error { return t.Open(s.Epoch.Code.Spouts[s.Component.ID].OpenSpout, saved) })
}

// pollIfDue calls Next for as long as it emits, there is room, and nothing else needs the executor.
func (t *SpoutTask) pollIfDue() {
	s := t.spout
	if woken := t.woken.Load() && t.failures == 0; !woken && s.Now.Before(t.pollAt) {
		return
	}
	t.woken.Store(false)
	s.Probe.Calling(t.ID())
	if t.source != nil {
		t.noteSpent()
	}
	before := t.Records
	t.pace.splitHeld = false
	idle, err := t.Poll(Burst, s.mayGoOn)
	s.Broken = s.Broken || t.Mistake != nil
	if t.Records != before {
		t.idleSince = time.Time{}
		if !t.pollAt.IsZero() {
			s.trickle.burst(t.Records-before, s.Now)
		}
	}
	t.pollAt = time.Time{}
	switch {
	case errors.Is(err, topology.ErrEnd):
		t.Exhausted = true
		// The next turn of the loop asks for the checkpoint that acks the last records.
		s.Again = true
	case err != nil:
		t.nextFailed(err, time.Now())
		return
	case idle:
		t.pollLater(time.Now())
	}
	t.failures = 0
	t.polledForPace(t.Records != before)
	t.source.Polled(t.idleSince, s.Now)
}

// noteSpent comes before a poll. The task has waited for input if it had none at the last, but only until this was due.
func (t *SpoutTask) noteSpent() {
	now := t.spout.Now
	elapsed := min(max(now.Sub(t.polledAt), 0), longestIdle)
	switch {
	case t.Behind():
		// It will catch up, so a silent split can be waited for.
	case t.pollAt.IsZero() || t.failures > 0:
		t.source.Spent(0, elapsed)
	default:
		t.source.Spent(min(elapsed, t.pollAt.Sub(t.polledAt)), 0)
	}
	t.polledAt = now
}

func (t *SpoutTask) nextFailed(err error, now time.Time) {
	s := t.spout
	if s.Ctx.Err() == nil {
		t.Report(err)
	}
	s.Broken = s.Broken || topology.IsFatal(err)
	t.pollAt = now.Add(backoff.Delay(t.failures, 10*time.Millisecond, 5*time.Second))
	t.failures++
}

func (t *SpoutTask) pollLater(now time.Time) {
	if t.idleSince.IsZero() {
		t.idleSince = now
	}
	burst := t.Records - t.idleAfter
	t.idleAfter = t.Records
	switch wait := now.Sub(t.idleSince) / 5; {
	case burst >= largeBurst:
		t.pollAt = now.Add(shortestIdle)
	case wait < longestIdle:
		t.pollAt = system.NextBeat(now.Add(wait.Truncate(system.Beat)))
	default:
		t.pollAt = backoff.Beat(now, longestIdle)
	}
}

// skip keeps a pause from counting as idle time for the watermark.
func (t *SpoutTask) skip(pause time.Duration) {
	if t.source == nil {
		return
	}
	t.source.Skip(pause)
	if !t.idleSince.IsZero() {
		t.idleSince = t.idleSince.Add(pause)
	}
}

// awaitRoom does the executor's work from inside an emit, since one call to Next may emit any amount. It waits for
// room and, in a long call, for the end of a pause. It reports false if the executor is stopped first.
func (t *SpoutTask) awaitRoom() (ok bool, err error) {
	s := t.spout
	long := t.RecordsInCall() > Burst
	if !long && s.HasRoom() {
		return true, nil
	}
	for s.Ctx.Err() == nil {
		if len(s.In.Bell) > 0 {
			s.Again = true
			s.service()
		}
		if paused := long && s.Epoch.Orders().Mode == control.Pause; s.HasRoom() && !paused {
			err := s.CheckCallbacks(0)
			return err == nil, err
		}
		s.Again = true
		s.rest(system.Never)
		s.service()
	}
	return false, nil
}

// EmitRecord hands the guarantee a new record, for which there is room.
func (t *SpoutTask) EmitRecord(to host.Route, id any, values []byte, receivers *[]int) error {
	s := t.spout
	// Filling in a record in place is measurably quicker than passing one down.
	r := &t.record
	r.To, r.Values, r.ID = to, values, id
	if err := s.Out.Route(&r.Route, t.ID(), to, values); err != nil {
		return err
	}
	r.Route.Receivers = receivers
	if t.source != nil && !isLetter(id) {
		r.Route.Origin = t.source.Record(values, s.Component.TimeFields[to.Stream], s.Now)
	}
	return s.guarantee.Emit(t, r)
}

// isLetter reports whether a record is a dead letter that is being replayed, and so is from no split.
func isLetter(id any) bool {
	_, is := id.(deadletter.Ticket)
	return is
}

// Send sends a record into the trees of some roots, and returns the XOR of its edges.
func (t *SpoutTask) Send(route *exchange.Route, roots []ack.Root, values []byte) (edges uint64) {
	s := t.spout
	if s.Epoch.Spec.Config.Debug {
		s.logEmit(&t.Task, route.Stream, values)
	}
	return s.Out.Send(route, roots, values)
}

// spoutEngine implements task.SpoutEngine.
type spoutEngine struct{ *SpoutTask }

func (t spoutEngine) Emit(to host.Route, id any, values []byte, receivers *[]int) error {
	if ok, err := t.awaitRoom(); !ok {
		return err
	}
	return t.EmitRecord(to, id, values, receivers)
}

func (t spoutEngine) Reject(id any, raw []byte, cause error) error {
	if ok, err := t.awaitRoom(); !ok {
		return err
	}
	return t.spout.guarantee.Reject(t.SpoutTask, id, raw, cause)
}

// spoutEnv implements task.Env.
type spoutEnv struct {
	*env
	task *SpoutTask
}

func (v spoutEnv) Wake() {
	if !v.task.woken.Swap(true) {
		v.executor.In.Bell.Ring()
	}
}

func (v spoutEnv) Position(split string) (string, bool) {
	if position, ok := v.task.spout.newPositions.Load(split); ok {
		return position.(string), true
	}
	position, ok := v.task.spout.oldPositions()[split]
	return position, ok
}

func (v spoutEnv) Durable() bool        { return v.task.spout.guarantee.Durable() }
func (v spoutEnv) Reading(split string) { v.task.source.Reading(split, time.Now) }
func (v spoutEnv) Idle(split string)    { v.task.source.Idle(split, time.Now) }
