package scaffold

import (
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/galestream/gale/internal/program"
)

// copyDir starts with an underscore so that it cannot clash with the built program, whose name comes from nameFor. Its own
// go.mod keeps it out of the user's ./... pattern.
const copyDir = "_gale"

// copyOf returns the library's files under copyDir, without the tests and their data.
func copyOf(library fs.FS) (files, error) {
	copied := files{}
	err := fs.WalkDir(library, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && entry.Name() == "testdata":
			return fs.SkipDir
		case !entry.IsDir() && !strings.HasSuffix(name, "_test.go"):
			copied[path.Join(copyDir, name)], err = fs.ReadFile(library, name)
		}
		return err
	})
	return copied, err
}

// requirements are all of the library's, so that a job can import any part of it without `go mod tidy`.
type requirements struct {
	Go string
	// Modules holds a path and a version each.
	Modules []string
	Sums    []byte
}

var (
	moduleLine      = regexp.MustCompile(`(?m)^module ` + regexp.QuoteMeta(program.Module) + `\s*$`)
	goLine          = regexp.MustCompile(`(?m)^go (\S+)`)
	requirementLine = regexp.MustCompile(`(?m)^(?:require |\t)(\S+ v\S+)`)
)

func requirementsOf(library fs.FS) (r requirements, err error) {
	goMod, err := fs.ReadFile(library, "go.mod")
	if err != nil {
		return r, err
	}
	version := goLine.FindSubmatch(goMod)
	if version == nil || !moduleLine.Match(goMod) {
		return r, errors.New("its go.mod is another module's")
	}
	r.Go = string(version[1])
	for _, match := range requirementLine.FindAllSubmatch(goMod, -1) {
		r.Modules = append(r.Modules, string(match[1]))
	}
	slices.Sort(r.Modules)
	r.Sums, err = fs.ReadFile(library, "go.sum")
	return r, err
}
