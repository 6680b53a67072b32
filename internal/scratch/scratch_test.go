package scratch

import (
	"os"
	"path/filepath"
	"testing"
)

func withFile(t *testing.T, f *Folder) string {
	t.Helper()
	path, err := f.Path()
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(path, "data"), []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(filepath.Join(path, "data"))
	return err == nil
}

func TestAFolderIsPrivateAndExistsOnlyWhileItIsNeeded(t *testing.T) {
	parent := t.TempDir()
	f := In(parent)
	if entries, _ := os.ReadDir(parent); len(entries) > 0 {
		t.Errorf("before any use there is %v", entries)
	}
	if info, err := os.Stat(withFile(t, f)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
	f.Close()
	if _, err := f.Path(); err == nil {
		t.Error("a closed folder was made again")
	}
	if entries, _ := os.ReadDir(parent); len(entries) > 0 {
		t.Errorf("after Close there is %v", entries)
	}
}

func TestOnlyWhatACrashHasLeftIsSwept(t *testing.T) {
	parent := t.TempDir()
	living, crashed, elsewhere := In(parent), In(parent), In(t.TempDir())
	defer living.Close()
	kept, left, linked := withFile(t, living), withFile(t, crashed), withFile(t, elsewhere)
	crashed.lock.Close()
	elsewhere.lock.Close()
	if err := os.Symlink(linked, filepath.Join(parent, prefix+"link")); err != nil {
		t.Fatal(err)
	}
	In(parent)
	if !exists(kept) || exists(left) || !exists(linked) {
		t.Errorf("in use: %v, left behind: %v, behind a link: %v", exists(kept), exists(left), exists(linked))
	}
}
