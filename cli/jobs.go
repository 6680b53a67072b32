package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/urfave/cli/v2"
)

var errUploadedProgram = errors.New("this spec names an uploaded program, which only a cluster has; give the program itself")

func runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run a job in one process, with no cluster", ArgsUsage: jobUsage, Before: expect("JOB"),
		Description: "It exits when the input ends. Ctrl-C lets pending records finish first. If there are dead letters, it names their file and exits 3.\n\n" +
			"Example:\n   gale run examples/wordcount.yaml",
		Flags: jobFlags(
			&cli.BoolFlag{Name: "debug", Usage: "print each emit"},
			&cli.StringFlag{Name: "state-dir", Usage: "keep state and positions in `DIR`, and resume from what is there", EnvVars: []string{local.StateDirVariable}},
			&cli.StringFlag{
				Name: "dead-letter-dir", Usage: "write dead letters to a new file in `DIR`", DefaultText: "the state folder, or else ./gale-dead-letters",
				EnvVars: []string{local.DeadLetterDirVariable},
			},
			dropStateFlag(),
		),
		Action: func(c *cli.Context) error {
			job, err := readJob(c)
			if err == nil {
				err = passFlags(c)
			}
			switch {
			case err != nil:
				return err
			case job.topology != nil && resources.IsBlob(job.topology.Spec.Resources):
				return errors.New("this spec names uploaded resources, which only a cluster has; give the folder with --resources")
			case job.topology != nil:
				return local.Foreground(job.topology)
			case job.file != nil:
				return errUploadedProgram
			case job.resources != "":
				return misusef(c, "a program that runs here finds its own resources, so --resources does not apply")
			}
			if err := program.Check(job.path); err != nil {
				return err
			}
			return program.CannotStart(syscall.Exec(job.path, append([]string{job.path}, job.args...), os.Environ()))
		},
	}
}

func validateCommand() *cli.Command {
	return &cli.Command{
		Name: "validate", Usage: "check a job without running it", ArgsUsage: jobUsage, Before: expect("JOB"),
		Description: "Example:\n   gale validate examples/wordcount.yaml",
		Flags:       jobFlags(),
		Action: func(c *cli.Context) error {
			job, err := readJob(c)
			var spec *topology.Spec
			switch {
			case err != nil:
			case job.topology != nil:
				spec = job.topology.Spec
			case job.file != nil:
				err = errUploadedProgram
			default:
				spec, err = program.Describe(c.Context, job.path, job.args, "")
			}
			if err != nil {
				return err
			}
			say(c.App.Writer, "%s is valid: %s and %s on %s, %s", spec.Name,
				counted(len(spec.Spouts), "spout"), counted(len(spec.Bolts), "bolt"), counted(spec.Workers, "worker"), spec.Guarantee())
			return nil
		},
	}
}

func submitCommand() *cli.Command {
	return &cli.Command{
		Name: "submit", Usage: "start a job on the cluster", ArgsUsage: jobUsage, Before: expect("JOB"), Action: withClient(submit),
		Description: "JOB is a YAML or JSON spec, whose relative paths start at its folder, a Flux file, or a built Go program.\n\n" +
			"Example:\n   gale submit examples/wordcount.yaml --wait",
		Flags: jobFlags(
			nameFlag(),
			&cli.StringFlag{Name: "from", Usage: "start from the state and positions in `FILE`, from gale savepoint"},
			dropStateFlag(),
			&cli.BoolFlag{Name: "fresh", Usage: "discard the state and undelivered records of a killed or failed topology of that name"},
			untilEndedFlag(),
		),
	}
}

func untilEndedFlag() cli.Flag {
	return &cli.BoolFlag{Name: "wait", Usage: "show progress until it ends; exit 0 if it finishes, or 3 if it finishes but made dead letters"}
}

