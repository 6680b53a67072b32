// Package scaffold writes the module that `gale new` makes: a small job, its tests, and a copy of Gale's library or a path to it.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/galestream/gale/internal/program"
)

//go:embed templates
var templates embed.FS

// files holds contents by slash-separated path.
type files map[string][]byte

// module is what the templates are filled from.
type module struct {
	// Name is that of the topology and of the built program.
	Name string
	// Library is the folder of Gale's source, and Copied says that it is within the module.
	Library string
	Copied  bool
	requirements
}

// WithCopy writes a module into dir, which must be new or empty, together with a copy of the library.
func WithCopy(dir string, library fs.FS) error {
	copied, err := copyOf(library)
	if err != nil {
		return err
	}
	return create(dir, module{Library: "./" + copyDir, Copied: true}, library, copied)
}

// WithCheckout is like WithCopy, but the module builds against a checkout of Gale.
func WithCheckout(dir, checkout string) error {
	checkout, err := filepath.Abs(checkout)
	if err != nil {
		return err
	}
	return create(dir, module{Library: checkout}, os.DirFS(checkout), files{})
}

func create(dir string, m module, library fs.FS, content files) (err error) {
	m.requirements, err = requirementsOf(library)
	if err != nil {
		return fmt.Errorf("%s is not a checkout of Gale: %w", m.Library, err)
	}
	entries, err := os.ReadDir(dir)
	switch {
	case len(entries) > 0:
		return fmt.Errorf("%s is not empty; name a new folder", dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	m.Name = nameFor(filepath.Base(dir))
	if err := content.render(m); err != nil {
		return err
	}
	return content.write(dir)
}

func (f files) render(m module) error {
	all, err := template.ParseFS(templates, "templates/*")
	if err != nil {
		return err
	}
	for _, t := range all.Templates() {
		var text bytes.Buffer
		if err := t.Execute(&text, m); err != nil {
			return err
		}
		f[strings.TrimSuffix(t.Name(), ".tmpl")] = text.Bytes()
	}
	f["go.sum"] = m.Sums
	f[".gitignore"] = []byte("/" + m.Name + "\n")
	return nil
}

func (f files) write(dir string) error {
	for name, data := range f {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o666); err != nil {
			return err
		}
	}
	return nil
}

// maxName is the length of a topology's longest name.
const maxName = 63

var (
	separators = regexp.MustCompile(`[^a-z0-9]+`)
	// The go command refuses these at the end of a module's path, or gives them a meaning.
	reserved = regexp.MustCompile(`^(v\d+|vendor|con|prn|aux|nul|com\d|lpt\d)$`)
)

// nameFor turns a folder's name into one that suits a module, a program and a topology.
func nameFor(folder string) string {
	name := strings.Trim(separators.ReplaceAllString(strings.ToLower(folder), "-"), "-")
	if reserved.MatchString(name) {
		name = "job-" + name
	}
	return cmp.Or(name[:min(len(name), maxName)], "job")
}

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
