// Package scratch gives a process a private folder for files that need not outlast it.
//
// The process holds a lock on its folder, which the kernel drops when it dies. So whoever comes next can tell what a crash
// has left behind from what is in use.
package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	prefix = "gale-scratch-"
	// unlockedPrefix names a folder until it is locked, so that Sweep leaves it alone.
	unlockedPrefix = "gale-new-"
)

// Folder is made when it is first needed. Only its user can read it. It is safe for concurrent use.
type Folder struct {
	parent string

	mu     sync.Mutex
	path   string
	lock   *os.File
	closed bool
}

// In returns a folder within parent, and sweeps that. "" is the folder for large temporary files.
func In(parent string) *Folder {
	if parent == "" {
		parent = tempDir()
	}
	Sweep(parent)
	return &Folder{parent: parent}
}

// tempDir prefers /var/tmp, since /tmp is often in memory.
func tempDir() string {
	if os.Getenv("TMPDIR") == "" && unix.Access("/var/tmp", unix.W_OK) == nil {
		return "/var/tmp"
	}
	return os.TempDir()
}

// Parent is the folder that it is in.
func (f *Folder) Parent() string { return f.parent }

// Writable is false where no folder can be made, as in a container whose file systems are all read-only.
func (f *Folder) Writable() bool { return unix.Access(f.parent, unix.W_OK) == nil }

// Path makes the folder if need be, and returns it. Each user chooses names of its own there, and removes its files once
// it is done with them. The error is ENOSPC if the disk is nearly full, so a user asks again for every few MiB that it writes.
func (f *Folder) Path() (string, error) {
	if f.nearlyFull() {
		return "", unix.ENOSPC
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return "", fs.ErrClosed
	}
	if f.lock == nil {
		if err := f.make(); err != nil {
			return "", fmt.Errorf("make a scratch folder: %w", err)
		}
	}
	return f.path, nil
}

// reserve is the room that is left to others, unless it is more than a twentieth of the disk. A node whose own writes
// fail has to stop.
const reserve = 128 << 20

func (f *Folder) nearlyFull() bool {
	var disk unix.Statfs_t
	if unix.Statfs(f.parent, &disk) != nil {
		return false // the write will find out
	}
	block := float64(disk.Bsize)
	return float64(disk.Bavail)*block < min(reserve, float64(disk.Blocks)*block/20)
}

func (f *Folder) make() error {
	unlocked, err := os.MkdirTemp(f.parent, unlockedPrefix)
	if err != nil {
		return err
	}
	path := filepath.Join(f.parent, prefix+strings.TrimPrefix(filepath.Base(unlocked), unlockedPrefix))
	held, err := lock(unlocked)
	if err == nil {
		err = os.Rename(unlocked, path)
	}
	if err != nil {
		held.Close()
		return errors.Join(err, os.Remove(unlocked))
	}
	f.path, f.lock = path, held
	return nil
}

// Close removes the folder with all that is in it.
func (f *Folder) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock != nil && !f.closed {
		remove(f.path, f.lock)
	}
	f.closed = true
}

// Sweep removes this user's folders in parent whose processes have ended.
func Sweep(parent string) {
	entries, _ := os.ReadDir(parent) // without it there is nothing to remove
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		var info unix.Stat_t
		if unix.Lstat(path, &info) != nil || int(info.Uid) != os.Geteuid() {
			continue
		}
		if held, err := lock(path); err == nil {
			remove(path, held)
		}
	}
}

func lock(path string) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return dir, nil
}

func remove(path string, held *os.File) {
	_ = os.RemoveAll(path) // the next Sweep tries again
	held.Close()
}
