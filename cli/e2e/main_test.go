// Package e2e tests the gale binary from outside, with real processes, sockets and signals.
//
// A test starts from newShell (the commands alone), startCluster (nodes of its own to disturb) or
// sharedCluster (nodes that it must leave running). Each fails the test on a data race in any process
// and on a process that is left over, and prints the logs if the test fails.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/cli"
	"github.com/galestream/gale/internal/proctest"
)

// repo is the root of the module.
const repo = "../.."

var (
	// scratch holds the binary and every sandbox.
	scratch string
	// opticks is a book that comes with Go.
	opticks string
)

func TestMain(m *testing.M) {
	// With the product linked in, a change to it expires the cached result of these tests.
	runtime.KeepAlive(cli.Main)
	// The tests mostly wait, so more of them than there are cores can run at once. -parallel still wins.
	err := flag.Set("test.parallel", "4")
	err = errors.Join(err, prepare())
	if err == nil {
		m.Run()
		err = stopSharedCluster()
	}
	err = errors.Join(err, os.RemoveAll(scratch))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func prepare() error {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "GALE_") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return err
	}
	opticks = filepath.Join(strings.TrimSpace(string(goroot)), "src", "testdata", "Isaac.Newton-Opticks.txt")
	scratch, err = os.MkdirTemp("", "gale-e2e-")
	if err != nil {
		return err
	}
	scratch, err = filepath.EvalSymlinks(scratch)
	if err != nil {
		return err
	}
	return build(repo, filepath.Join(scratch, "gale"))
}

// build compiles a main package, with the race detector if the tests have it.
func build(pkg, binary string) error {
	if out, err := exec.Command("go", slices.Concat([]string{"build", "-o", binary}, proctest.BuildFlags(), []string{pkg})...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return nil
}
