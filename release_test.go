package main

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/galestream/gale/internal/proctest"
)

const testVersion = "v0.0.7"

// in runs a build tool in dir, with the user's own home and caches.
func in(t *testing.T, dir string, line ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), line[0], line[1:]...)
	cmd.Dir = dir
	return proctest.Output(t, cmd)
}

// cloneOfThisTree commits the files as they are now to a new repository, tags them, and clones that by its URL.
func cloneOfThisTree(t *testing.T) string {
	origin, clone := t.TempDir(), t.TempDir()
	git := []string{"git", "--git-dir", origin, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false", "-c", "tag.gpgSign=false"}
	in(t, origin, "git", "init", "--quiet", "--bare")
	for _, step := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--message", "test"}, {"tag", testVersion}} {
		in(t, "", slices.Concat(git, step)...)
	}
	in(t, clone, "git", "clone", "--quiet", "file://"+origin, ".")
	return clone
}

func TestAnArchiveAndGoInstallBothGiveAWorkingGale(t *testing.T) {
	if os.Getenv("TEST_ALL") == "" {
		t.Skip("it builds everything twice more; `make test-all` runs it")
	}
	clone, installed, unpacked := cloneOfThisTree(t), t.TempDir(), t.TempDir()
	// The version comes from git, as it does by default, whatever GOFLAGS says here.
	in(t, clone, "env", "GOBIN="+installed, "go", "install", "-buildvcs=auto", ".")
	in(t, clone, "make", "dist", "PLATFORMS="+runtime.GOOS+"_"+runtime.GOARCH)

	name := fmt.Sprintf("gale_%s_%s_%s", testVersion, runtime.GOOS, runtime.GOARCH)
	archive := filepath.Join(clone, "dist", name+".tar.gz")
	if sums, want := read(t, filepath.Join(clone, "dist", "checksums.txt")), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(t, archive))), name); sums != want {
		t.Errorf("the checksums are %q, want %q", sums, want)
	}
	in(t, unpacked, "tar", "-xzf", archive)
	// Neither binary may lean on its source.
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	unpacked = filepath.Join(unpacked, name)
	if runtime.GOOS == "linux" {
		wantStatic(t, filepath.Join(unpacked, "gale"))
	}
	if !strings.Contains(read(t, filepath.Join(unpacked, "docs", "gale.service")), "\nKillMode=process\n") {
		t.Error("the unit would kill the workers with their daemon")
	}
	proctest.Output(t, proctest.Command(t, filepath.Join(unpacked, "gale"), "validate", filepath.Join(unpacked, "examples", "wordcount.yaml")))

	// The go command caches a build by its folder, so the second job costs little.
	job := filepath.Join(t.TempDir(), "words")
	for _, dir := range []string{unpacked, installed} {
		gale := func(args ...string) string {
			return proctest.Output(t, proctest.Command(t, filepath.Join(dir, "gale"), args...))
		}
		if out := gale("version"); !strings.HasPrefix(out, "gale "+testVersion+",") {
			t.Errorf("version printed %q", out)
		}
		if out := gale("demo"); !regexp.MustCompile(`(?s)finished: .*\d +the\n`).MatchString(out) {
			t.Errorf("the demo printed %q", out)
		}
		gale("new", job)
		proctest.Go(t, job, "build")
		if out := gale("run", filepath.Join(job, "words")); !strings.Contains(out, "the 3\n") {
			t.Errorf("the job printed %q", out)
		}
		if err := os.RemoveAll(job); err != nil {
			t.Fatal(err)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantStatic(t *testing.T, path string) {
	t.Helper()
	binary, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s needs a dynamic linker", path)
	}
}
