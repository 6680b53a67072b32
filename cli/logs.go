package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/urfave/cli/v2"
)

// maxLogLines is the most lines that the API sends in one reply.
const maxLogLines = 10_000

func logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "show what a topology's workers have logged and printed, on every node", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "Lines are in time order, and include those of workers that have exited. Each names its source as NODE/WORKER.\n\n" +
			"Example:\n   gale logs word-count -f --component split",
		Flags:  append(followFlags("lines", maxLogLines), &cli.StringFlag{Name: "component", Usage: "show only what the spout or bolt `ID` logs"}),
		Action: withClient(showLogs),
	}
}

func showLogs(c *cli.Context, api *client.Client) error {
	query := client.LogQuery{Component: c.String("component"), Limit: c.Int("limit")}
	var missing []string
	return poll(c, api, func(ctx context.Context, api *client.Client) (bool, error) {
		logs, err := api.Logs(ctx, c.Args().First(), query)
		if err != nil {
			return false, err
		}
		for _, node := range logs.Missing {
			if !slices.Contains(missing, node) {
				say(os.Stderr, "warning: %s does not answer, so any logs there are left out", node)
			}
		}
		missing = logs.Missing
		query = client.LogQuery{Component: query.Component, After: logs.Cursor, Limit: maxLogLines}
		return logs.More, printItems(c, logs, logs.Lines, showLogLine)
	})
}

// printItems prints the items of one reply to poll: as text, or as the JSON that followFlags describes.
func printItems[T any](c *cli.Context, reply any, items []T, show func(io.Writer, T)) error {
	if c.Bool("json") && !c.Bool("follow") {
		return printJSON(c.App.Writer, reply)
	}
	for _, item := range items {
		if c.Bool("json") {
			say(c.App.Writer, "%s", jsonText(item))
		} else {
			show(c.App.Writer, item)
		}
	}
	return nil
}

// showLogLine indents all but a message's first line, so that none can be mistaken for another log line.
func showLogLine(w io.Writer, l types.LogLine) {
	source := fmt.Sprintf("%s/%d", l.Node, l.Worker)
	if l.Component != "" {
		source += fmt.Sprintf(" %s[%d]", l.Component, l.Task)
	}
	text := fmt.Sprintf("%s %-5s %s: %s %s", l.Time.Local().Format("2006-01-02 15:04:05.000"), strings.ToUpper(l.Level), source, l.Message, l.Details)
	say(w, "%s", strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    "))
}

func logLevelCommand() *cli.Command {
	return &cli.Command{
		Name: "log-level", Usage: "show or change the log level of a topology's workers, or of the nodes", ArgsUsage: "[NAME] [" + strings.Join(types.LogLevels, "|") + "]",
		Description: "Without a NAME it is the level of every node, which needs an admin's token to change. Nothing is restarted,\n" +
			"and the level lasts until it is changed again.\n\nExample:\n   gale log-level word-count debug\n   gale log-level word-count\n   gale log-level warn",
		Flags: []cli.Flag{jsonFlag()},
		Before: func(c *cli.Context) error {
			switch level := c.Args().Get(1); {
			case c.NArg() > 2:
				return expect("NAME", "LEVEL")(c)
			case c.NArg() == 2 && !isLogLevel(level):
				return misusef(c, "%q is not a log level; there are %s", level, strings.Join(types.LogLevels, ", "))
			}
			return nil
		},
		Action: view(logLevel, func(w io.Writer, l types.LogLevel) { say(w, "%s", l.Level) }),
	}
}

func isLogLevel(word string) bool { return slices.Contains(types.LogLevels, strings.ToLower(word)) }

func logLevel(c *cli.Context, api *client.Client) (types.LogLevel, error) {
	switch first := c.Args().First(); {
	case c.NArg() == 2:
		return api.SetLogLevel(c.Context, first, c.Args().Get(1))
	case c.NArg() == 0:
		settings, err := api.Settings(c.Context)
		return types.LogLevel{Level: settings.LogLevel}, err
	case isLogLevel(first):
		settings, err := api.Configure(c.Context, types.SettingsChange{LogLevel: &first})
		return types.LogLevel{Level: settings.LogLevel}, err
	}
	level, err := api.LogLevel(c.Context, c.Args().First())
	if httpStatus(err) == http.StatusNotFound {
		err = fmt.Errorf("%w, and the levels are %s", err, strings.Join(types.LogLevels, ", "))
	}
	return level, err
}

const followEvery = 500 * time.Millisecond

func followFlags(what string, maxLimit int) []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing new " + what + " until interrupted"},
		&cli.IntFlag{Name: "limit", Aliases: []string{"n"}, Value: 100, Usage: "start with the latest `N` " + what, Action: between("limit", 0, maxLimit)},
		&cli.BoolFlag{Name: "json", Usage: "print the API's reply or, with --follow, one JSON object per line"},
	}
}

// poll calls next once or, with --follow, until a signal comes. It pauses between calls unless next has more. When it
// is following, it retries for as long as the cluster is unavailable.
func poll(c *cli.Context, api *client.Client, next func(context.Context, *client.Client) (more bool, err error)) error {
	if !c.Bool("follow") {
		_, err := next(c.Context, api)
		return err
	}
	ctx, stop := untilSignal(c)
	defer stop()
	cluster, err := api.Cluster(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	api = api.Reaching(cluster)
	for lost := false; ; {
		more, err := next(ctx, api)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && !client.Unavailable(err):
			return err
		case err != nil && !lost:
			say(os.Stderr, "warning: retrying: %v", err)
		}
		lost = err != nil
		if !more {
			backoff.Sleep(ctx, followEvery)
		}
	}
}

func eventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "show what has happened in the cluster or to a topology, and why", ArgsUsage: "[NAME]", Before: atMostOne,
		Description: "Events are elections, nodes that join or leave, changes that users ask for, workers that are moved or restarted, rollbacks and\n" +
			"checkpoints. A ! marks a problem.\n\nExample:\n   gale events\n   gale events word-count -f",
		Flags:  followFlags("events", fsm.MaxEvents),
		Action: withClient(showEvents),
	}
}

func showEvents(c *cli.Context, api *client.Client) error {
	var latest uint64
	limit := c.Int("limit")
	return poll(c, api, func(ctx context.Context, api *client.Client) (bool, error) {
		reply, err := api.Events(ctx, c.Args().First(), fsm.MaxEvents)
		if err != nil {
			return false, err
		}
		unseen := []types.Event{}
		for i, e := range reply.Events {
			serial, _ := strconv.ParseUint(e.ID, 10, 64) // every node gives numbers
			if serial > latest && i >= len(reply.Events)-limit {
				unseen = append(unseen, e)
			}
			latest = max(latest, serial)
		}
		limit = fsm.MaxEvents
		reply.Events = unseen
		warnIfStale(reply.Stale && !c.Bool("follow") && !c.Bool("json"))
		return false, printItems(c, reply, unseen, showEvent)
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
