package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

// withClient gives an action the cluster that the environment points to.
func withClient(action func(*cli.Context, *client.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		api, err := client.FromEnvironment()
		if err != nil {
			return err
		}
		defer api.Close()
		return action(c, api)
	}
}

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the API's reply"} }

// view makes the action of a command that shows one reply of the API.
func view[Reply any](fetch func(*cli.Context, *client.Client) (Reply, error), show func(io.Writer, Reply)) cli.ActionFunc {
	return withClient(func(c *cli.Context, api *client.Client) error {
		reply, err := fetch(c, api)
		switch {
		case err != nil:
			return err
		case c.Bool("json"):
			return printJSON(c.App.Writer, reply)
		}
		show(c.App.Writer, reply)
		return nil
	})
}

func warnIfStale(stale bool) {
	if stale {
		say(os.Stderr, "warning: the node has no leader, so this may be out of date")
	}
}

func nodesCommand() *cli.Command {
	return &cli.Command{
		Name: "nodes", Usage: "list the cluster's nodes", Before: expect(), Flags: []cli.Flag{jsonFlag()},
		Description: "Example:\n   gale nodes",
		Action:      view(func(c *cli.Context, api *client.Client) (types.Cluster, error) { return api.Cluster(c.Context) }, showNodes),
	}
}

func showNodes(w io.Writer, cluster types.Cluster) {
	rows := [][]any{{"NAME", "ROLE", "STATE", "SLOTS", "PID", "API", "CPU", "MEMORY", "LABELS"}}
	var waits []string
	if cluster.Waiting != "" {
		waits = append(waits, cluster.Waiting)
	}
	if cluster.SchedulerError != "" {
		waits = append(waits, "no worker can be scheduled or moved: "+cluster.SchedulerError)
	}
	for _, n := range cluster.Nodes {
		role, state, pid := "non-voter", "dead", "-"
		if n.Name == cluster.Leader {
			role = "leader"
		} else if n.Voter {
			role = "voter"
		}
		if n.Alive {
			state, pid = "alive", fmt.Sprint(n.PID)
		}
		if n.Departure != "" {
			state += ", " + n.Departure
		}
		if n.Waiting != "" {
			waits = append(waits, n.Name+": "+n.Waiting)
		}
		rows = append(rows, []any{n.Name, role, state, fmt.Sprintf("%d/%d", n.SlotsUsed, n.Slots), pid, n.API, n.Capacity.CPU, n.Capacity.Memory, labelList(n.Labels)})
	}
	table(w, rows)
	if len(waits) > 0 {
		say(w, "\n%s", strings.Join(waits, "\n"))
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
	showReplay(w, t)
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
	var parts []string
	for _, id := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[id], id))
	}
	return strings.Join(parts, ", ")
}

func labelList(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return cmp.Or(strings.Join(pairs, ","), "-")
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
