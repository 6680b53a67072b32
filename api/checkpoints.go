package api

import (
	"fmt"
	"strings"
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/cluster/survey"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/topology/keyed"
)

func checkpoint(t *fsm.Topology, seen *survey.Survey, figures map[string]control.Figures, now time.Time) *types.Checkpoint {
	if !t.Spec.Checkpoints() {
		return nil
	}
	view := &types.Checkpoint{Bytes: t.Checkpoint.Bytes(), Rollbacks: t.Rollbacks.Count}
	if t.Checkpoint != nil {
		view.ID, view.Time = t.Checkpoint.ID, t.Checkpoint.Time
	}
	for _, w := range t.Workers {
		c := seen.Report(t, w).Checkpoints
		if view.Aborted += c.Aborted; !c.Last.IsZero() {
			view.TookMillis, view.Written = float64(c.Took.Microseconds())/1000, c.Written
		}
		if c.Last.After(view.Time) {
			view.Time = c.Last
		}
	}
	if !view.Time.IsZero() {
		view.AgeMillis = max(now.Sub(view.Time).Milliseconds(), 0)
	}
	for c := range t.Spec.Components() {
		if b := figures[c.ID].Blocking; b != nil {
			view.Blocked = append(view.Blocked, types.Blocked{Component: c.ID, Task: b.Task, ForMillis: b.For.Milliseconds(), Why: b.Why, Stack: b.Stack})
		}
	}
	return view
}

func eventTime(e *control.EventTime) *types.EventTime {
	if e == nil {
		return nil
	}
	view := &types.EventTime{Ended: e.Watermark == keyed.Forever, Idle: e.Idle, Behind: e.Behind}
	if at := time.UnixMilli(e.Watermark).UTC(); at.Year() > 0 && at.Year() < 10_000 {
		view.Watermark = at
	}
	return view
}

// stateNotes is like notes, for checkpoints, updates and event time.
func stateNotes(t *fsm.Topology, view types.Topology) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if r := t.Rollbacks; r.Count > 0 {
		note("went back to a checkpoint %s; the last time, %s", times(uint64(r.Count)), r.Reason)
	}
	if len(t.Repeaters) > 0 {
		note("%s cannot go back to a checkpoint, so after a failure some of its records may count twice", strings.Join(t.Repeaters, " and "))
	}
	if t.Update.Is(fsm.Undone) {
		note("the last update was undone: %s", t.Update.Reason)
	}
	if c := view.Checkpoint; c != nil {
		if view.Stale && !view.Ended() {
			note("this node has no leader, and no checkpoint is committed without one: the work goes on, but its output waits and the last checkpoint ages")
		}
		for _, b := range c.Blocked {
			note("a checkpoint has waited %v for task %d of %s: %s", time.Duration(b.ForMillis)*time.Millisecond, b.Task, b.Component, b.Why)
		}
	}
	for _, c := range view.Components {
		switch e := c.EventTime; {
		case e == nil || e.Ended || e.Behind == "":
		case e.Idle:
			note("event time in %s stands at %s: it has nothing to read", c.ID, watermarkText(e))
		default:
			note("event time in %s is at %s; furthest behind is %s", c.ID, watermarkText(e), e.Behind)
		}
	}
	return notes
}

func watermarkText(e *types.EventTime) string {
	if e.Watermark.IsZero() {
		return "its start"
	}
	return e.Watermark.Format(time.RFC3339Nano)
}
