package exec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/exchange"
	"github.com/galestream/gale/dataplane/internal/inspect"
	"github.com/galestream/gale/dataplane/internal/measure"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/control"
	"golang.org/x/sys/cpu"
)

const (
	// Burst is how many calls to Next one task gets before the others have their turn.
	Burst = 1024
	// An idle task is polled after a fifth of the time for which it has been idle, within these bounds. The wait
	// is at least until the next beat, unless the task has just had a large burst.
	shortestIdle = time.Millisecond
	longestIdle  = inspect.ReportEvery
	largeBurst   = 64
)

// Spout is the Role of an executor that runs spout tasks.
type Spout struct {
	_ cpu.CacheLinePad
	*Executor
	Tasks []*SpoutTask
	// Now is the time of the last look at the inbox, or a later one.
	Now time.Time
	// Active says that the tasks are being polled, and not paused.
	Active bool
	// Again makes the loop take another turn before it waits. It also ends a run of calls to Next.
	Again bool
	// Broken stops the tasks after a fatal error, while the topology is being failed.
	Broken    bool
	Latencies measure.Latencies

	guarantee SpoutGuarantee
	// turn is the task that is polled first.
	turn     int
	arrivals []exchange.Arrival
	// callbacks wait until no call to a task is in progress.
	callbacks []callback
	// oldPositions fetches what earlier tasks stored, and newPositions has, by split, what has been stored since.
	oldPositions func() map[string]string
	newPositions sync.Map
	// pausedAt is when the tasks were last deactivated.
	pausedAt, nextWatermark time.Time
	time                    *eventtime.Spout
	pace                    pace
	trickle                 trickle
	// services counts the looks at the inbox.
	services atomic.Uint64
	_        cpu.CacheLinePad
}

// NewSpout returns the Role of a spout executor, under the guarantee that newGuarantee returns.
func NewSpout(e *Executor, newGuarantee func(*Spout) SpoutGuarantee) *Spout {
	s := &Spout{Executor: e, time: eventtime.NewSpout(e.Epoch.Plan, e.Layout, e.Epoch.From, time.Now())}
	s.pace.Pacer = s.time.NewPacer(cmp.Or(e.Epoch.MaxLead, eventtime.MaxLead))
	s.oldPositions = sync.OnceValue(s.fetchPositions)
	for range e.Layout.Tasks {
		s.Tasks = append(s.Tasks, newSpoutTask(s))
	}
	s.guarantee = newGuarantee(s)
	return s
}

// Open implements Role. A topology that only replays dead letters opens no spout.
func (s *Spout) Open() bool {
	for _, t := range s.Tasks {
		t.Exhausted = s.Epoch.Orders().ReplayOnly
		if !t.Exhausted && !s.guarantee.Open(t) {
			return false
		}
	}
	return true
}

// Close implements Role.
func (s *Spout) Close() { s.guarantee.Close() }

// Loop implements Role.
func (s *Spout) Loop() {
	for begin := time.Now().Add(time.Duration(s.Epoch.Orders().StartDelay)); time.Now().Before(begin) && s.Ctx.Err() == nil; {
		s.await(begin, measure.Idle)
	}
	for s.Ctx.Err() == nil {
		s.Again = false
		s.service()
		orders := s.Epoch.Orders()
		s.guarantee.BeginTurn(orders)
		s.CallBack()
		s.setActive(orders.Mode == control.Run)
		busy, wakeAt := s.pollTasks()
		wakeAt = system.Earliest(wakeAt, s.guarantee.EndTurn(orders))
		wakeAt = system.Earliest(wakeAt, s.advanceTime())
		wakeAt = system.Earliest(wakeAt, s.keepPace())
		s.setPhase(s.phaseUnder(orders))
		s.measureStateIfDue(s.Now)
		if !busy && !s.Again && len(s.callbacks) == 0 {
			s.rest(wakeAt)
		}
	}
}

// service takes what has arrived. It calls no task, so it may run inside an emit.
func (s *Spout) service() {
	s.arrivals = s.In.Take(s.arrivals)
	s.Now = time.Now()
	s.Latencies.ResetIfIdle(inspect.Uptime())
	if s.time.Timed() {
		s.arrivals = s.takeTimes(s.arrivals)
	}
	s.guarantee.Service(s.arrivals)
	for _, a := range s.arrivals {
		a.Release()
	}
	s.services.Add(1)
}

// rest waits for work. A spout that is merely ahead of its bolts leaves its batches to fill.
func (s *Spout) rest(until time.Time) {
	due, activity := s.guarantee.Rest()
	if !s.Active || s.Exhausted() {
		activity = measure.Idle
	}
	if !s.Out.Backlogged() && !s.lingers() {
		s.Out.Flush()
	}
	s.await(system.Earliest(until, due), activity)
}

// lingers reports whether more records are likely to come before the beat. A spout with callers never keeps them waiting.
func (s *Spout) lingers() bool {
	return s.trickle.onBeat(s.Now) && s.Active && !s.Exhausted() && len(s.Component.Declared.Endpoints) == 0 && s.guarantee.MayPoll()
}

