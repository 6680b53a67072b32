package cli

import (
	"io/fs"

	"github.com/galestream/gale/cli/internal/scaffold"
	"github.com/urfave/cli/v2"
)

func newCommand(library fs.FS) *cli.Command {
	return &cli.Command{
		Name: "new", Usage: "write a Go module with a job to start from", ArgsUsage: "DIR", Before: expect("DIR"),
		Description: "DIR must be new or empty. The module gets a copy of Gale's library, so it needs no checkout.\n\n" +
			"Example:\n   gale new words && cd words && go run .",
		Flags: []cli.Flag{&cli.StringFlag{Name: "sdk", Usage: "build against the checkout of Gale at `PATH`, not a copy"}},
		Action: func(c *cli.Context) (err error) {
			dir := c.Args().First()
			switch {
			case dir == "":
				return misusef(c, "DIR is empty")
			case c.IsSet("sdk"):
				err = scaffold.WithCheckout(dir, c.String("sdk"))
			case library == nil:
				return misusef(c, "this build of gale does not include the library, so --sdk is required")
			default:
				err = scaffold.WithCopy(dir, library)
			}
			if err == nil {
				say(c.App.Writer, "wrote a job to %s; try `go run .` there, and see its README.md", dir)
			}
			return err
		},
	}
}
