package disk

import (
	"errors"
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
	file, err := openAlone(path, os.O_RDONLY)
	return err == nil && file.Close() == nil
}

// OpenAlone opens a file for writing, unless it is open elsewhere or has another name. Until it is closed, whatever
// else opens it waits. See "Leases" in fcntl(2).
func OpenAlone(path string) (*os.File, error) { return openAlone(path, os.O_WRONLY) }

func openAlone(path string, mode int) (*os.File, error) {
	file, err := os.OpenFile(path, mode|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var status unix.Stat_t
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
	if err == nil {
		err = unix.Fstat(int(file.Fd()), &status)
	}
	if err == nil && status.Nlink != 1 {
		err = errors.New("it has another name")
	}
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "lease", Path: path, Err: err}
	}
	return file, nil
}
