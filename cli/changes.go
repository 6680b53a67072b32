package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/topology"
	"github.com/urfave/cli/v2"
)

func activateCommand() *cli.Command {
	return verb("activate", "let a topology's spouts emit again", "activated", (*client.Client).Activate)
}

func deactivateCommand() *cli.Command {
	return verb("deactivate", "pause a topology's spouts; pending records still finish", "deactivated", (*client.Client).Deactivate)
}

// verb makes a command that calls one method of the client with a topology's name.
func verb(name, usage, done string, call func(*client.Client, context.Context, string) (types.Summary, error)) *cli.Command {
	return &cli.Command{
		Name: name, Usage: usage, ArgsUsage: "NAME", Before: expect("NAME"), Description: "Example:\n   gale " + name + " word-count",
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			t, err := call(api, c.Context, c.Args().First())
			if err == nil {
				say(c.App.Writer, "%s %s", done, t.Name)
			}
			return err
		}),
	}
}

func waitFlag() cli.Flag {
	return secondsFlag(cli.StringFlag{Name: "wait", Aliases: []string{"w"}, Usage: "wait at most this `TIME` for pending records, in seconds or as in 5m", DefaultText: "the message timeout"}, "-w")
}

func killCommand() *cli.Command {
	return &cli.Command{
		Name: "kill", Usage: "stop a topology, once its pending records have finished", ArgsUsage: "NAME", Before: expect("NAME"), Flags: []cli.Flag{waitFlag()},
		Description: "It keeps its state and positions, and `gale resume` continues from them.\n\nExample:\n   gale kill word-count -w 10",
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			killed, err := api.Kill(c.Context, c.Args().First(), durationOf(c, "wait"))
			if err != nil {
				return err
			}
			if killed.Status != types.Killed {
				say(c.App.Writer, "%s has already %s", killed.Name, killed.Status)
				return nil
			}
			return awaitChange(c, api, killed, "killed")
		}),
	}
}

// awaitChange waits after a kill or a rebalance until the old workers have finished and any new ones are running.
func awaitChange(c *cli.Context, api *client.Client, changed types.Summary, done string) error {
	var line progress
	asked := time.Now()
	t, err := api.Await(c.Context, changed.Name, func(t types.Topology) bool {
		if t.Draining && time.Since(asked) > time.Second {
			line.show("%s: waiting for pending records; %s", t.Name, tally(t))
		}
		// Stop waiting for new workers that cannot start; `gale status` says why.
		stuck := t.Reason != "" || len(t.Errors) > 0 && t.Errors[0].Time.After(asked)
		return t.ID != changed.ID || !t.Draining && (t.Status != types.Rebalancing || stuck)
	})
	line.clear()
	if err != nil {
		return fmt.Errorf("the change is committed, but checking on its progress failed: %w", err)
	}
	say(c.App.Writer, "%s %s", done, t.Name)
	if t.ID == changed.ID && t.Ended() {
		tellWhatIsKept(c, t)
	}
	return nil
}

func rebalanceCommand() *cli.Command {
	return &cli.Command{
		Name: "rebalance", Usage: "change a topology's workers, executors and tasks", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "Pending records finish first. Then every task is restarted, and the scheduler places them all again.\n\n" +
			"Example:\n   gale rebalance word-count -n 2 -e split=4 -e count=16",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "workers", Aliases: []string{"n"}, Usage: "use `N` workers", DefaultText: "as many as now"},
			&cli.StringSliceFlag{Name: "executors", Aliases: []string{"e"}, Usage: "give a component N executors, as `ID=N`, and as many tasks if it has fewer"},
			&cli.StringSliceFlag{Name: "tasks", Aliases: []string{"t"}, Usage: "give a component N tasks, as `ID=N`"},
			waitFlag(),
		},
		Action: runRebalance,
	}
}

func runRebalance(c *cli.Context) error {
	r := types.Rebalance{Executors: map[string]int{}, Tasks: map[string]int{}, Wait: (*topology.Duration)(durationOf(c, "wait"))}
	if c.IsSet("workers") {
		r.Workers = new(c.Int("workers"))
	}
	for flag, sizes := range map[string]map[string]int{"executors": r.Executors, "tasks": r.Tasks} {
		for _, setting := range c.StringSlice(flag) {
			id, number, _ := strings.Cut(setting, "=")
			n, err := strconv.Atoi(number)
			if err != nil {
				return misusef(c, "--%s %q should be like count=8", flag, setting)
			}
			sizes[id] = n
		}
	}
	return withClient(func(c *cli.Context, api *client.Client) error {
		changed, err := api.Rebalance(c.Context, c.Args().First(), r)
		if err != nil {
			return err
		}
		return awaitChange(c, api, changed, "rebalanced")
	})(c)
}

// undeliveredText describes the records that an ended topology has accepted and not delivered, or is empty.
func undeliveredText(t types.Topology) string {
	bolts := slices.Sorted(maps.Keys(t.Undelivered))
	return strings.Join(each(bolts, func(bolt string) string { return grouped(t.Undelivered[bolt]) + " not delivered by " + bolt }), ", ")
}

// tellWhatIsKept says what has become of the records of a topology that was killed.
func tellWhatIsKept(c *cli.Context, t types.Topology) {
	if text := undeliveredText(t); text != "" {
		say(c.App.Writer, "records that it accepted are kept for `gale resume %s`: %s", t.Name, text)
	}
	if t.DeadLetters > 0 {
		say(c.App.Writer, "it has %s; see `gale dead-letters %s`", counted(t.DeadLetters, "dead letter"), t.Name)
	}
}
