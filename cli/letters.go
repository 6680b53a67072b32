package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

func deadLettersCommand() *cli.Command {
	list := view(func(c *cli.Context, api *client.Client) (types.DeadLetters, error) {
		return api.DeadLetters(c.Context, c.Args().First(), c.Int("offset"), c.Int("limit"))
	}, showLetters)
	return &cli.Command{
		Name: "dead-letters", Usage: "list, replay or discard the records that always failed", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "Mend the job first, with `gale update` or `gale resume`. A new topology inherits the dead letters of the last one with its name.\n\n" +
			"Example:\n   gale dead-letters word-count --replay",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "replay", Usage: "emit them all again, and show the progress; those that still fail come back"},
			&cli.BoolFlag{Name: "no-wait", Usage: "return as soon as the replay has begun"},
			&cli.BoolFlag{Name: "discard", Usage: "delete them all"},
			&cli.IntFlag{Name: "limit", Value: 100, Usage: "list at most `N`"},
			&cli.IntFlag{Name: "offset", Usage: "skip the oldest `N`"},
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			switch replay, discard := c.Bool("replay"), c.Bool("discard"); {
			case replay && discard:
				return misusef(c, "choose one of --replay and --discard")
			case replay:
				return withClient(replayLetters)(c)
			case c.Bool("no-wait"):
				return misusef(c, "--no-wait goes with --replay")
			case discard:
				return withClient(discardLetters)(c)
			}
			return list(c)
		},
	}
}

func discardLetters(c *cli.Context, api *client.Client) error {
	t, err := api.Status(c.Context, c.Args().First())
	if err == nil {
		_, err = api.DiscardDeadLetters(c.Context, t.Name)
	}
	if err != nil {
		return err
	}
	say(c.App.Writer, "discarded %s of %s", counted(t.DeadLetters, "dead letter"), t.Name)
	return nil
}

func showLetters(w io.Writer, page types.DeadLetters) {
	rows := [][]any{{"WHEN", "SOURCE", "VALUES", "ATTEMPTS", "FAILED BY", "LAST ERROR"}}
	for _, l := range page.Letters {
		var values strings.Builder
		enc := json.NewEncoder(&values)
		enc.SetEscapeHTML(false)
		_ = enc.Encode(l.Values) // they came from JSON
		failedBy := cmp.Or(l.Bolt, "timeout")
		if l.Rejected {
			failedBy = l.Source
		}
		if l.NotReplayed != "" {
			l.Error += " (cannot be replayed: " + l.NotReplayed + ")"
		}
		rows = append(rows, []any{ago(l.Time), l.Source, fmt.Sprintf("%.100s", strings.TrimSpace(values.String())), l.Attempts, failedBy, l.Error})
	}
	if len(page.Letters) > 0 {
		table(w, rows)
	}
	say(w, "%s of %s", grouped(len(page.Letters)), counted(page.Total, "dead letter"))
}
