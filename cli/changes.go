package cli

import (
	"context"
	"fmt"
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
	return verb("deactivate", "pause a topology's spouts; what is pending still finishes", "deactivated", (*client.Client).Deactivate)
}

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
	return &cli.StringFlag{Name: "wait", Aliases: []string{"w"}, Usage: "wait at most `SECS` for pending tuples", DefaultText: "the message timeout"}
}

func waitOf(c *cli.Context) (*time.Duration, error) { return durationOf(c, "wait", "-w") }

// durationOf takes seconds, as Storm does, or a duration. It is nil if the flag is not given.
func durationOf(c *cli.Context, flag, shownAs string) (*time.Duration, error) {
	if !c.IsSet(flag) {
		return nil, nil
	}
	d, err := time.ParseDuration(c.String(flag))
	if err != nil {
		d, err = time.ParseDuration(c.String(flag) + "s")
	}
	if err != nil || d < 0 {
		return nil, misusef(c, "%s %q is not a number of seconds", shownAs, c.String(flag))
	}
	return &d, nil
}

func killCommand() *cli.Command {
	return &cli.Command{
		Name: "kill", Usage: "end a topology, once what is pending has finished", ArgsUsage: "NAME", Before: expect("NAME"), Flags: []cli.Flag{waitFlag()},
		Description: "It keeps its state and positions, and `gale resume` carries on from them.\n\nExample:\n   gale kill word-count -w 10",
		Action: func(c *cli.Context) error {
			wait, err := waitOf(c)
			if err != nil {
				return err
			}
			return withClient(func(c *cli.Context, api *client.Client) error {
				killed, err := api.Kill(c.Context, c.Args().First(), wait)
				if err == nil && killed.Status != types.Killed {
					say(c.App.Writer, "%s has already %s", killed.Name, killed.Status)
					return nil
				}
				return settle(c, api, killed, err, "killed")
			})(c)
		},
	}
}

// settle follows a committed kill or rebalance until the old workers are done, and any new ones up.
func settle(c *cli.Context, api *client.Client, changed types.Summary, err error, done string) error {
	if err != nil {
		return err
	}
	var line progress
	asked := time.Now()
	t, err := api.Await(c.Context, changed.Name, func(t types.Topology) bool {
		if t.Draining && time.Since(asked) > time.Second {
			line.show("%s: waiting for what is pending; %s", t.Name, tally(t))
		}
		// New workers that cannot come up are for `gale status` to explain.
		stuck := t.Reason != "" || len(t.Errors) > 0 && t.Errors[0].Time.After(asked)
		return t.ID != changed.ID || !t.Draining && (t.Status != types.Rebalancing || stuck)
	})
	line.clear()
	if err != nil {
		return fmt.Errorf("the change is committed, but its end cannot be seen: %w", err)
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
		Description: "What is pending finishes first. Then every task is made anew, and placed from scratch.\n\n" +
			"Example:\n   gale rebalance word-count -n 2 -e split=4 -e count=16",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "workers", Aliases: []string{"n"}, Usage: "use `N` workers", DefaultText: "as many as now"},
			&cli.StringSliceFlag{Name: "executors", Aliases: []string{"e"}, Usage: "give a component N executors, as `ID=N`, and as many tasks if it has fewer"},
			&cli.StringSliceFlag{Name: "tasks", Aliases: []string{"t"}, Usage: "give a component N tasks, as `ID=N`"},
			waitFlag(),
		},
		Action: func(c *cli.Context) error {
			r, err := rebalanceOf(c)
			if err != nil {
				return err
			}
			return withClient(func(c *cli.Context, api *client.Client) error {
				changed, err := api.Rebalance(c.Context, c.Args().First(), r)
				return settle(c, api, changed, err, "rebalanced")
			})(c)
		},
	}
}

func rebalanceOf(c *cli.Context) (types.Rebalance, error) {
	r := types.Rebalance{Executors: map[string]int{}, Tasks: map[string]int{}}
	if c.IsSet("workers") {
		r.Workers = new(c.Int("workers"))
	}
	for flag, sizes := range map[string]map[string]int{"executors": r.Executors, "tasks": r.Tasks} {
		for _, setting := range c.StringSlice(flag) {
			id, number, _ := strings.Cut(setting, "=")
			n, err := strconv.Atoi(number)
			if err != nil {
				return r, misusef(c, "--%s %q should be like count=8", flag, setting)
			}
			sizes[id] = n
		}
	}
	wait, err := waitOf(c)
	r.Wait = (*topology.Duration)(wait)
	return r, err
}
