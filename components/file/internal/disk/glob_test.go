package disk

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func FuzzGlobMatchesAsTheStandardLibraryDoes(f *testing.F) {
	dir := f.TempDir()
	for _, name := range []string{"a/x.log", "a/b/x.log", "ab/y.log", "a[1]/x.log", ".h/x.log", "a/.x.log", "x.log"} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644)); err != nil {
			f.Fatal(err)
		}
	}
	if err := os.Symlink("a", dir+"/link"); err != nil {
		f.Fatal(err)
	}
	for _, pattern := range []string{"*", "*/x.log", "*/*/*", `a\[1]/*`, "a*/", "[", "none/[/*", "a/.*", "x.log/*", "?/[b]/x.log"} {
		f.Add(pattern)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		// filepath.Glob finds no ., .. or // after a wildcard, though a shell does.
		if !hasWildcards(pattern) || strings.Contains(pattern, "..") || strings.Contains(pattern, "//") || strings.Contains(pattern+"/", "/./") || strings.Contains(pattern, "\x00") || len(pattern) > 100 {
			t.Skip()
		}
		pattern = dir + "/" + pattern
		want, wantErr := filepath.Glob(pattern)
		want = slices.DeleteFunc(want, func(path string) bool { return isHidden(path) && !isHidden(pattern) })
		got, unreadable, err := Glob(pattern)
		if len(unreadable) > 0 || !slices.Equal(got, want) || wantErr != nil && err == nil {
			t.Errorf("got %q, %v, %v; want %q, %v", got, unreadable, err, want, wantErr)
		}
	})
}
