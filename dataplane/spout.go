package dataplane

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/ack"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/topology"
	"golang.org/x/sys/cpu"
)

const (
	// burst is how many calls to Next one task gets before the others have their turn.
	burst = 1024
	// An idle task is polled after an eighth of the time for which it has been idle, within these bounds.
	shortestIdle = time.Millisecond
	longestIdle  = reportEvery
)

// spout is the role of an executor that runs spout tasks.
type spout struct {
	_ cpu.CacheLinePad
	*executor
	spouts []*spoutTask
	// turn is the task that is polled first.
	turn int

	// tracking is false when the topology has no ackers.
	tracking bool
	ledger   *ack.Ledger
	acks     ackLanes
	// joined has the edges that have been sent into the shared tree that is open.
	joined frame.Ack
	// acker is the index of its own, and widest the most tasks that a bolt which reads from it has.
	acker, widest int
	// hearsFailures says that a task is a Failer or a Dropper. Its records share no tree, since a neighbour's
	// timeout could be the end of them.
	hearsFailures bool
	// now is the time of the last look at the inbox.
	now      time.Time
	arrivals []arrival
	// callbacks wait until no call to a task is in progress.
	callbacks []callback

	// lost is set from outside when frames may have been lost.
	lost   atomic.Bool
	active bool
	// waited says that an emit has answered the bell, so the loop may have missed what it rang for.
	waited bool
	// broken stops the tasks after a fatal error, while the topology is being failed.
	broken bool

	positions positions
	letters   letters
	replays   trackedReplays
	// receipts takes the place of those three, and of the ledger, in a topology with checkpoints.
	receipts *receipts
	// copies is nil without receipts, and may be with them.
	copies *copies
	// nextMark is when a watermark is next due, and pausedAt when the tasks were last deactivated.
	nextMark, pausedAt time.Time

	// counts belongs to the executor, and published is its copy under the outbox's lock, made turns times.
	counts    metrics.Component
	published metrics.Component
	turns     uint64
	latencies measure.Latencies
	_         cpu.CacheLinePad
}

type callback struct {
	task   *spoutTask
	id     any
	failed bool
	// dropped is the cause of a failure that is final.
	dropped error
}

func newSpout(e *executor) *spout {
	r := e.run
	s := &spout{executor: e, tracking: r.ackers() > 0, acks: newAckLanes(e)}
	s.acker, s.widest = r.ackerFor(e.ID), 1
	for _, bolt := range r.components {
		if bolt.inputs[e.Component] != nil {
			s.widest = max(s.widest, bolt.TaskCount())
		}
	}
	s.ledger = ack.NewLedger(ack.Config{
		Acker: s.acker, Spout: e.ID, Seed: rand.Uint32(),
		Timeout: r.timeout, Limit: r.spec.Config.MaxPending * e.Tasks, MaxAttempts: r.spec.Config.MaxAttempts,
		Timed: func(stamp uint64) { s.latencies.Finish(measure.Stamp(stamp), s.now.Sub(processStart)) },
	})
	s.positions.init(s)
	s.letters.init(s)
	s.replays.spout = s
	if r.checkpoints != nil {
		s.receipts = newReceipts(s)
		s.copies = s.takeCopies()
	}
	for place := range e.Tasks {
		t := &spoutTask{spout: s, place: place}
		t.init(e, t)
		if r.timed {
			t.splits = new(newSplits(e))
		}
		s.spouts = append(s.spouts, t)
	}
	return s
}

func (s *spout) open() bool {
	for _, t := range s.spouts {
		t.exhausted = s.run.orders.Load().ReplayOnly
		if t.exhausted {
			continue
		}
		if !t.open() {
			return false
		}
		t.code = t.instance.(topology.Spout)
		t.acker, _ = t.code.(topology.Acker)
		t.failer, _ = t.code.(topology.Failer)
		t.dropper, _ = t.code.(topology.Dropper)
		t.copied = t.needsCopies()
		s.hearsFailures = s.hearsFailures || t.failer != nil || t.dropper != nil
		if err := t.admit(); err != nil && s.receipts != nil {
			t.Report(err)
			<-s.ctx.Done()
			return false
		}
	}
	return true
}

