// Package proctest builds and runs programs for tests.
package proctest

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

// timeout allows for a build with a cold cache.
const timeout = 5 * time.Minute

// Build builds a package, with the race detector if the test has it, and returns the program's path.
func Build(t testing.TB, importPath string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), path.Base(importPath))
	Go(t, "", slices.Concat([]string{"build", "-o", program}, BuildFlags(), []string{importPath})...)
	return program
}

// BuildFlags turn on the race detector if the test has it. They leave out the debug symbols, which
// are slow to link, and to upload to a cluster.
func BuildFlags() []string {
	flags := []string{"-ldflags=-s"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = append(flags, "-race")
	}
	return flags
}

// Go runs the go command in dir, which must succeed, and returns its standard output.
func Go(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := command(t, "go", args)
	cmd.Dir = dir
	return Output(t, cmd)
}

// Command prepares a program that has a home of its own, and none of this process's Gale settings. It is
// killed when the test ends.
func Command(t testing.TB, program string, args ...string) *exec.Cmd {
	cmd, home := command(t, program, args), t.TempDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GALE_") })
	cmd.Env = append(cmd.Env, "HOME="+home, "XDG_CACHE_HOME="+home)
	return cmd
}

func command(t testing.TB, program string, args []string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.WaitDelay = time.Second
	return cmd
}

// Output runs a command, which must succeed, and returns its standard output.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}
