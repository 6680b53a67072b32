package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

const (
	demoDirPrefix = "gale-demo-"
	demoLock      = "demo.lock"
)

// makeDemoDir returns a temporary folder that is locked while this process lives. It first removes those of
// demos that were killed before they could.
func makeDemoDir() (dir string, remove func(), err error) {
	removeAbandonedDemoDirs()
	dir, err = os.MkdirTemp("", demoDirPrefix)
	if err != nil {
		return "", nil, err
	}
	// The lock gets its name once it is held, so that no other demo finds it free.
	lock := flock.New(filepath.Join(dir, demoLock+".new"))
	remove = func() { _, _ = os.RemoveAll(dir), lock.Close() } // the next demo tries again
	if err := errors.Join(lock.Lock(), os.Rename(lock.Path(), filepath.Join(dir, demoLock))); err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}

// removeAbandonedDemoDirs leaves what it cannot read or remove, which is another user's.
func removeAbandonedDemoDirs() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), demoDirPrefix) {
			continue
		}
		dir := filepath.Join(os.TempDir(), entry.Name())
		lock := flock.New(filepath.Join(dir, demoLock), flock.SetFlag(os.O_RDONLY))
		if abandoned, _ := lock.TryLock(); abandoned {
			_, _ = os.RemoveAll(dir), lock.Close()
		}
	}
}