func (s *spout) loop() {
	for begin := time.Now().Add(time.Duration(s.run.orders.Load().StartDelay)); time.Now().Before(begin) && s.ctx.Err() == nil; {
		s.await(begin, measure.Idle)
	}
	for s.ctx.Err() == nil {
		s.waited = false
		s.service()
		orders := s.run.orders.Load()
		if s.receipts != nil {
			s.receipts.follow(orders)
		}
		s.callBack()
		s.setActive(orders.Mode == control.Run)
		if s.receipts == nil {
			s.replays.follow(orders)
		}
		busy, wakeAt := s.poll()
		if s.receipts == nil {
			s.reclaim(orders)
			wakeAt = earliest(wakeAt, s.replays.save())
			wakeAt = earliest(earliest(wakeAt, s.positions.keep(s.atRest(orders))), s.letters.bury())
		}
		if s.copies != nil {
			s.copies.follow(s, orders)
		}
		wakeAt = earliest(wakeAt, s.keepTime())
		s.setPhase(s.phaseUnder(orders))
		if !busy && !s.waited && len(s.callbacks) == 0 {
			s.publish()
			s.rest(wakeAt)
		}
	}
	if s.receipts != nil {
		s.receipts.abandon()
	}
}

// rest waits for work. A spout that is merely ahead of its bolts leaves its batches to fill.
func (s *spout) rest(until time.Time) {
	s.closeTree()
	if s.out.backlog.Load() == 0 {
		s.out.flush()
	}
	s.await(earliest(until, s.ledger.NextEvent(s.now)), s.waitsFor())
}

// waitsFor says why the spout rests.
func (s *spout) waitsFor() measure.Activity {
	switch {
	case !s.active || s.exhausted():
	case s.receipts != nil && s.receipts.full:
		return measure.ForCheckpoint
	case !s.ledger.Open():
		return measure.ForAcks
	}
	return measure.Idle
}

func (s *spout) exhausted() bool {
	for _, t := range s.spouts {
		if !t.exhausted {
			return false
		}
	}
	return true
}

// atRest reports whether the executor has emitted all that it will, and all of that is finished.
func (s *spout) atRest(orders *control.Orders) bool {
	over := orders.Mode == control.Drain || s.exhausted() && !s.replays.busy()
	if r := s.receipts; r != nil && (r.ids > 0 || r.replaying) {
		return false
	}
	return over && s.ledger.Unfinished() == 0 && len(s.callbacks) == 0 && !s.replays.unsaved() && !s.broken
}

func (s *spout) phaseUnder(orders *control.Orders) frame.Phase {
	switch {
	case s.atRest(orders) && s.positions.saved():
		s.publish()
		return frame.Ended(orders.Generation)
	case !s.active || s.exhausted() && !s.replays.wantsRoom():
		return frame.Draining
	}
	return frame.Flowing
}

func (s *spout) setActive(active bool) {
	if s.active == active {
		return
	}
	s.active = active
	if active {
		s.skipPause()
	} else {
		s.pausedAt = time.Now()
	}
	for _, t := range s.spouts {
		if a, ok := t.code.(topology.Activator); ok {
			t.tell(func() {
				if active {
					a.Activate()
				} else {
					a.Deactivate()
				}
			})
		}
	}
}

func (s *spout) callBack() {
	for _, c := range s.callbacks {
		switch {
		case c.dropped != nil:
			c.task.tell(func() { c.task.dropper.Drop(c.id, c.dropped) })
		case c.failed:
			c.task.tell(func() { c.task.failer.Fail(c.id) })
			c.task.exhausted = false
		default:
			c.task.tell(func() { c.task.acker.Ack(c.id) })
		}
		c.task.woken.Store(true)
	}
	clear(s.callbacks)
	s.callbacks = s.callbacks[:0]
}

