package scaffold

import (
	"bytes"
	"go/format"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var library = fstest.MapFS{
	"go.mod":               {Data: []byte("module github.com/galestream/gale\n\ngo 1.26.0\n")},
	"go.sum":               {},
	"job/job.go":           {},
	"job/job_test.go":      {},
	"job/testdata/main.go": {},
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func filesIn(t *testing.T, dir string) (names []string) {
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestAnEmptyFolderGetsTheJobAndTheLibraryWithoutItsTests(t *testing.T) {
	dir := t.TempDir()
	check(t, WithCopy(dir, library))
	want := []string{".gitignore", "README.md", "_gale/go.mod", "_gale/go.sum", "_gale/job/job.go", "go.mod", "go.sum", "main.go", "main_test.go"}
	if got := filesIn(t, dir); !slices.Equal(got, want) {
		t.Errorf("wrote %q, want %q", got, want)
	}
	for _, name := range []string{"main.go", "main_test.go"} {
		source, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		if formatted, err := format.Source(source); err != nil || !bytes.Equal(formatted, source) {
			t.Errorf("%s is not as gofmt has it (%v):\n%s", name, err, source)
		}
	}
}

func TestARefusalWritesNothing(t *testing.T) {
	dir := t.TempDir()
	goMod, fresh := filepath.Join(dir, "go.mod"), filepath.Join(dir, "fresh")
	check(t, os.WriteFile(goMod, []byte("module github.com/galestream/gale-extras\n\ngo 1.26.0\n"), 0o600))
	for want, err := range map[string]error{
		"is not empty":              WithCopy(dir, library),
		"not a directory":           WithCopy(goMod, library),
		"another module's":          WithCheckout(fresh, dir),
		"is not a checkout of Gale": WithCheckout(fresh, t.TempDir()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if got := filesIn(t, dir); len(got) != 1 {
		t.Errorf("the folder now holds %q", got)
	}
}

func TestNameFor(t *testing.T) {
	for folder, want := range map[string]string{
		"words": "words", "My Job.v2": "my-job-v2", ".hidden": "hidden", "_gale": "gale", "-x-": "x", "風": "job",
		"v2": "job-v2", "AUX": "job-aux", "vendor": "job-vendor", strings.Repeat("a", 100): strings.Repeat("a", 63),
	} {
		if got := nameFor(folder); got != want {
			t.Errorf("nameFor(%q) = %q, want %q", folder, got, want)
		}
	}
}
