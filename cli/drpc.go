package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/components/drpc"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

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
