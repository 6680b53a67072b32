package cli

import (
	"cmp"
	"os"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/urfave/cli/v2"
)

func profileCommand() *cli.Command {
	return &cli.Command{
		Name: "profile", Usage: "save a worker's profile, for `go tool pprof`", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "The topology keeps running.\n\nExample:\n   gale profile word-count --worker 2 --kind heap",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "kind", Value: "cpu", Usage: "the `KIND`: cpu, mutex, block, heap, allocs or goroutine"},
			&cli.IntFlag{Name: "worker", Value: 1, Usage: "the `N`th worker in the status"},
			&cli.DurationFlag{Name: "for", Value: types.ProfileTime, Usage: "the `TIME` to watch for cpu, mutex and block, up to 45s"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write `FILE` in place of NAME-KIND.prof"},
		},
		Action: withClient(func(c *cli.Context, api *client.Client) error {
			name, kind := c.Args().First(), c.String("kind")
			profile, err := api.Profile(c.Context, name, c.Int("worker"), kind, c.Duration("for"))
			if err != nil {
				return err
			}
			path := cmp.Or(c.String("output"), name+"-"+kind+".prof")
			if err := os.WriteFile(path, profile, 0o600); err != nil {
				return err
			}
			say(c.App.Writer, "wrote %s; read it with `go tool pprof -top %[1]s`", path)
			return nil
		}),
	}
}
