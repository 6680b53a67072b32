package exec

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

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
	// An idle task is polled after an eighth of the time for which it has been idle, within these bounds.
	shortestIdle = time.Millisecond
	longestIdle  = inspect.ReportEvery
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
	positions positions
	// pausedAt is when the tasks were last deactivated.
	pausedAt, nextWatermark time.Time
	// services counts the looks at the inbox.
	services atomic.Uint64
	_        cpu.CacheLinePad
}

// NewSpout returns the Role of a spout executor, under the guarantee that newGuarantee returns.
func NewSpout(e *Executor, newGuarantee func(*Spout) SpoutGuarantee) *Spout {
	s := &Spout{Executor: e}
	s.positions.stored = sync.OnceValue(s.fetchPositions)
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
		wakeAt = system.Earliest(wakeAt, s.keepTime())
		s.setPhase(s.phaseUnder(orders))
		if !busy && !s.Again && len(s.callbacks) == 0 {
			s.rest(wakeAt)
		}
	}
}

// service takes what has arrived. It calls no task, so it may run inside an emit.
func (s *Spout) service() {
	s.arrivals = s.In.Take(s.arrivals)
	s.Now = time.Now()
	s.Latencies.Notice(inspect.Uptime())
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
	if !s.Out.Backlogged() {
		s.Out.Flush()
	}
	s.await(system.Earliest(until, due), activity)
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
		if active && !s.pausedAt.IsZero() {
			t.skip(time.Since(s.pausedAt))
		}
	}
	for _, t := range s.Tasks {
		t.Report(t.SetActive(active))
	}
}

// pollTasks gives each task a turn. It reports whether any had something to emit and, if not, when to ask again.
func (s *Spout) pollTasks() (busy bool, wakeAt time.Time) {
	if !s.Active || s.Broken || s.Out.Overdrawn() {
		return false, system.Never
	}
	for range s.Tasks {
		t := s.Tasks[s.turn]
		if !t.Exhausted && !s.mayPoll() {
			break
		}
		s.turn = (s.turn + 1) % len(s.Tasks)
		if t.Exhausted {
			continue
		}
		t.pollIfDue()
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
