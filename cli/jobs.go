package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/components"
	"github.com/galestream/gale/internal/cluster/backup"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/job/local"
	"github.com/galestream/gale/topology"
	"github.com/galestream/gale/topology/specfile"
	"github.com/galestream/gale/topology/specfile/flux"
	"github.com/urfave/cli/v2"
)

const jobUsage = "JOB [-- ARGS]"

// jobFile is the JOB of a command line: a built Go program, or a spec.
type jobFile struct {
	// path is absolute.
	path string
	args []string
	// resources is the folder that the command line gives, if any.
	resources string
	// file is nil for a program. topology is nil too for a spec that names an uploaded program.
	file     *specfile.File
	topology *topology.Topology
}

// readJob checks a spec in full, with lines in its errors, and a program only for being one.
func readJob(c *cli.Context) (job jobFile, err error) {
	given := c.Args().Get(c.NArg() - 1)
	job.path, err = filepath.Abs(given)
	if err != nil {
		return job, err
	}
	job.args = programArgs(c)
	job.resources, err = resourceFolder(c.String("resources"), ".")
	if err != nil {
		return job, fmt.Errorf("--resources: %w", err)
	}
	switch info, err := stat(given); {
	case err != nil:
		return job, err
	case info.IsDir() || filepath.Ext(given) == ".go":
		return job, fmt.Errorf("%s is neither a spec nor a built program; build Go source with `go build` first", given)
	case info.Mode().IsRegular() && program.IsGo(given):
		return job, nil
	case len(job.args) > 0:
		return job, misusef(c, "%s is not a built Go program, so it takes no arguments", given)
	}
	if err := job.readSpec(c); err != nil {
		return job, fmt.Errorf("%s: %w", given, err)
	}
	return job, nil
}

func (job *jobFile) readSpec(c *cli.Context) error {
	f, err := os.Open(job.path)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, specfile.MaxSize+1))
	if err != nil {
		return err
	}
	job.file, err = job.parse(c, data)
	if err != nil {
		if !flux.Is(data) && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(job.path))) {
			return fmt.Errorf("this is not a built Go program, as `go build` makes one, and it is no valid spec either: %w", err)
		}
		return err
	}
	job.file.Spec.Name = cmp.Or(givenName(c), job.file.Spec.Name)
	job.file.Spec.Resources, err = resourceFolder(cmp.Or(job.resources, job.file.Spec.Resources), filepath.Dir(job.path))
	if err != nil {
		return job.file.Locate(&topology.SpecError{Path: "resources", Message: err.Error()})
	}
	if job.file.Program != "" {
		return nil
	}
	catalog := components.Catalog()
	if err := catalog.ResolvePaths(job.file, filepath.Dir(job.path)); err != nil {
		return err
	}
	job.topology, err = catalog.Load(job.file.Spec)
	return job.file.Locate(err)
}

var errUploadedProgram = errors.New("this spec names an uploaded program, which only a cluster has; give the program itself")

func runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run a job in one process, with no cluster", ArgsUsage: jobUsage, Before: expect("JOB"),
		Description: "It exits when the input ends. Ctrl-C finishes what is pending. If there are dead letters, it names their file and exits 3.\n\n" +
			"Example:\n   gale run examples/wordcount.yaml",
		Flags: jobFlags(
			&cli.BoolFlag{Name: "debug", Usage: "print each emit"},
			&cli.StringFlag{Name: "state-dir", Usage: "keep state and positions in `DIR`, and carry on from what is there", EnvVars: []string{local.StateDirVariable}},
			&cli.StringFlag{
				Name: "dead-letter-dir", Usage: "write dead letters to a new file in `DIR`", DefaultText: "the state folder, or else ./gale-dead-letters",
				EnvVars: []string{local.DeadLetterDirVariable},
			},
			dropStateFlag(),
		),
		Action: func(c *cli.Context) error {
			job, err := readJob(c)
			if err == nil {
				err = passStateFlags(c)
			}
			if err == nil && c.IsSet("dead-letter-dir") {
				err = os.Setenv(local.DeadLetterDirVariable, c.String("dead-letter-dir"))
			}
			if err == nil && c.Bool("debug") {
				err = os.Setenv(local.DebugVariable, "1")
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
		Name: "submit", Usage: "start a job on the cluster", ArgsUsage: jobUsage, Before: expect("JOB"), Action: withClient(runSubmit),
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

func nameFlag() cli.Flag {
	return &cli.StringFlag{Name: "name", Usage: "call the topology `NAME`, whatever the job says"}
}

// givenName is what the command line calls the topology, before its JOB or with the flag.
func givenName(c *cli.Context) string {
	if c.NArg() > 1 {
		return c.Args().First()
	}
	return c.String("name")
}

// specFor returns what to send to the cluster for the command's job, and uploads its program and resources.
func specFor(c *cli.Context, api *client.Client) ([]byte, error) {
	job, err := readJob(c)
	if err != nil {
		return nil, err
	}
	if job.file != nil {
		job.file.Spec.Resources, err = api.UploadResources(c.Context, job.file.Spec.Resources)
		if err != nil {
			return nil, err
		}
		return job.file.Marshal()
	}
	folder, err := programResources(c.Context, job)
	if err != nil {
		return nil, err
	}
	return upload(c.Context, api, client.Program{Path: job.path, Args: job.args, Name: givenName(c), Resources: folder})
}

func runSubmit(c *cli.Context, api *client.Client) error {
	submitted, err := submit(c, api)
	if err != nil {
		return err
	}
	say(c.App.Writer, "submitted %s", submitted.Name)
	if c.Bool("wait") {
		return follow(c, api, submitted)
	}
	return nil
}

func submit(c *cli.Context, api *client.Client) (types.Summary, error) {
	options := client.SubmitOptions{Fresh: c.Bool("fresh"), DropState: c.StringSlice("drop-state")}
	if c.IsSet("from") {
		f, err := openArchive(c.String("from"), "savepoint", backup.ReadSavepoint)
		if err != nil {
			return types.Summary{}, err
		}
		defer f.Close()
		options.From = f
	} else if c.IsSet("drop-state") {
		return types.Summary{}, misusef(c, "--drop-state goes with --from")
	}
	spec, err := specFor(c, api)
	if err != nil {
		return types.Summary{}, err
	}
	return api.SubmitWith(c.Context, spec, options)
}

func upload(ctx context.Context, api *client.Client, p client.Program) ([]byte, error) {
	for _, arg := range p.Args {
		if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() && !filepath.IsAbs(arg) {
			say(os.Stderr, "warning: workers do not run in this folder, so %q may need to be an absolute path", arg)
		}
	}
	var line progress
	defer line.clear()
	p.Progress = func(sent, total int64) {
		line.show("uploading %s: %.1f of %.1f MiB", filepath.Base(p.Path), float64(sent)/(1<<20), float64(total)/(1<<20))
		if sent == total {
			line.clear()
			say(os.Stderr, "uploaded %s, %.1f MiB", filepath.Base(p.Path), float64(total)/(1<<20))
		}
	}
	return api.Upload(ctx, p)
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
		problems := []string{t.Reason}
		for _, e := range t.Errors {
			problems = append(problems, errorLine(e))
		}
		for _, problem := range problems {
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
	case t.Status == types.Failed:
		return fmt.Errorf("%s failed: %s; once that is mended, `gale resume %[1]s` carries on from where it stopped", t.Name, t.Reason)
	case t.Status == types.Killed:
		return fmt.Errorf("%s was killed: %s", t.Name, tally(t))
	}
	say(c.App.Writer, "%s finished: %s", t.Name, tally(t))
	if made := t.DeadLetters - submitted.EarlierLetters; made > 0 {
		return madeLetters{t.Name, made}
	}
	return nil
}

// madeLetters is the outcome of a topology that finished, but could not process every record.
type madeLetters struct {
	topology string
	count    int
}

func (e madeLetters) Error() string {
	return fmt.Sprintf("%s made %s", e.topology, counted(e.count, "dead letter"))
}

func (madeLetters) ExitStatus() int { return 3 }

// tally sums up the spouts.
func tally(t types.Topology) string {
	var emitted, acked, failed uint64
	for _, c := range t.Components {
		if c.Spout {
			emitted, acked, failed = emitted+c.Emitted, acked+c.Acked, failed+c.Failed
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
