package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/backoff"
	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"
)

const (
	topEvery = time.Second
	// topMeasured bounds the topologies whose metrics are asked for, and topAtOnce the calls in flight.
	topMeasured = 100
	topAtOnce   = 8
)

func topCommand() *cli.Command {
	return &cli.Command{
		Name: "top", Usage: "watch live metrics of the running topologies, or of one topology's components", ArgsUsage: "[NAME]", Before: atMostOne,
		Description: "It shows rates, latency, lag and shares of time over the last few seconds, until q is pressed.\n" +
			"If the output is not a terminal, it prints them once.\n\nExample:\n   gale top\n   gale top word-count",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print the cluster and the topologies' metrics once, as JSON"}},
		Action: withClient(runTop),
	}
}

// topSnapshot is what the screen shows at one time.
type topSnapshot struct {
	Cluster    types.Cluster `json:"cluster"`
	Topologies []topEntry    `json:"topologies"`
}

type topEntry struct {
	types.Summary
	Metrics types.Metrics `json:"metrics"`
}

func runTop(c *cli.Context, api *client.Client) error {
	name := c.Args().First()
	last, err := takeSnapshot(c.Context, api, name, topMeasured)
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return printJSON(c.App.Writer, last)
	case !hasScreen():
		last.show(c.App.Writer, name != "", math.MaxInt)
		return nil
	}
	ctx, stop := untilSignal(c)
	defer stop()
	defer takeScreen(stop)()
	for at := time.Now(); ctx.Err() == nil; {
		width, height := screenSize()
		var frame strings.Builder
		say(&frame, "gale top at %s; q quits", at.Format(time.TimeOnly))
		if err != nil {
			say(&frame, "%s", wrapped("! out of date: "+err.Error(), width))
		}
		last.show(&frame, name != "", width)
		draw(frame.String())
		backoff.Sleep(ctx, topEvery)
		var next topSnapshot
		next, err = takeSnapshot(ctx, api.Reaching(last.Cluster), name, min(height, topMeasured))
		if err == nil {
			last = next
			at = time.Now()
		}
	}
	return nil
}

// takeSnapshot covers the topology with a name or, without one, those that have not ended. It measures only the first few.
func takeSnapshot(ctx context.Context, api *client.Client, name string, measured int) (g topSnapshot, err error) {
	g.Cluster, err = api.Cluster(ctx)
	if err != nil {
		return g, err
	}
	var list types.List
	if name == "" {
		list, err = api.List(ctx)
		list.Topologies = slices.DeleteFunc(list.Topologies, types.Summary.Ended)
	} else {
		var status types.Topology
		status, err = api.Status(ctx, name)
		list.Topologies = []types.Summary{status.Summary}
	}
	if err != nil {
		return g, err
	}
	var calls errgroup.Group
	calls.SetLimit(topAtOnce)
	g.Topologies = make([]topEntry, len(list.Topologies))
	for i, summary := range list.Topologies {
		g.Topologies[i].Summary = summary
		if i < measured {
			calls.Go(func() (err error) {
				g.Topologies[i].Metrics, err = api.Metrics(ctx, summary.Name, false)
				if httpStatus(err) == http.StatusNotFound {
					return nil // It has just been deleted.
				}
				return err
			})
		}
	}
	return g, calls.Wait()
}

func (g topSnapshot) show(w io.Writer, one bool, width int) {
	var alive, used, slots int
	for _, n := range g.Cluster.Nodes {
		used += n.SlotsUsed
		if n.Alive {
			alive++
			slots += n.Slots
		}
	}
	say(w, "%d of %s up, leader %s, %d of %s used\n", alive, counted(len(g.Cluster.Nodes), "node"), cmp.Or(g.Cluster.Leader, "none"), used, counted(slots, "slot"))
	switch {
	case one:
		t := g.Topologies[0]
		say(w, "%s: %s", t.Name, t.Status)
		// The diagnosis comes first, since a screen may not hold every component.
		for _, f := range t.Metrics.Diagnosis {
			say(w, "%s", wrapped(f.Text, width))
		}
		say(w, "")
		table(w, topComponents(t.Metrics))
	case len(g.Topologies) == 0:
		say(w, "no topology is running; start one with `gale submit`")
	default:
		table(w, topTopologies(g.Topologies))
		for _, t := range g.Topologies {
			if d := t.Metrics.Diagnosis; len(d) > 0 && d[0].Trouble {
				say(w, "\n%s", wrapped(t.Name+": "+d[0].Text, width))
			}
		}
	}
}

func topComponents(m types.Metrics) [][]any {
	rows := [][]any{{"COMPONENT", "TASKS", "IN/S", "OUT/S", "FAIL/S", "BUSY", "IDLE", "BLOCKED", "P99", "LAG"}}
	for _, c := range m.Components {
		in := briefly(c.ExecuteRate)
		if c.Spout {
			in = "-"
		}
		rows = append(rows, []any{
			c.ID, len(c.Tasks), in, briefly(c.EmitRate), briefly(c.FailRate), topShare(c.Busy), topShare(c.Idle), topShare(c.Blocked), topP99(c), topLag(c),
		})
	}
	return rows
}

func topTopologies(all []topEntry) [][]any {
	rows := [][]any{{"TOPOLOGY", "STATUS", "INPUT/S", "EXECUTED/S", "FAIL/S", "P99", "LAG", "BUSIEST"}}
	for _, t := range all {
		components := t.Metrics.Components
		if len(components) == 0 {
			rows = append(rows, []any{t.Name, t.Status, "-", "-", "-", "-", "-", "-"})
			continue
		}
		var input, executed, failed float64
		for _, c := range components {
			if c.Spout {
				input += c.EmitRate
			} else {
				executed += c.ExecuteRate
				failed += c.FailRate
			}
		}
		busiest := slices.MaxFunc(components, func(a, b types.ComponentMetrics) int { return cmp.Compare(a.Busy, b.Busy) })
		rows = append(rows, []any{
			t.Name, t.Status, briefly(input), briefly(executed), briefly(failed), topP99(components...), topLag(components...), busiest.ID + " " + topShare(busiest.Busy),
		})
	}
	return rows
}

// topP99 is the worst of the components'.
func topP99(components ...types.ComponentMetrics) string {
	worst := -1.0
	for _, c := range components {
		if c.Latency != nil {
			worst = max(worst, c.Latency.P99)
		}
	}
	switch {
	case worst < 0:
		return "-"
	case worst < 999.5:
		return briefly(worst) + "ms"
	}
	return briefly(worst/1000) + "s"
}

// topLag is the sum of the components'.
func topLag(components ...types.ComponentMetrics) string {
	text, sum := "-", 0.0
	for _, c := range components {
		if c.Lag != nil {
			sum += *c.Lag
			text = briefly(sum)
		}
	}
	return text
}

func topShare(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// briefly writes a number with three digits, as in 12.3k.
func briefly(n float64) string {
	for _, unit := range []string{"", "k", "M", "G"} {
		if n < 999.5 {
			return fmt.Sprintf("%.3g%s", math.Round(n*100)/100, unit)
		}
		n /= 1000
	}
	return fmt.Sprintf("%.3gT", n)
}
