package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// misusef returns the error for a mistake in the command line.
func misusef(c *cli.Context, format string, args ...any) error {
	help := "gale --help"
	if c.Command != nil && c.Command.Name != c.App.Name {
		help = "gale " + c.Command.Name + " --help"
	}
	return exitError{exitMisuse, fmt.Errorf("%w; see `%s`", fmt.Errorf(format, args...), help)}
}

func usageError(c *cli.Context, err error, _ bool) error { return misusef(c, "%w", err) }

const programArgsKey = "program arguments"

// arrange puts a command's flags before its other arguments, where the library needs them, and sets
// aside what follows "--" for programArgs.
func arrange(app *cli.App, args []string) ([]string, error) {
	if len(args) < 2 || app.Command(args[1]) == nil {
		return args, nil
	}
	command, rest := app.Command(args[1]), args[2:]
	var after []string
	if i := slices.Index(rest, "--"); i >= 0 {
		rest, after = rest[:i], rest[i+1:]
	}
	takesValue := valuedFlags(command)
	var flags, positional []string
	var help bool
	for i := 0; i < len(rest); i++ {
		switch arg := rest[i]; {
		case !isFlag(arg):
			positional = append(positional, arg)
		case !takesValue[strings.TrimLeft(arg, "-")]:
			flags = append(flags, arg)
			help = help || arg == "--help" || arg == "-h"
		case i+1 == len(rest):
			return nil, exitError{exitMisuse, fmt.Errorf("%s needs a value; see `gale %s --help`", arg, command.Name)}
		default:
			flags = append(flags, arg, rest[i+1])
			i++
		}
	}
	if strings.Contains(command.ArgsUsage, "-- ARGS") {
		app.Metadata[programArgsKey] = after
	} else {
		positional = append(positional, after...)
	}
	if help {
		positional = nil
	}
	return slices.Concat(args[:2], flags, []string{"--"}, positional), nil
}

// isFlag reports whether a word is a flag. A negative number and a lone dash are not.
func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9')
}

// valuedFlags tells for each name of a command's flags whether a value follows it.
func valuedFlags(command *cli.Command) map[string]bool {
	valued := map[string]bool{}
	for _, flag := range command.Flags {
		for _, name := range flag.Names() {
			valued[name] = flag.(cli.DocGenerationFlag).TakesValue()
		}
	}
	return valued
}

func programArgs(c *cli.Context) []string {
	args, _ := c.App.Metadata[programArgsKey].([]string)
	return args
}

// expect checks that the command has exactly the arguments with these names.
func expect(names ...string) cli.BeforeFunc {
	return func(c *cli.Context) error {
		switch n := c.NArg(); {
		case n < len(names):
			return misusef(c, "%s is missing", names[n])
		case n > len(names) && strings.HasSuffix(c.Command.ArgsUsage, jobUsage):
			return misusef(c, "unexpected argument %q; arguments for a program go after --", c.Args().Get(len(names)))
		case n > len(names):
			return misusef(c, "unexpected argument %q", c.Args().Get(len(names)))
		}
		return nil
	}
}

func atMostOne(c *cli.Context) error {
	if c.NArg() == 0 {
		return nil
	}
	return expect("")(c)
}

// between is the Action of a flag whose number must be within a range.
func between[N int | int64](flag string, least, most N) func(*cli.Context, N) error {
	return func(c *cli.Context, n N) error {
		if n < least || n > most {
			return misusef(c, "--%s must be from %d to %d", flag, least, most)
		}
		return nil
	}
}
