package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

// maxLogLines is the most that the API gives at once.
const maxLogLines = 10_000

func logsCommand() *cli.Command {
	return &cli.Command{
		Name: "logs", Usage: "show what a topology's workers have logged and printed, on every node", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "Lines are in time order, and include those of workers that have gone. Each names its source as NODE/WORKER.\n\n" +
			"Example:\n   gale logs word-count -f --component split",
		Flags: append(followFlags("lines"), &cli.StringFlag{Name: "component", Usage: "show only what the spout or bolt `ID` logs"}),
		Action: func(c *cli.Context) error {
			limit, err := limitOf(c, maxLogLines)
			if err != nil {
				return err
			}
			query := client.LogQuery{Component: c.String("component"), Limit: limit}
			if c.Bool("follow") {
				return withClient(func(c *cli.Context, api *client.Client) error { return followLogs(c, api, query) })(c)
			}
			return view(func(c *cli.Context, api *client.Client) (types.Logs, error) {
				return api.Logs(c.Context, c.Args().First(), query)
			}, func(w io.Writer, logs types.Logs) {
				for _, line := range logs.Lines {
					showLogLine(w, line)
				}
				warnOfMissing(logs.Missing, nil)
			})(c)
		},
	}
}

func followLogs(c *cli.Context, api *client.Client, query client.LogQuery) error {
	var missing []string
	return keepAsking(c, api, func(ctx context.Context, api *client.Client) (bool, error) {
		logs, err := api.Logs(ctx, c.Args().First(), query)
		if err != nil {
			return false, err
		}
		for _, line := range logs.Lines {
			if c.Bool("json") {
				printJSONLine(c.App.Writer, line)
			} else {
				showLogLine(c.App.Writer, line)
			}
		}
		warnOfMissing(logs.Missing, missing)
		query.After, query.Limit, missing = logs.Cursor, maxLogLines, logs.Missing
		return logs.More, nil
	})
}

func warnOfMissing(nodes, known []string) {
	for _, node := range nodes {
		if !slices.Contains(known, node) {
			say(os.Stderr, "warning: %s does not answer, so any logs there are left out", node)
		}
	}
}

// showLogLine indents all but a message's first line, so that none passes for a line of its own.
func showLogLine(w io.Writer, l types.LogLine) {
	source := fmt.Sprintf("%s/%d", l.Node, l.Worker)
	if l.Component != "" {
		source += fmt.Sprintf(" %s[%d]", l.Component, l.Task)
	}
	text := fmt.Sprintf("%s %-5s %s: %s %s", l.Time.Local().Format("2006-01-02 15:04:05.000"), strings.ToUpper(l.Level), source, l.Message, l.Details)
	say(w, "%s", strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    "))
}
