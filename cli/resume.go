package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/urfave/cli/v2"
)

func resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "start a killed or failed topology from where it stopped", ArgsUsage: "NAME [JOB] [-- ARGS]",
		Description: "It carries on from its last checkpoint or positions. JOB replaces its code, by the rules of `gale update`.\n\n" +
			"Example:\n   gale resume word-count",
		Flags: jobFlags(
			dropStateFlag(), untilEndedFlag(),
			&cli.StringFlag{Name: "start-timeout", Usage: "give up if it has not started within `DURATION`", DefaultText: "1m"},
		),
		Before: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return expect("NAME", "JOB")(c)
			}
			if len(programArgs(c)) > 0 || c.IsSet("resources") {
				return misusef(c, "arguments and --resources go with a JOB")
			}
			return expect("NAME")(c)
		},
		Action: withClient(resume),
	}
}

func resume(c *cli.Context, api *client.Client) error {
	trial, err := durationOf(c, "start-timeout", "--start-timeout")
	if err != nil {
		return err
	}
	var spec []byte
	if c.NArg() > 1 {
		spec, err = specFor(c, api)
		if err != nil {
			return err
		}
	}
	resumed, err := api.Resume(c.Context, c.Args().First(), spec, client.UpdateOptions{DropState: c.StringSlice("drop-state"), StartTimeout: trial})
	if err != nil {
		return err
	}
	if trial == nil {
		trial = new(fsm.DefaultTrial)
	}
	var line progress
	deadline := time.Now().Add(*trial)
	err = api.AwaitResume(c.Context, resumed, func(t types.Topology) error {
		line.show("%s: starting", t.Name)
		// The cluster itself ends the trial of a new version.
		if resumed.Update == 0 && time.Now().After(deadline) {
			return fmt.Errorf("%s has not started after %v, and goes on trying; `gale status %[1]s` says why", t.Name, *trial)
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

// undeliveredText describes the records that an ended topology has accepted and not delivered, or is empty.
func undeliveredText(t types.Topology) string {
	var parts []string
	for _, bolt := range slices.Sorted(maps.Keys(t.Undelivered)) {
		parts = append(parts, fmt.Sprintf("%s not delivered by %s", grouped(uint64(t.Undelivered[bolt])), bolt))
	}
	return strings.Join(parts, ", ")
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
