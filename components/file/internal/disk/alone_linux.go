package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const zfsMagic = 0x2fc12fc1

// KnowsReaders reports whether this kernel knows of everything that has a file in a folder open. It does not on a
// network file system, or if it may be serving NFS, whose clients need not open what they read.
func KnowsReaders(folder string) bool {
	var system unix.Statfs_t
	if _, err := os.Stat("/sys/module/nfsd"); err == nil || unix.Statfs(folder, &system) != nil {
		return false
	}
	switch uint32(system.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}

// IsClosed reports whether it is certain that nothing has a file open.
func IsClosed(path string) bool {
	if !KnowsReaders(filepath.Dir(path)) {
		return false
	}
	file, err := openAlone(path, os.O_RDONLY, func(*os.File) error { return nil })
	return err == nil && file.Close() == nil
}

// ChangeAlone opens a file for writing and changes it, unless it is open elsewhere or has another name. Whatever opens it
// during the change waits, or fails if it uses O_NONBLOCK, as tar does. So slow work, such as a sync, is for the file that
// is returned. See "Leases" in fcntl(2).
func ChangeAlone(path string, change func(*os.File) error) (*os.File, error) {
	return openAlone(path, os.O_WRONLY, change)
}

func openAlone(path string, mode int, use func(*os.File) error) (*os.File, error) {
	file, err := os.OpenFile(path, mode|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := withLease(file, use); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func withLease(file *os.File, use func(*os.File) error) error {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return &fs.PathError{Op: "lease", Path: file.Name(), Err: err}
	}
	var status unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &status)
	if err == nil && status.Nlink != 1 {
		err = fmt.Errorf("%s has another name", file.Name())
	}
	if err == nil {
		err = use(file)
	}
	// Closing would not end the lease while a child process that is being started shares the descriptor.
	_, endErr := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return errors.Join(err, endErr)
}
