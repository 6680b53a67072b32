package cli

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/galestream/gale/internal/program"
	"github.com/galestream/gale/internal/resources"
	"github.com/urfave/cli/v2"
)

// jobFlags are the flags of every command that takes a JOB, after its own.
func jobFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringFlag{Name: "resources", Usage: "take the scripts of shell components from `DIR`, whatever the job says"},
		&cli.StringFlag{Name: "filter", Aliases: []string{"f"}, Usage: "replace ${key} in a Flux file from the properties `FILE`"},
		&cli.BoolFlag{Name: "env-filter", Aliases: []string{"e"}, Usage: "replace ${ENV-NAME} in a Flux file from the environment"},
	)
}

// resourceFolder returns the absolute path of a folder that may be relative to base. It returns "" or the
// SHA-256 of an upload as it is.
func resourceFolder(dir, base string) (string, error) {
	if dir == "" || resources.IsBlob(dir) {
		return dir, nil
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(base, dir)
	}
	return resources.Folder(dir)
}

// programResources asks a program for its resource folder. One that cannot run here may yet run on a
// node, which then says what is wrong with it, or that it lacks its resources.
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
		return "", fmt.Errorf("the program's resources: %w; run this where that path leads to them, or give --resources", err)
	}
	return dir, nil
}
