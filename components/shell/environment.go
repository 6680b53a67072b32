package shell

import (
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed python/gale.py
var pythonModule []byte

// hiddenVariables are not passed to a child: the cluster's credentials, and the variable that would make a child
// written with Gale act as a worker.
var hiddenVariables = []string{"GALE_SECRET", "GALE_TOKEN", "GALE_ROLE"}

// prepareFolder fills a child's folder, and returns the places for its pid file and for our Python module.
func prepareFolder(folder string) (pidDir, pythonDir string, err error) {
	pidDir, pythonDir = filepath.Join(folder, "pids"), filepath.Join(folder, "python")
	return pidDir, pythonDir, errors.Join(
		os.Mkdir(pidDir, 0o700), os.Mkdir(pythonDir, 0o700), os.WriteFile(filepath.Join(pythonDir, "gale.py"), pythonModule, 0o600))
}

func environment(inherited []string, extra map[string]string, pythonDir string) []string {
	values := map[string]string{}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	extend := func(name, folders string) {
		if values[name] != "" {
			folders = values[name] + string(os.PathListSeparator) + folders
		}
		values[name] = folders
	}
	for name, value := range extra {
		if name == "PATH" {
			extend(name, value)
		} else {
			values[name] = value
		}
	}
	extend("PYTHONPATH", pythonDir)
	var env []string
	for name, value := range values {
		if !slices.Contains(hiddenVariables, name) {
			env = append(env, name+"="+value)
		}
	}
	return env
}
