package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components/drpc"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

func stateCommand() *cli.Command {
	return &cli.Command{
		Name: "state", Usage: "show a bolt's state for a key", ArgsUsage: "get NAME BOLT [KEY...]", Flags: []cli.Flag{jsonFlag()},
		Description: "Give a KEY for each field that the bolt is grouped by. One that is JSON, such as 42 or '\"42\"', is tried as that\n" +
			"value first, and then as text. Put -- before one that starts with a dash.\n\nExample:\n   gale state get word-count count the",
		Before: func(c *cli.Context) error {
			if c.Args().First() != "get" || c.NArg() < 3 {
				return misusef(c, "this should be `gale state %s`", c.Command.ArgsUsage)
			}
			return nil
		},
		Action: view(func(c *cli.Context, api *client.Client) (types.State, error) {
			return api.State(c.Context, c.Args().Get(1), c.Args().Get(2), c.Args().Slice()[3:]...)
		}, showValues),
	}
}

func showValues(w io.Writer, state types.State) {
	var rows [][]any
	for _, name := range slices.Sorted(maps.Keys(state.Values)) {
		rows = append(rows, []any{name, jsonText(state.Values[name])})
	}
	table(w, rows)
}

func profileCommand() *cli.Command {
	return &cli.Command{
		Name: "profile", Usage: "save a worker's profile, for `go tool pprof`", ArgsUsage: "NAME", Before: expect("NAME"),
		Description: "The topology keeps running.\n\nExample:\n   gale profile word-count --worker 2 --kind heap",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "kind", Value: "cpu", Usage: "the `KIND`: cpu, mutex, block, heap, allocs or goroutine"},
			&cli.IntFlag{Name: "worker", Value: 1, Usage: "profile the `N`th worker that gale status lists"},
			durationFlag(cli.GenericFlag{Name: "for", Usage: "sample a cpu, mutex or block profile for this `TIME`, up to 45s"}, types.ProfileTime),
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

func drpcCommand() *cli.Command {
	return &cli.Command{
		Name: "drpc", Usage: "call a function that a topology serves", ArgsUsage: "FUNC [ARG]",
		Description: "It prints the result and a newline. Put -- before an argument that starts with a dash.\n\n" +
			"Example:\n   gale drpc reach example.org/7",
		Flags: []cli.Flag{&cli.BoolFlag{Name: "stdin", Usage: "take the argument from standard input, as it is"}},
		Before: func(c *cli.Context) error {
			if c.NArg() < 2 || c.Bool("stdin") {
				return expect("FUNC")(c)
			}
			return expect("FUNC", "ARG")(c)
		},
		Action: withClient(callFunction),
	}
}

func callFunction(c *cli.Context, api *client.Client) error {
	argument := c.Args().Get(1)
	if c.Bool("stdin") {
		// One byte too many is enough for the node to refuse it.
		data, err := io.ReadAll(io.LimitReader(c.App.Reader, drpc.MaxArgument+1))
		if err != nil {
			return fmt.Errorf("read the argument: %w", err)
		}
		argument = string(data)
	}
	result, err := api.Call(c.Context, c.Args().First(), argument)
	if err != nil {
		return err
	}
	if term.IsTerminal(int(os.Stdout.Fd())) {
		result = printable(result)
	}
	_, err = fmt.Fprintln(c.App.Writer, result)
	return err
}
