package cli

import (
	"runtime"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/version"
	"github.com/urfave/cli/v2"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "print the version", Before: expect(), Description: "Example:\n   gale version",
		Action: showVersion,
	}
}

func showVersion(c *cli.Context) error {
	say(c.App.Writer, "gale %s, protocol %d, %s, %s/%s", version.String(), control.Protocol, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
