package view

import (
	"time"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/cluster/survey"
	"github.com/galestream/gale/internal/metrics"
	"github.com/galestream/gale/internal/state"
)

func checkpoint(t *fsm.Topology, reports *survey.Reports, totals map[string]metrics.Component, now time.Time) *types.Checkpoint {
	if !t.Spec.Checkpoints() {
		return nil
	}
	view := &types.Checkpoint{Bytes: t.Checkpoint.Bytes(), Rollbacks: t.Rollbacks.Count}
	if t.Checkpoint != nil {
		view.ID, view.Time = t.Checkpoint.ID, t.Checkpoint.Time
	}
	for _, w := range t.Workers {
		c := reports.Report(t, w).Checkpoints
		view.Aborted += c.Aborted
		if !c.Last.IsZero() {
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
		if b := totals[c.ID].Blocking; b != nil {
			view.Blocked = append(view.Blocked, types.Blocked{Component: c.ID, Task: b.Task, ForMillis: b.For.Milliseconds(), Why: b.Why, Stack: b.Stack})
		}
	}
	return view
}

func eventTime(e *metrics.EventTime) *types.EventTime {
	if e == nil {
		return nil
	}
	view := &types.EventTime{Ended: e.Watermark == state.Forever, Idle: e.Idle, Behind: e.Behind}
	if at := time.UnixMilli(e.Watermark).UTC(); at.Year() > 0 && at.Year() < 10_000 {
		view.Watermark = at
	}
	return view
}
