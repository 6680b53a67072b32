package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/urfave/cli/v2"
)

func dropStateFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "drop-state", Usage: "discard the state or positions of the component `ID`"}
}

func startTimeoutFlag(usage string) cli.Flag {
	return secondsFlag(cli.StringFlag{Name: "start-timeout", Usage: usage, DefaultText: "1m"}, "--start-timeout")
}

func updateCommand() *cli.Command {
	return &cli.Command{
		Name: "update", Usage: "replace a topology's code or spec, and keep its state and positions", ArgsUsage: "NAME " + jobUsage, Before: expect("NAME", "JOB"),
		Description: "It waits until the new version runs. If that cannot start, the update is rolled back, and the exit status is 1.\n\n" +
			"Example:\n   gale update word-count examples/wordcount.yaml",
		Flags: jobFlags(
			dropStateFlag(), waitFlag(),
			startTimeoutFlag("roll back if the new version has not started within `DURATION`"),
		),
		Action: withClient(update),
	}
}

func update(c *cli.Context, api *client.Client) error {
	options := client.UpdateOptions{DropState: c.StringSlice("drop-state"), Wait: durationOf(c, "wait"), StartTimeout: durationOf(c, "start-timeout")}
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

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "start a killed or failed topology from where it stopped", ArgsUsage: "NAME [JOB] [-- ARGS]",
		Description: "It continues from its last checkpoint or positions. JOB replaces its code, by the rules of `gale update`.\n\n" +
			"Example:\n   gale resume word-count",
		Flags: jobFlags(
			dropStateFlag(), untilEndedFlag(),
			startTimeoutFlag("give up if it has not started within `DURATION`"),
		),
		Before: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return expect("NAME", "JOB")(c)
			}
			if len(programArgs(c)) > 0 || c.IsSet("resources") {
				return misusef(c, "arguments and --resources can only be used with a JOB")
			}
			return expect("NAME")(c)
		},
		Action: withClient(resume),
	}
}

func resume(c *cli.Context, api *client.Client) (err error) {
	timeout := durationOf(c, "start-timeout")
	var spec []byte
	if c.NArg() > 1 {
		spec, err = specFor(c, api)
		if err != nil {
			return err
		}
	}
	resumed, err := api.Resume(c.Context, c.Args().First(), spec, client.UpdateOptions{DropState: c.StringSlice("drop-state"), StartTimeout: timeout})
	if err != nil {
		return err
	}
	timeout = cmp.Or(timeout, new(fsm.DefaultTrial))
	var line progress
	deadline := time.Now().Add(*timeout)
	err = api.AwaitResume(c.Context, resumed, func(t types.Topology) error {
		line.show("%s: starting", t.Name)
		// With a new version, the cluster itself enforces the timeout.
		if resumed.Update == 0 && time.Now().After(deadline) {
			return fmt.Errorf("%s has not started after %v, and keeps retrying; `gale status %[1]s` says why", t.Name, *timeout)
		}
		return nil
	})
	line.clear()
	if err != nil {
		return err
	}
	say(c.App.Writer, "resumed %s", resumed.Name)
	if c.Bool("wait") {
		return follow(c, api, resumed.Summary)
	}
	return tellNewLetters(c, api, resumed.Summary)
}

// tellNewLetters says how many dead letters a topology has made since a change, if any.
func tellNewLetters(c *cli.Context, api *client.Client, since types.Summary) error {
	t, err := api.Status(c.Context, since.Name)
	if made := t.DeadLetters - since.EarlierLetters; err == nil && made > 0 {
		say(c.App.Writer, "it made %s meanwhile; see `gale dead-letters %s`", counted(made, "dead letter"), t.Name)
	}
	return err
}
