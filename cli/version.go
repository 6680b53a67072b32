package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/galestream/gale/internal/control"
	"github.com/urfave/cli/v2"
)

func versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "print the version", Before: expect(), Description: "Example:\n   gale version",
		Action: showVersion,
	}
}

func showVersion(c *cli.Context) error {
	version := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		version = info.Main.Version
	}
	say(c.App.Writer, "gale %s, protocol %d, %s, %s/%s", version, control.Protocol, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