// room reports whether a new tuple can be emitted without waiting.
func (s *spout) room() bool {
	return s.out.backlog.Load() == 0 && (s.ledger.Open() || s.roomByTheClock())
}

func (s *spout) roomByTheClock() bool {
	s.now = time.Now()
	return s.ledger.Room(s.now)
}

// poll gives each task a turn. It reports whether any had something to emit and, if not, when to ask again.
func (s *spout) poll() (busy bool, wakeAt time.Time) {
	if !s.active || s.broken || s.out.overdrawn() {
		return false, wakeAt
	}
	busy = s.replays.emit()
	for range s.spouts {
		t := s.spouts[s.turn]
		if !t.exhausted && (!s.room() || s.receipts != nil && s.receipts.full) {
			break
		}
		s.turn = (s.turn + 1) % len(s.spouts)
		if t.exhausted {
			continue
		}
		if t.woken.Load() && t.failures == 0 {
			t.pollAt = time.Time{}
		}
		if !s.now.Before(t.pollAt) {
			s.take(t)
		}
		busy = busy || !t.exhausted && t.pollAt.IsZero()
		wakeAt = earliest(wakeAt, t.pollAt)
	}
	return busy, wakeAt
}

// take calls Next for as long as it emits, there is room, and nothing else needs the executor.
func (s *spout) take(t *spoutTask) {
	t.woken.Store(false)
	s.calling.Store(&t.task)
	before, idle := t.emits, false
	err := guard(func() error {
		for range burst {
			emits := t.emits
			t.emitsAtCall = emits
			err := t.code.Next(topology.Output(t.call.Output()))
			t.call.Serial++
			idle = t.emits == emits
			if idle || err != nil || s.wanted() || !s.room() {
				return err
			}
		}
		return nil
	})
	t.call.Serial++
	t.pollAt = time.Time{}
	if t.emits != before {
		t.idleSince = time.Time{}
	}
	switch {
	case errors.Is(err, topology.ErrEnd):
		// The next turn of the loop asks for the checkpoint that acks the last records.
		t.exhausted, s.waited = true, true
	case err != nil:
		if s.ctx.Err() == nil {
			t.Report(err)
		}
		s.broken = s.broken || topology.IsFatal(err)
		t.pollAt = time.Now().Add(backoff.Delay(t.failures, 10*time.Millisecond, 5*time.Second))
		t.failures++
		return
	case idle:
		now := time.Now()
		if t.idleSince.IsZero() {
			t.idleSince = now
		}
		if wait := now.Sub(t.idleSince) / 8; wait < longestIdle {
			t.pollAt = now.Add(max(wait, shortestIdle))
		} else {
			t.pollAt = backoff.Beat(now, longestIdle)
		}
	}
	t.failures = 0
	if t.splits != nil {
		t.splits.polled(t.idleSince, s.now)
	}
}

// wanted reports whether the loop has something to see to.
func (s *spout) wanted() bool {
	return len(s.in.bell) > 0 || s.waited || s.broken || len(s.callbacks) > 0
}

// publish makes the counts visible to the worker's reports.
func (s *spout) publish() {
	s.counts.Pending, s.counts.BackingOff = s.ledger.Unfinished(), s.ledger.BackingOff()
	s.out.mu.Lock()
	s.published = s.counts
	s.turns++
	s.out.mu.Unlock()
}

func (s *spout) figures(now time.Time) metrics.Component {
	s.out.mu.Lock()
	defer s.out.mu.Unlock()
	f := s.published
	if s.receipts != nil {
		f.Acked = s.receipts.acked(f.Acked)
		f.Pending = int(s.out.emitted - f.Acked)
	}
	f.StuckFor = s.stuckFor(now, s.out.emitted+s.turns)
	return f
}
