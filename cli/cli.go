// Package cli is the gale command. It assembles the node, and hands it the components and the schedulers.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/galestream/gale/components"
	"github.com/galestream/gale/internal/chaos"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/workerproc"
	"github.com/galestream/gale/sched"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"github.com/urfave/cli/v2"
)

// Config is what a build of the command adds to it.
type Config struct {
	// Schedulers are offered beside the built-in ones.
	Schedulers sched.Registry
	// Library is the module's source, for `gale new`, which otherwise needs --sdk.
	Library fs.FS
}

// Main runs the command line, whose first word is the program's name. It returns the exit status: 0 for
// done, 1 for failed, 2 for misuse and 3 for done with dead letters. A program that calls it is a whole gale, its own
// workers included.
func Main(args []string, config Config) int {
	if os.Getenv(control.RoleVariable) == control.WorkerRole {
		return workerproc.Main(loadSpec)
	}
	app := newApp(config)
	if len(args) > 1 && args[1] == completeWord {
		complete(os.Stdout, app, args[2:])
		return 0
	}
	args, err := arrange(app, args)
	if err == nil {
		err = app.Run(args)
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "gale:", printable(err.Error()))
	var own interface{ ExitStatus() int }
	if errors.As(err, &own) {
		return own.ExitStatus()
	}
	if errors.As(err, new(misuse)) || errors.As(err, new(cli.ExitCoder)) {
		return 2
	}
	return 1
}

// catalog has the components that nodes and their workers know.
func catalog() specfile.Catalog {
	c := components.Catalog()
	if os.Getenv(network.ChaosVariable) != "" {
		chaos.AddComponents(c)
	}
	return c
}

func loadSpec(spec *topology.Spec) (topology.Code, error) {
	t, err := catalog().Load(spec)
	if err != nil {
		return topology.Code{}, err
	}
	return t.Code, nil
}

func newApp(config Config) *cli.App {
	app := &cli.App{
		Name: "gale", Usage: "a distributed stream processor", HideVersion: true, DisableSliceFlagSeparator: true,
		Description: "Try `gale demo`, or start a cluster on this machine with `gale dev`.\n" +
			"Clients read GALE_ADDR, and GALE_TOKEN or GALE_SECRET; they find a running `gale dev` by themselves.",
		Commands: []*cli.Command{
			demoCommand(), devCommand(), nodeCommand(config.Schedulers), chaosCommand(),
			newCommand(config.Library), componentsCommand(), runCommand(), validateCommand(), planCommand(), submitCommand(),
			listCommand(), statusCommand(), nodesCommand(), profileCommand(), drpcCommand(),
			uiCommand(), topCommand(), logsCommand(), logLevelCommand(), eventsCommand(), tapCommand(),
			activateCommand(), deactivateCommand(), rebalanceCommand(), killCommand(), resumeCommand(), deadLettersCommand(),
			updateCommand(), savepointCommand(), stateCommand(),
			drainCommand(), removeCommand(), backupCommand(), restoreCommand(), recoverCommand(),
			schedulerCommand(), linksCommand(),
			tokenCommand(), caCommand(), completionCommand(), versionCommand(),
		},
		Flags:          []cli.Flag{&cli.BoolFlag{Name: "version", Hidden: true}},
		Metadata:       map[string]any{},
		ExitErrHandler: func(*cli.Context, error) {},
		OnUsageError:   usageError,
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return misusef(c, "unknown command %q", c.Args().First())
			}
			if c.Bool("version") {
				return showVersion(c)
			}
			return cli.ShowAppHelp(c)
		},
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
	}
	return app
}

// misuse is an error in the command line.
type misuse struct{ error }

func misusef(c *cli.Context, format string, args ...any) error {
	help := "gale --help"
	if c.Command != nil && c.Command.Name != c.App.Name {
		help = "gale " + c.Command.Name + " --help"
	}
	return misuse{fmt.Errorf("%w; see `%s`", fmt.Errorf(format, args...), help)}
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
			flags, help = append(flags, arg), help || arg == "--help" || arg == "-h"
		case i+1 == len(rest):
			return nil, misuse{fmt.Errorf("%s needs a value; see `gale %s --help`", arg, command.Name)}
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

// isFlag takes a negative number, and a lone dash, for arguments.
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
			return misusef(c, "unexpected argument %q; a program's own go after --", c.Args().Get(len(names)))
		case n > len(names):
			return misusef(c, "unexpected argument %q", c.Args().Get(len(names)))
		}
		return nil
	}
}

// stat is os.Stat for a path that the user gave, whose errors leave out the name of the system call.
func stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	}
	return info, nil
}

// untilSignal returns a context that ends on SIGINT, SIGTERM or SIGHUP.
func untilSignal(c *cli.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(c.Context, signals...)
}
