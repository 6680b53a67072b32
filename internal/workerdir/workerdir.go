// Package workerdir is the folder of one worker, through which a supervisor finds a process that it
// did not start.
//
// A live worker holds a POSIX lock on a file there. The kernel names the holder and drops the lock when
// it dies, so there is no pid file to go stale.
package workerdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/galestream/gale/internal/control"
	"golang.org/x/sys/unix"
)

const lockName = "worker.lock"

// held keeps the lock's file from being closed by the garbage collector.
var held *os.File

// Hold claims the folder until the process ends. The process must not open the lock file again, since
// closing any descriptor of it would drop the lock.
func Hold(dir string, id control.Identity) (err error) {
	held, err = os.OpenFile(filepath.Join(dir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := unix.FcntlFlock(held.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		return fmt.Errorf("another worker has %s: %w", dir, err)
	}
	return errors.Join(held.Truncate(0), json.NewEncoder(held).Encode(id))
}

// Holder returns the pid of the live worker, or 0. Its identity is zero if it has yet to write it.
func Holder(dir string) (pid int, id control.Identity) {
	f, err := os.Open(filepath.Join(dir, lockName))
	if err != nil {
		return 0, id
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0, id
	}
	_ = json.NewDecoder(f).Decode(&id) // see above
	return int(lock.Pid), id
}
