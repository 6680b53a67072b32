package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

func warnIfStale(stale bool) {
	if stale {
		say(os.Stderr, "warning: the node has no leader, so this may be out of date")
	}
}

func listCommand() *cli.Command {
	return &cli.Command{
		Name: "list", Usage: "list the topologies", Before: expect(), Flags: []cli.Flag{jsonFlag()},
		Description: "Example:\n   gale list",
		Action: view(func(c *cli.Context, api *client.Client) (types.List, error) { return api.List(c.Context) },
			func(w io.Writer, list types.List) {
				rows := [][]any{{"NAME", "STATUS", "OWNER", "SUBMITTED"}}
				for _, t := range list.Topologies {
					rows = append(rows, []any{t.Name, t.Status, t.Owner, ago(t.Submitted)})
				}
				if len(list.Topologies) == 0 {
					say(w, "no topologies; start one with `gale submit`")
				} else {
					table(w, rows)
				}
				warnIfStale(list.Stale)
			}),
	}
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show a topology's workers, counts and errors, with a diagnosis of any problems", ArgsUsage: "NAME", Before: expect("NAME"), Flags: []cli.Flag{jsonFlag()},
		Description: "Example:\n   gale status word-count",
		Action: view(func(c *cli.Context, api *client.Client) (types.Topology, error) {
			return api.Status(c.Context, c.Args().First())
		}, showStatus),
	}
}

func showStatus(w io.Writer, t types.Topology) {
	status := t.Status
	if t.Draining {
		status += " (finishing pending records)"
	}
	say(w, "%s: %s, %s, submitted %s by %s", t.Name, status, t.Guarantee, ago(t.Submitted), t.Owner)
	if t.Reason != "" {
		say(w, "%s", t.Reason)
	}
	showCheckpoint(w, t)
	if t.DeadLetters > 0 {
		say(w, "%s; see `gale dead-letters %s`", counted(t.DeadLetters, "dead letter"), t.Name)
	}
	if t.Replay != nil && t.Replay.Running {
		say(w, "a replay is in progress: %s", describeReplay(*t.Replay))
	}
	components := [][]any{{"COMPONENT", "EXECUTORS", "TASKS", "EMITTED", "EXECUTED", "ACKED", "FAILED", "TIMED OUT", "PENDING"}}
	metrics := [][]any{{"COMPONENT", "METRIC", "VALUE"}}
	for _, c := range t.Components {
		executed, timedOut := grouped(c.Executed), "-"
		if c.Spout {
			executed, timedOut = "-", grouped(c.TimedOut)
		}
		components = append(components, []any{c.ID, c.Executors, c.Tasks, grouped(c.Emitted), executed, grouped(c.Acked), grouped(c.Failed), timedOut, grouped(c.Pending + c.Held + c.Retrying)})
		for _, name := range slices.Sorted(maps.Keys(c.Counters)) {
			metrics = append(metrics, []any{c.ID, name, grouped(c.Counters[name])})
		}
		for _, name := range slices.Sorted(maps.Keys(c.Gauges)) {
			metrics = append(metrics, []any{c.ID, name, fmt.Sprintf("%.6g", c.Gauges[name])})
		}
	}
	workers := [][]any{{"WORKER ON", "PID", "EXECUTORS"}}
	for _, worker := range t.Workers {
		executors := executorList(worker.Executors)
		if worker.MemoryLimit > 0 {
			executors += fmt.Sprintf(" (memory limit %v)", worker.MemoryLimit)
		}
		if worker.StateMemory > 0 {
			executors += fmt.Sprintf(" (state_memory %v)", worker.StateMemory)
		}
		workers = append(workers, []any{worker.Node, worker.PID, executors})
	}
	for _, rows := range [][][]any{components, stateRows(t), metrics, workers} {
		if len(rows) > 1 {
			say(w, "")
			table(w, rows)
		}
	}
	showTrouble(w, t)
	showBlocked(w, t.Checkpoint)
	warnIfStale(t.Stale)
	showDiagnosis(w, t.Diagnosis)
}

func showDiagnosis(w io.Writer, findings []types.Finding) {
	if len(findings) > 0 {
		say(w, "\nDiagnosis:")
	}
	for _, f := range findings {
		say(w, "  %s", f.Text)
	}
}

func executorList(counts map[string]int) string {
	return listed(counts, "%[2]d %[1]s", ", ")
}

func showTrouble(w io.Writer, t types.Topology) {
	if len(t.Errors) > 0 {
		say(w, "\nErrors, latest first:")
	}
	stackShown := map[string]bool{}
	for _, e := range t.Errors {
		first, rest, _ := strings.Cut(errorLine(e), "\n")
		say(w, "  %s (%s, last %s)", first, counted(e.Count, "time"), ago(e.Time))
		if rest != "" {
			showStack(w, rest)
		}
		if e.Stack != "" && !stackShown[e.Component] {
			stackShown[e.Component] = true
			showStack(w, e.Stack)
		}
	}
	if len(t.Notes) > 0 {
		say(w, "\n%s", strings.Join(t.Notes, "\n"))
	}
}

func showStack(w io.Writer, stack string) {
	say(w, "      %s", strings.ReplaceAll(strings.Trim(stack, "\n"), "\n", "\n      "))
}

// errorLine names the component, unless the message starts with it.
func errorLine(e types.TaskError) string {
	if rest, named := strings.CutPrefix(e.Message, e.Component); e.Component != "" && named && strings.IndexAny(rest, " ,") == 0 {
		return e.Message
	}
	return cmp.Or(e.Component, "worker") + ": " + e.Message
}

// updateSteps describes the states of an update that is in progress.
var updateSteps = map[string]string{
	types.UpdateStopping: "stopping the old version",
	types.UpdateStarting: "starting the new version",
}

// showCheckpoint shows the last checkpoint, and any update that is in progress.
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
	rows := [][]any{{"COMPONENT", "STATE RECORDS", "STATE SIZE", "IN MEMORY", "ON DISK", "EVENT TIME", "FURTHEST BEHIND"}}
	for _, c := range t.Components {
		records, size, inMemory, onDisk, at, behind := "-", "-", "-", "-", "-", "-"
		if c.StateRecords > 0 {
			records, size = grouped(c.StateRecords), sized(c.StateBytes)
		}
		hasState := c.StateRecords > 0 || c.StateOnDisk > 0 || c.Spout && c.StateInMemory > 0
		if hasState {
			inMemory, onDisk = sized(c.StateInMemory), sized(c.StateOnDisk)
		}
		if c.EventTime != nil {
			at, behind = eventTimeText(c.EventTime), cmp.Or(c.EventTime.Behind, behind)
		}
		if hasState || c.EventTime != nil {
			rows = append(rows, []any{c.ID, records, size, inMemory, onDisk, at, behind})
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
	for _, b := range cmp.Or(c, new(types.Checkpoint)).Blocked {
		if b.Stack != "" {
			say(w, "\nTask %d of %s blocks the checkpoint at:", b.Task, b.Component)
			showStack(w, b.Stack)
		}
	}
}
