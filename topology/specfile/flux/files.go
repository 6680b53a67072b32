package flux

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/galestream/gale/topology/specfile"
)

const mavenResources = "/src/main/resources"

// classpath lists the folders that a build may have put at the top of the topology's jar, likeliest first.
func (t *translator) classpath() []string {
	roots := []string{t.Dir}
	if project, _, within := strings.Cut(t.Dir+"/", mavenResources+"/"); within {
		roots = append(roots, project+mavenResources, cmp.Or(project, "/"))
	}
	return append(roots, filepath.Join(t.Dir, mavenResources), t.WorkDir, filepath.Join(t.WorkDir, mavenResources))
}

// find returns the file that an include names. Flux takes a path to start in the working directory, and
// a resource in the jar.
func (t *translator) find(name string, resource bool) (string, error) {
	roots := []string{t.WorkDir, t.Dir}
	if resource {
		roots = t.classpath()
	} else if filepath.IsAbs(name) {
		roots = []string{"/"}
	}
	var tried []string
	for _, root := range roots {
		path := filepath.Join(root, name)
		if info, err := t.stat(path); err == nil && info.Mode().IsRegular() {
			return path, nil
		}
		if !slices.Contains(tried, root) {
			tried = append(tried, root)
		}
	}
	return "", fmt.Errorf("there is no file %.200q in %s", name, strings.Join(tried, " or "))
}

func (t *translator) stat(path string) (fs.FileInfo, error) {
	return fs.Stat(t.Files, strings.TrimPrefix(path, "/"))
}

// read returns a file's contents, or enough of them to show that it is too large.
func (t *translator) read(path string) (data []byte, err error) {
	f, err := t.Files.Open(strings.TrimPrefix(path, "/"))
	if err == nil {
		defer f.Close()
		data, err = io.ReadAll(io.LimitReader(f, specfile.MaxSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return data, nil
}
