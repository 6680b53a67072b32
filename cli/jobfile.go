package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/galestream/gale/api/client"
	"github.com/galestream/gale/components"
	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/internal/resources"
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

// readJob reads the command's JOB. It checks a spec in full, with line numbers in the errors, and does not run a program.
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
	info, err := stat(given)
	switch {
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
			return fmt.Errorf("this is not a built Go program (make one with `go build`), and it is not a valid spec either: %w", err)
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

const shownWarnings = 50

// parse reads the job's text, which is a spec or a Flux file.
func (job *jobFile) parse(c *cli.Context, data []byte) (*specfile.File, error) {
	if !flux.Is(data) {
		file, err := specfile.Parse(data)
		if err == nil && (c.IsSet("filter") || c.IsSet("env-filter")) {
			return nil, misusef(c, "--filter and --env-filter are for a Flux file, and this is a Gale spec")
		}
		return file, err
	}
	workDir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	warnings := 0
	options := flux.Options{
		Files: os.DirFS("/"), Dir: filepath.Dir(job.path), WorkDir: workDir, Filter: c.String("filter"), Resources: job.resources,
		Warn: func(warning error) {
			warnings++
			if warnings <= shownWarnings {
				say(os.Stderr, "warning: %s: %s", c.Args().Get(c.NArg()-1), warning.Error())
			}
		},
	}
	if c.Bool("env-filter") {
		options.Env = os.LookupEnv
	}
	file, err := flux.Translate(data, options)
	if err == nil && job.resources == "" && file.Spec.Resources != "" {
		say(os.Stderr, "using the resources in %s", file.Spec.Resources)
	}
	return file, err
}

// jobFlags are the flags of every command that takes a JOB, after its own.
func jobFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringFlag{Name: "resources", Usage: "take the scripts of shell components from `DIR`, instead of the job's own folder"},
		&cli.StringFlag{Name: "filter", Aliases: []string{"f"}, Usage: "replace ${key} in a Flux file from the properties `FILE`"},
		&cli.BoolFlag{Name: "env-filter", Aliases: []string{"e"}, Usage: "replace ${ENV-NAME} in a Flux file from the environment"},
	)
}

// resourceFolder returns the absolute path of a folder that may be relative to base. If dir is "" or the
// SHA-256 of an upload, it is returned unchanged.
func resourceFolder(dir, base string) (string, error) {
	if dir == "" || resources.IsBlob(dir) {
		return dir, nil
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(base, dir)
	}
	return resources.Folder(dir)
}

// programResources asks a program for its resource folder. It is no error if the program cannot run on
// this machine, because it may still run on a node. If it cannot, or if its resources are missing, the node says so.
func programResources(ctx context.Context, job jobFile) (string, error) {
	if job.resources != "" {
		return job.resources, nil
	}
	spec, err := program.Describe(ctx, job.path, job.args, "")
	if err != nil {
		return "", ctx.Err()
	}
	dir, err := resourceFolder(spec.Resources, ".")
	if err != nil {
		return "", fmt.Errorf("the program's resources: %w; run this from the folder that the path is relative to, or give --resources", err)
	}
	return dir, nil
}

func nameFlag() cli.Flag {
	return &cli.StringFlag{Name: "name", Usage: "call the topology `NAME`, instead of the name in the job"}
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
