package cli

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/urfave/cli/v2"
)

func eventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "show what has happened in the cluster or to a topology, and why", ArgsUsage: "[NAME]", Before: atMostOne,
		Description: "Events are elections, nodes that come and go, changes that users ask for, moves, restarts, rollbacks and\n" +
			"checkpoints. A ! marks trouble.\n\nExample:\n   gale events\n   gale events word-count -f",
		Flags: followFlags("events"),
		Action: func(c *cli.Context) error {
			limit, err := limitOf(c, fsm.MaxEvents)
			if err != nil {
				return err
			}
			if c.Bool("follow") {
				return withClient(func(c *cli.Context, api *client.Client) error { return followEvents(c, api, limit) })(c)
			}
			return view(func(c *cli.Context, api *client.Client) (types.Events, error) {
				return api.Events(c.Context, c.Args().First(), limit)
			}, func(w io.Writer, reply types.Events) {
				for _, e := range reply.Events {
					showEvent(w, e)
				}
				warnIfStale(reply.Stale)
			})(c)
		},
	}
}

func followEvents(c *cli.Context, api *client.Client, limit int) error {
	var latest uint64
	return keepAsking(c, api, func(ctx context.Context, api *client.Client) (bool, error) {
		reply, err := api.Events(ctx, c.Args().First(), fsm.MaxEvents)
		if err != nil {
			return false, err
		}
		for i, e := range reply.Events {
			serial, _ := strconv.ParseUint(e.ID, 10, 64) // every node gives numbers
			switch {
			case serial <= latest || i < len(reply.Events)-limit:
			case c.Bool("json"):
				printJSONLine(c.App.Writer, e)
			default:
				showEvent(c.App.Writer, e)
			}
			latest = max(latest, serial)
		}
		limit = fsm.MaxEvents
		return false, nil
	})
}

func showEvent(w io.Writer, e types.Event) {
	mark, text := " ", e.Text
	if e.Trouble {
		mark = "!"
	}
	if e.Count > 1 {
		text += ", until " + e.Until.Local().Format(time.TimeOnly)
	}
	if e.Cause != "" {
		text += ": " + e.Cause
	}
	say(w, "%s %s %-10s  %s", e.Time.Local().Format(time.DateTime), mark, e.Kind, strings.Join(strings.Fields(text), " "))
}
