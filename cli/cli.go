// Package cli is the gale command. It assembles the node, and hands it the components and the schedulers.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/components"
	"github.com/galestream/gale/internal/chaos"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/network"
	"github.com/galestream/gale/internal/version"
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
// success, 1 for failure, 2 for a mistake in the command line, and 3 for a job that finished with dead letters. A
// program that calls it is a complete gale, and its nodes run it as their worker too.
func Main(args []string, config Config) int {
	if os.Getenv(control.RoleVariable) == control.WorkerRole {
		return workerproc.MainOfNode(loadSpec)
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
	if errors.As(err, new(cli.ExitCoder)) {
		return exitMisuse
	}
	return 1
}

const exitMisuse, exitDeadLetters = 2, 3

// exitError is an error with an exit status other than 1.
type exitError struct {
	status int
	error
}

func (e exitError) ExitStatus() int { return e.status }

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
			"Commands read GALE_ADDR, and GALE_TOKEN or GALE_SECRET; without them, they use a running `gale dev`.",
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

// stat is os.Stat for a path that the user gave, and its errors leave out the name of the system call.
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

// withClient gives an action the cluster that the environment points to.
func withClient(action func(*cli.Context, *client.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		api, err := client.FromEnvironment()
		if err != nil {
			return err
		}
		defer api.Close()
		return action(c, api)
	}
}

// httpStatus returns the status that a node answered with, or 0 if the error is not a node's answer.
func httpStatus(err error) int {
	if answer, ok := errors.AsType[*client.Error](err); ok {
		return answer.Status
	}
	return 0
}

func jsonFlag() cli.Flag { return &cli.BoolFlag{Name: "json", Usage: "print the API's reply"} }

// view makes the action of a command that shows one reply of the API.
func view[Reply any](fetch func(*cli.Context, *client.Client) (Reply, error), show func(io.Writer, Reply)) cli.ActionFunc {
	return withClient(func(c *cli.Context, api *client.Client) error {
		reply, err := fetch(c, api)
		switch {
		case err != nil:
			return err
		case c.Bool("json"):
			return printJSON(c.App.Writer, reply)
		}
		show(c.App.Writer, reply)
		return nil
	})
}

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
