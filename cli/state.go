package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/job/local"
	"github.com/urfave/cli/v2"
)

func dropStateFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "drop-state", Usage: "give up the state or positions of the component `ID`"}
}

// passStateFlags gives a local run its flags through the environment, which a program gets too.
func passStateFlags(c *cli.Context) error {
	switch dir := c.String("state-dir"); {
	case dir == "" && c.IsSet("drop-state"):
		return misusef(c, "--drop-state goes with --state-dir")
	case dir == "" && c.IsSet("state-dir"):
		return misusef(c, "--state-dir is empty; name a folder")
	default:
		return errors.Join(os.Setenv(local.StateDirVariable, dir), os.Setenv(local.DropStateVariable, strings.Join(c.StringSlice("drop-state"), " ")))
	}
}

func updateCommand() *cli.Command {
	return &cli.Command{
		Name: "update", Usage: "replace a topology's code or spec, and keep its state and positions", ArgsUsage: "NAME " + jobUsage, Before: expect("NAME", "JOB"),
		Description: "It waits until the new version runs. If that cannot start, the old one comes back, and the exit status is 1.\n\n" +
			"Example:\n   gale update word-count examples/wordcount.yaml",
		Flags: jobFlags(
			dropStateFlag(), waitFlag(),
			&cli.StringFlag{Name: "start-timeout", Usage: "go back if the new version has not started within `DURATION`", DefaultText: "1m"},
		),
		Action: func(c *cli.Context) error {
			wait, waitErr := waitOf(c)
			trial, trialErr := durationOf(c, "start-timeout", "--start-timeout")
			if err := cmp.Or(waitErr, trialErr); err != nil {
				return err
			}
			return withClient(func(c *cli.Context, api *client.Client) error {
				return update(c, api, client.UpdateOptions{DropState: c.StringSlice("drop-state"), Wait: wait, StartTimeout: trial})
			})(c)
		},
	}
}

func update(c *cli.Context, api *client.Client, options client.UpdateOptions) error {
	spec, err := specFor(c, api)
	if err != nil {
		return err
	}
	updating, err := api.Update(c.Context, c.Args().First(), spec, options)
	if err != nil {
		return err
	}
	var line progress
	err = api.AwaitUpdate(c.Context, updating, func(t types.Topology) { line.show("%s: %s", t.Name, updateSteps[t.Update.State]) })
	line.clear()
	if err != nil {
		return err
	}
	say(c.App.Writer, "updated %s", updating.Name)
	return tellNewLetters(c, api, updating.Summary)
}

func savepointCommand() *cli.Command {
	return &cli.Command{
		Name: "savepoint", Usage: "export a topology's state and positions", ArgsUsage: "NAME FILE", Before: expect("NAME", "FILE"),
		Description: "The topology may be running, which it goes on doing, or have ended. `gale submit JOB --from FILE` starts from the file.\n\n" +
			"Example:\n   gale savepoint word-count monday.savepoint",
		Flags: []cli.Flag{forceFlag()},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			ctx, stop := untilSignal(c)
			defer stop()
			name, path := c.Args().Get(0), c.Args().Get(1)
			saved, err := saveArchive(path, c.Bool("force"), func(f *os.File) error { return api.Savepoint(ctx, name, f) }, backup.ReadSavepoint)
			if err != nil {
				return err
			}
			if saved.Behind {
				say(os.Stderr, "warning: %s took no new checkpoint in time, so this is the one stored %s", name, ago(saved.Checkpoint.Time))
			}
			say(c.App.Writer, "wrote %s: checkpoint %d of %s, with %s of state", path, saved.Checkpoint.ID, name, sized(saved.Checkpoint.Bytes()))
			return nil
		}),
	}
}

func stateCommand() *cli.Command {
	return &cli.Command{
		Name: "state", Usage: "show what a bolt keeps for a key", ArgsUsage: "get NAME BOLT [KEY...]", Flags: []cli.Flag{jsonFlag()},
		Description: "Give a KEY for each field that the bolt is grouped by. One that is JSON, such as 42 or '\"42\"', is tried as that\n" +
			"value first, and then as text. Put -- before one that starts with a dash.\n\nExample:\n   gale state get word-count count the",
		Before: func(c *cli.Context) error {
			if c.Args().First() != "get" || c.NArg() < 3 {
				return misusef(c, "this should be `gale state %s`", c.Command.ArgsUsage)
			}
			return nil
		},
		Action: view(func(c *cli.Context, api *client.Client) (types.State, error) {
			return api.State(c.Context, c.Args().Get(1), c.Args().Get(2), c.Args().Slice()[3:]...)
		}, showValues),
	}
}

func showValues(w io.Writer, state types.State) {
	var rows [][]any
	for _, name := range slices.Sorted(maps.Keys(state.Values)) {
		var text strings.Builder
		enc := json.NewEncoder(&text)
		enc.SetEscapeHTML(false)
		_ = enc.Encode(state.Values[name]) // it came as JSON
		rows = append(rows, []any{name, strings.TrimSpace(text.String())})
	}
	table(w, rows)
}