// Exhausted reports whether the input of every task has ended.
func (s *Spout) Exhausted() bool {
	return !slices.ContainsFunc(s.Tasks, func(t *SpoutTask) bool { return !t.Exhausted })
}

// HasRoom reports whether a new record can be emitted without waiting.
func (s *Spout) HasRoom() bool { return !s.Out.Backlogged() && s.guarantee.HasRoom() }

func (s *Spout) setActive(active bool) {
	if s.Active == active {
		return
	}
	s.Active = active
	if !active {
		s.pausedAt = time.Now()
	}
	for _, t := range s.Tasks {
		t.endWait(s.Now)
		t.pace.splitHeld = false
		if active && !s.pausedAt.IsZero() {
			t.skip(time.Since(s.pausedAt))
		}
		t.Report(t.SetActive(active))
	}
}

// pollTasks gives each task a turn. It reports whether any had something to emit and, if not, when to ask again.
func (s *Spout) pollTasks() (busy bool, wakeAt time.Time) {
	if s.Broken || s.Out.Overdrawn() {
		return false, system.Never
	}
	for range s.Tasks {
		t := s.Tasks[s.turn]
		flowing := s.Active && !t.Exhausted
		wanted := flowing && !t.waitsForPeers() || t.HasUnsent()
		if wanted && !s.mayPoll() {
			break
		}
		s.turn = (s.turn + 1) % len(s.Tasks)
		if !wanted {
			continue
		}
		t.pollIfDue()
		// The next turn asks for the checkpoint that these records need.
		s.Again = s.Again || !flowing
		busy = busy || !t.Exhausted && t.pollAt.IsZero()
		wakeAt = system.Earliest(wakeAt, t.pollAt)
	}
	return busy, wakeAt
}

func (s *Spout) mayPoll() bool { return !s.Out.Backlogged() && s.guarantee.MayPoll() }

// mayGoOn reports whether Next may be called again before the loop has seen to anything else.
func (s *Spout) mayGoOn() bool {
	return len(s.In.Bell) == 0 && !s.Again && !s.Broken && len(s.callbacks) == 0 && s.mayPoll()
}

// maxCallbacks bounds the calls to Ack and Fail that one call to Next can hold up.
const maxCallbacks = 1 << 22

// callback is a call to Ack, Fail or Drop.
type callback struct {
	task   *SpoutTask
	id     any
	failed bool
	// dropped is the cause of a failure that is final.
	dropped error
}

// QueueAck tells the task, once no call to it is in progress, that a record is done with. id may be nil.
func (t *SpoutTask) QueueAck(id any) {
	if id != nil && t.Acker != nil {
		t.spout.callbacks = append(t.spout.callbacks, callback{task: t, id: id})
	}
}

// QueueFail is like QueueAck, for a record that a Failer is to emit again.
func (t *SpoutTask) QueueFail(id any) {
	t.spout.callbacks = append(t.spout.callbacks, callback{task: t, id: id, failed: true})
}

// QueueDrop is like QueueAck, for a record of a Dropper that is given up.
func (t *SpoutTask) QueueDrop(id any, cause error) {
	t.spout.callbacks = append(t.spout.callbacks, callback{task: t, id: id, dropped: cause})
}

// HasCallbacks reports whether any of those is queued.
func (s *Spout) HasCallbacks() bool { return len(s.callbacks) > 0 }

// CheckCallbacks returns an error if so many more would be too many.
func (s *Spout) CheckCallbacks(more int) error {
	if len(s.callbacks)+more > maxCallbacks {
		return fmt.Errorf("over %d acks are waiting for Next to return; emit fewer records in one call", maxCallbacks)
	}
	return nil
}

// CallBack makes the calls that are queued.
func (s *Spout) CallBack() {
	for _, c := range s.callbacks {
		t := c.task
		switch {
		case c.dropped != nil:
			t.Report(t.Drop(c.id, c.dropped))
		case c.failed:
			t.Report(t.Fail(c.id))
			t.Exhausted = false
		default:
			t.Report(t.Ack(c.id))
		}
		t.woken.Store(true)
	}
	clear(s.callbacks)
	s.callbacks = s.callbacks[:0]
}

func (s *Spout) fetchPositions() map[string]string {
	// An error means that the executor is stopping, so the answer no longer matters.
	reply, _ := s.Epoch.Commit(s.Ctx, control.Request{Resume: &control.Resume{Component: s.Component.ID}})
	return reply.Positions
}

// NoteStored makes Task.Position give positions that the cluster now has. Any goroutine may call it.
func (s *Spout) NoteStored(positions map[string]string) {
	for split, position := range positions {
		s.newPositions.Store(split, position)
	}
}

// AskPositions returns those of all the tasks that give theirs, and the error, which has been reported, of one that did not.
func (s *Spout) AskPositions() (all map[string]string, failed error) {
	all = map[string]string{}
	for _, t := range s.Tasks {
		positions, err := t.Positions()
		t.Report(err)
		maps.Copy(all, positions)
		failed = cmp.Or(failed, err)
	}
	return all, failed
}
