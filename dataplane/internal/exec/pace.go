package exec

import (
	"sync/atomic"
	"time"

	"github.com/galestream/gale/dataplane/internal/eventtime"
	"github.com/galestream/gale/dataplane/internal/frame"
	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/task"
	"github.com/galestream/gale/topology"
)

// waitShownFor keeps a wait in the status, so that many short ones show as one.
const waitShownFor = time.Second

// pace is how a spout executor keeps pace in event time with its peers.
type pace struct {
	// Pacer is nil if it does not.
	*eventtime.Pacer
	nextUpdate time.Time
	// lastWait is for the status.
	lastWait atomic.Pointer[paceWait]
}

type paceWait struct {
	slowest string
	at      time.Time
}

// taskPace is a task's part in that.
type taskPace struct {
	// heldAt is when it began to wait, or zero.
	heldAt time.Time
	// splitHeld says that its last poll was told that a split is ahead, of the time slowest.
	splitHeld bool
	slowest   int64
}

// keepPace tells the peers how far the tasks have come, and returns when to do so again.
func (s *Spout) keepPace() time.Time {
	p := &s.pace
	if p.Pacer == nil {
		return system.Never
	}
	if s.Now.Before(p.nextUpdate) {
		return p.nextUpdate
	}
	p.nextUpdate = s.Now.Add(eventtime.Gap)
	slowest := p.Slowest()
	p.Update(func(place int) bool { return s.Tasks[place].Exhausted }, s.Now)
	// A worker that knows only the first format would take the frame for a fault, and sends none itself.
	if s.Epoch.FirstFormat.Load() {
		p.ForgetPeers()
	} else {
		p.Report(s.Now, func(executor int, body []byte) { s.Out.Tell(frame.Pace, executor, 0, body) })
	}
	for _, t := range s.Tasks {
		if !t.pace.heldAt.IsZero() || t.pace.splitHeld {
			s.Again = s.Again || p.Slowest() != slowest
			p.lastWait.Store(&paceWait{p.WaitsFor(), s.Now})
		}
	}
	return s.Now.Add(longestIdle)
}

// waitsFor names the split that a task has just waited for, or is "". Any goroutine may call it.
func (p *pace) waitsFor(now time.Time) string {
	if last := p.lastWait.Load(); last != nil && now.Sub(last.at) < waitShownFor {
		return last.slowest
	}
	return ""
}

// waitsForPeers reports whether the task is too far ahead to be polled. It has no failed record to emit again, since a
// topology with state has no ackers.
func (t *SpoutTask) waitsForPeers() bool {
	s, p := t.spout, &t.pace
	if s.pace.Pacer == nil {
		return false
	}
	held := s.pace.Ahead(t.Place, s.Now) && t.canWait()
	switch {
	case held && p.heldAt.IsZero():
		p.heldAt = s.Now
	case !held:
		t.endWait(s.Now)
	}
	if p.splitHeld && p.slowest != s.pace.Slowest() {
		t.woken.Store(true)
	}
	return held
}

// endWait keeps a wait from counting as idle time.
func (t *SpoutTask) endWait(now time.Time) {
	if !t.pace.heldAt.IsZero() {
		t.skip(now.Sub(t.pace.heldAt))
		t.pace.heldAt = time.Time{}
	}
}

// canWait reports false for a spout whose callers would time out, or whose input would be lost.
func (t *SpoutTask) canWait() bool {
	if len(t.spout.Component.Declared.Endpoints) > 0 || t.Dropper != nil {
		return false
	}
	var live bool
	if source, ok := t.Code.(topology.LiveSource); ok {
		t.Report(task.Guard(func() error {
			live = source.Live()
			return nil
		}))
	}
	return !live
}

// polledForPace follows a poll, and brings the next update forward if a peer or a split may be waiting for it.
func (t *SpoutTask) polledForPace(emitted bool) {
	p := &t.spout.pace
	if p.Pacer != nil && (p.Due(t.Place) || t.Exhausted || t.pace.splitHeld && emitted) {
		p.nextUpdate = time.Time{}
	}
}

func (v spoutEnv) Progress(split string) topology.Progress {
	t, s := v.task, v.task.spout
	// What a spout stores once it takes its splits in turns may be in a form that an older worker does not know.
	if s.pace.Pacer == nil || s.Epoch.FirstFormat.Load() {
		return topology.Progress{}
	}
	progress := s.pace.Progress(t.Place, split, s.Now)
	if progress.Ahead {
		t.pace.splitHeld, t.pace.slowest = true, s.pace.Slowest()
	}
	return progress
}
