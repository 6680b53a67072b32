package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/metrics"
)

// notes says in plain words what has gone wrong so far. The diagnosis covers what is wrong now.
func notes(t *fsm.Topology, totals map[string]metrics.Component) (notes []string) {
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	for _, c := range t.Spec.Spouts {
		f := totals[c.ID]
		if f.TimedOut > 0 {
			note("records of %s timed out %s: they were not acked within %v", c.ID, times(f.TimedOut), time.Duration(t.Spec.Config.MessageTimeout))
		}
		if f.Lost > 0 {
			note("%s replayed %d records after a worker or a link was lost", c.ID, f.Lost)
		}
	}
	for _, c := range t.Spec.Bolts {
		if failed := totals[c.ID].Failed; failed > 0 {
			note("%s failed a tuple %s", c.ID, times(failed))
		}
	}
	if r := t.Rollbacks; r.Count > 0 {
		note("rolled back to a checkpoint %s; the last time, %s", times(uint64(r.Count)), r.Reason)
	}
	if len(t.Repeaters) > 0 {
		note("%s cannot rewind to a checkpoint, so after a failure some of its records may be duplicated", strings.Join(t.Repeaters, " and "))
	}
	records := undelivered(t)
	for _, bolt := range slices.Sorted(maps.Keys(records)) {
		note("%s has not delivered %d of the records that were accepted; they are kept for `gale resume %s`", bolt, records[bolt], t.Spec.Name)
	}
	if t.Outcome == fsm.Failed && t.Resumable() && len(records) == 0 {
		note("fix the cause, then run `gale resume %s [JOB]` to continue from where it stopped", t.Spec.Name)
	}
	if t.Update.Is(fsm.Undone) {
		note("the last update was rolled back: %s", t.Update.Reason)
	}
	return notes
}

func times(n uint64) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}