func submit(c *cli.Context, api *client.Client) error {
	options := client.SubmitOptions{Fresh: c.Bool("fresh"), DropState: c.StringSlice("drop-state")}
	if c.IsSet("from") {
		f, _, err := openArchive(c.String("from"), "savepoint", backup.ReadSavepoint)
		if err != nil {
			return err
		}
		defer f.Close()
		options.From = f
	} else if c.IsSet("drop-state") {
		return misusef(c, "--drop-state can only be used with --from")
	}
	spec, err := specFor(c, api)
	if err != nil {
		return err
	}
	submitted, err := api.SubmitWith(c.Context, spec, options)
	if err != nil {
		return err
	}
	say(c.App.Writer, "submitted %s", submitted.Name)
	if c.Bool("wait") {
		return follow(c, api, submitted)
	}
	return nil
}

// follow shows a topology's progress and its first few errors until it ends.
func follow(c *cli.Context, api *client.Client, submitted types.Summary) error {
	const shownErrors = 10
	var line progress
	shown := map[string]bool{}
	t, err := api.Await(c.Context, submitted.Name, func(t types.Topology) bool {
		if t.Ended() || t.ID != submitted.ID {
			return t.ID != submitted.ID || !t.Draining
		}
		for _, problem := range append([]string{t.Reason}, each(t.Errors, errorLine)...) {
			if problem != "" && !shown[problem] && len(shown) < shownErrors {
				shown[problem] = true
				line.clear()
				say(os.Stderr, "%s", problem)
			}
		}
		line.show("%s: %s", t.Status, tally(t))
		return false
	})
	line.clear()
	switch {
	case err != nil:
		return err
	case t.ID != submitted.ID:
		return fmt.Errorf("%s has ended, and another topology has taken its name", t.Name)
	}
	for _, f := range t.Diagnosis {
		if f.Kind == types.FindingMissingField {
			say(os.Stderr, "warning: %s", f.Text)
		}
	}
	switch t.Status {
	case types.Failed:
		return fmt.Errorf("%s failed: %s; fix that, then run `gale resume %[1]s` to continue from where it stopped", t.Name, t.Reason)
	case types.Killed:
		return fmt.Errorf("%s was killed: %s", t.Name, tally(t))
	}
	say(c.App.Writer, "%s finished: %s", t.Name, tally(t))
	if made := t.DeadLetters - submitted.EarlierLetters; made > 0 {
		return exitError{exitDeadLetters, fmt.Errorf("%s made %s", t.Name, counted(made, "dead letter"))}
	}
	return nil
}

// tally describes a topology's progress, from the counts of its spouts.
func tally(t types.Topology) string {
	var emitted, acked, failed uint64
	for _, c := range t.Components {
		if c.Spout {
			emitted += c.Emitted
			acked += c.Acked
			failed += c.Failed
		}
	}
	text := fmt.Sprintf("%s emitted, %s acked, %s failed", grouped(emitted), grouped(acked), grouped(failed))
	if undelivered := undeliveredText(t); undelivered != "" {
		text += ", " + undelivered
	}
	if t.DeadLetters > 0 {
		text += fmt.Sprintf(", %s (see `gale dead-letters %s`)", counted(t.DeadLetters, "dead letter"), t.Name)
	}
	return text
}

// passFlags gives a local run its flags through the environment, which a program gets too.
func passFlags(c *cli.Context) error {
	dir := c.String("state-dir")
	switch {
	case dir == "" && c.IsSet("drop-state"):
		return misusef(c, "--drop-state can only be used with --state-dir")
	case dir == "" && c.IsSet("state-dir"):
		return misusef(c, "--state-dir is empty; name a folder")
	}
	err := errors.Join(
		os.Setenv(local.StateDirVariable, dir),
		os.Setenv(local.DropStateVariable, strings.Join(c.StringSlice("drop-state"), " ")),
		os.Setenv(local.DeadLetterDirVariable, c.String("dead-letter-dir")),
	)
	if err == nil && c.Bool("debug") {
		return os.Setenv(local.DebugVariable, "1")
	}
	return err
}
