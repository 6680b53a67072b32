package cli

import (
	"cmp"
	"io"
	"time"

	"github.com/galestream/gale/api/types"
)

// updateSteps describes the states of an update that is under way.
var updateSteps = map[string]string{
	types.UpdateStopping: "stopping the old version",
	types.UpdateStarting: "starting the new version",
}

// showCheckpoint shows the last checkpoint, and any update that is under way.
func showCheckpoint(w io.Writer, t types.Topology) {
	if t.Update != nil && updateSteps[t.Update.State] != "" {
		say(w, "an update is in progress: %s", updateSteps[t.Update.State])
	}
	c := t.Checkpoint
	if c == nil {
		return
	}
	switch age := (time.Duration(c.AgeMillis) * time.Millisecond).Round(100 * time.Millisecond); {
	case c.Time.IsZero():
		say(w, "no checkpoint yet")
	case c.TookMillis == 0:
		say(w, "last checkpoint %v ago: %s", age, sized(c.Bytes))
	default:
		say(w, "last checkpoint %v ago: %s in all, %s newly written, took %.1f ms", age, sized(c.Bytes), sized(c.Written), c.TookMillis)
	}
}

// stateRows is a table of the components that have state or event time.
func stateRows(t types.Topology) [][]any {
	rows := [][]any{{"COMPONENT", "STATE RECORDS", "STATE SIZE", "EVENT TIME", "FURTHEST BEHIND"}}
	for _, c := range t.Components {
		records, size, at, behind := "-", "-", "-", "-"
		if c.StateRecords > 0 {
			records, size = grouped(c.StateRecords), sized(c.StateBytes)
		}
		if c.EventTime != nil {
			at, behind = eventTimeText(c.EventTime), cmp.Or(c.EventTime.Behind, behind)
		}
		if c.StateRecords > 0 || c.EventTime != nil {
			rows = append(rows, []any{c.ID, records, size, at, behind})
		}
	}
	return rows
}

func eventTimeText(e *types.EventTime) string {
	switch {
	case e.Ended:
		return "ended"
	case e.Watermark.IsZero():
		return "none yet"
	case e.Idle:
		return e.Watermark.Format(time.RFC3339) + " (idle)"
	}
	return e.Watermark.Format(time.RFC3339)
}

// showBlocked shows the stacks of the tasks that the diagnosis names, one for each component.
func showBlocked(w io.Writer, c *types.Checkpoint) {
	for i := 0; c != nil && i < len(c.Blocked); i++ {
		if b := c.Blocked[i]; b.Stack != "" {
			say(w, "\nTask %d of %s blocks the checkpoint at:", b.Task, b.Component)
			showStack(w, b.Stack)
		}
	}
}
