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
		Description: "A topology inherits the dead letters of the last one with its name, so you can mend a job, submit it, and replay.\n\n" +
			"Example:\n   gale dead-letters word-count --replay",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "replay", Usage: "emit them all again; those that still fail come back"},
			&cli.BoolFlag{Name: "discard", Usage: "delete them all"},
			&cli.IntFlag{Name: "limit", Value: 100, Usage: "list at most `N`"},
			&cli.IntFlag{Name: "offset", Usage: "skip the oldest `N`"},
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			switch replay, discard := c.Bool("replay"), c.Bool("discard"); {
			case replay && discard:
				return misusef(c, "choose one of --replay and --discard")
			case replay || discard:
				return withClient(changeLetters)(c)
			}
			return list(c)
		},
	}
}

func changeLetters(c *cli.Context, api *client.Client) error {
	change, doing := api.ReplayDeadLetters, "replaying"
	if c.Bool("discard") {
		change, doing = api.DiscardDeadLetters, "discarded"
	}
	t, err := api.Status(c.Context, c.Args().First())
	if err == nil {
		_, err = change(c.Context, t.Name)
	}
	if err != nil {
		return err
	}
	if t.Rejected > 0 && c.Bool("replay") {
		say(c.App.Writer, "%s %s of %s, and keeping %s that a spout rejected", doing, counted(t.DeadLetters-t.Rejected, "dead letter"), t.Name, grouped(t.Rejected))
	} else {
		say(c.App.Writer, "%s %s of %s", doing, counted(t.DeadLetters, "dead letter"), t.Name)
	}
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
		rows = append(rows, []any{ago(l.Time), l.Source, fmt.Sprintf("%.100s", strings.TrimSpace(values.String())), l.Attempts, failedBy, l.Error})
	}
	if len(page.Letters) > 0 {
		table(w, rows)
	}
	say(w, "%s of %s", grouped(len(page.Letters)), counted(page.Total, "dead letter"))
}
