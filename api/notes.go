package api

import (
	"fmt"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/control"
)

// notes says in plain words what the figures mean, where they mean trouble.
func notes(t *fsm.Topology, figures map[string]control.Figures) []string {
	var notes []string
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	timeout := time.Duration(t.Spec.Config.MessageTimeout)
	stuck := min(timeout/2, 5*time.Second)
	for _, c := range t.Spec.Spouts {
		f := figures[c.ID]
		if f.TimedOut > 0 {
			note("records of %s timed out %s: they were not acked within %v", c.ID, times(f.TimedOut), timeout)
		}
		if f.Lost > 0 {
			note("%s replayed %d records after a worker or a link was lost", c.ID, f.Lost)
		}
		if f.BackingOff {
			note("%s is backing off: nearly every record fails or times out, which is taken for an outage, so they are retried and not made dead letters", c.ID)
		}
		if f.StuckFor > stuck {
			note("%s has been in one call for %v, and can neither replay nor pause meanwhile; Next should return when it has nothing to emit", c.ID, f.StuckFor.Round(100*time.Millisecond))
		}
	}
	for _, c := range t.Spec.Bolts {
		f := figures[c.ID]
		if f.Failed > 0 {
			note("%s failed a tuple %s", c.ID, times(f.Failed))
		}
		if f.BackingOff {
			note("%s is backing off: nearly every tuple fails, which is taken for an outage, so they are retried and not made dead letters", c.ID)
		}
		if f.HeldFor > timeout/2 {
			note("%s is holding %d tuples without acking them, the oldest for %v", c.ID, f.Held, f.HeldFor.Round(100*time.Millisecond))
		}
		if f.StuckFor > stuck {
			note("%s has been in one call for %v, and is holding up the tuples behind it", c.ID, f.StuckFor.Round(100*time.Millisecond))
		}
	}
	return notes
}

func times(n uint64) string {
	if n == 1 {
		return "once"
	}
	return fmt.Sprintf("%d times", n)
}
