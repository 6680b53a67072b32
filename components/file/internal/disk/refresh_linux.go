package disk

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Refresh makes a network file system ask its server about an open file. Opening it does so too, except on a mount with
// nocto. That has to do where the kernel lacks statx, or a container forbids it.
func Refresh(file *os.File) error {
	for {
		err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_BASIC_STATS, new(unix.Statx_t))
		switch {
		case err == nil || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM):
			return nil
		case !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: "statx", Path: file.Name(), Err: err}
		}
	}
}
