package cli

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAbandonedDemoFoldersAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	running, remove, err := makeDemoDir()
	if err != nil {
		t.Fatal(err)
	}
	defer remove()
	lay := func(folder, file string) string {
		dir := filepath.Join(os.TempDir(), folder)
		if err := os.Mkdir(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, file), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	kept := map[string]bool{
		running: true, lay(demoDirPrefix+"killed", demoLock): false, lay(demoDirPrefix+"notes", "notes.txt"): true, lay("other", demoLock): true,
	}
	removeAbandonedDemoDirs()
	for dir, want := range kept {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: want it kept: %v; got %v", dir, want, err)
		}
	}
}
