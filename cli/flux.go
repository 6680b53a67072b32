package cli

import (
	"os"
	"path/filepath"

	"github.com/galestream/gale/topology/specfile"
	"github.com/galestream/gale/topology/specfile/flux"
	"github.com/urfave/cli/v2"
)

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
