package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

func logLevelCommand() *cli.Command {
	return &cli.Command{
		Name: "log-level", Usage: "show or change how much a topology's workers log, or the nodes", ArgsUsage: "[NAME] [" + strings.Join(types.LogLevels, "|") + "]",
		Description: "Without a NAME it is the level of every node, which takes an admin's token to change. Nothing is restarted,\n" +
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
	if refusal := new(client.Error); errors.As(err, &refusal) && refusal.Status == http.StatusNotFound {
		err = fmt.Errorf("%w, and the levels are %s", err, strings.Join(types.LogLevels, ", "))
	}
	return level, err
}
