package cli

import (
	"io/fs"

	"github.com/galestream/gale/cli/scaffold"
	"github.com/urfave/cli/v2"
)

func newCommand(library fs.FS) *cli.Command {
	return &cli.Command{
		Name: "new", Usage: "write a Go module that holds a job to start from", ArgsUsage: "DIR", Before: expect("DIR"),
		Description: "DIR must be new or empty. The module gets a copy of Gale's library.\n\nExample:\n   gale new clicks && cd clicks && go run .",
		Action:      func(c *cli.Context) error { return scaffold.WriteLibrary(c.Args().First(), library) },
	}
}
