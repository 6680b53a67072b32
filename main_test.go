package main

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/proctest"
	"github.com/galestream/gale/internal/program"
)

func TestTheBinaryCarriesEveryLibraryPackage(t *testing.T) {
	notLibrary := []string{"bench", "examples"}
	const format = `{{.ImportPath}} {{join .GoFiles " "}} {{join .EmbedFiles " "}}`
	for line := range strings.Lines(proctest.Go(t, "", "list", "-f", format, "./...")) {
		fields := strings.Fields(line)
		dir, below := strings.CutPrefix(fields[0], program.Module+"/")
		if top, _, _ := strings.Cut(dir, "/"); !below || slices.Contains(notLibrary, top) {
			continue
		}
		for _, file := range fields[1:] {
			if _, err := fs.Stat(library, path.Join(dir, file)); err != nil {
				t.Errorf("%v; add it to the embed directive in main.go, or its folder to notLibrary", err)
			}
		}
	}
}

func TestNewWritesAModuleThatWorks(t *testing.T) {
	gale := proctest.Build(t, program.Module)
	spacedCheckout := filepath.Join(t.TempDir(), "gale checkout")
	here, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(here, spacedCheckout); err != nil {
		t.Fatal(err)
	}
	for name, flags := range map[string][]string{"with a copy": nil, "with a checkout": {"--sdk", spacedCheckout}} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "My Job.v2")
			proctest.Output(t, proctest.Command(t, gale, append([]string{"new", dir}, flags...)...))
			if _, err := os.Stat(filepath.Join(dir, "_gale")); (err == nil) != (flags == nil) {
				t.Errorf("the copy of the library: %v", err)
			}
			proctest.Go(t, dir, "build")
			if out := proctest.Output(t, proctest.Command(t, gale, "validate", filepath.Join(dir, "my-job-v2"))); !strings.HasPrefix(out, "my-job-v2 is valid") {
				t.Errorf("validate printed %q", out)
			}
			if out := proctest.Go(t, dir, "run", "."); !strings.Contains(out, "the 3\n") {
				t.Errorf("the job printed %q", out)
			}
			proctest.Go(t, dir, "vet", "./...")
			if out := proctest.Go(t, dir, "test", "./..."); !strings.HasPrefix(out, "ok") || strings.Count(out, "\n") != 1 {
				t.Errorf("the tests printed %q", out)
			}
			if deps := proctest.Go(t, dir, "list", "-deps", "."); strings.Contains(deps, "raft") || strings.Contains(deps, "memberlist") {
				t.Errorf("the job links a node's libraries:\n%s", deps)
			}
			// This fails unless go.mod and go.sum cover whatever a job or its tests may import.
			proctest.Go(t, dir, "list", "-deps", program.Module+"/job/...", program.Module+"/components/...", program.Module+"/cli")
		})
	}
}
