package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Open opens a file or folder for reading, and sees what other machines have done to it so far.
//
// An NFS client answers from its cache for up to a minute, even about whether a name exists. It drops the names of a
// folder once it learns that the folder has changed, and opening the folder makes it ask. See "Data and metadata
// coherence" in nfs(5).
func Open(path string) (*os.File, error) { return new(Opener).Open(path) }

// Opener opens many files at one time, and asks about a folder only once for files that come in order.
type Opener struct{ folder string }

// Open is like the function, but may miss a name that has changed since the last call.
func (o *Opener) Open(path string) (*os.File, error) {
	if folder := filepath.Dir(path); folder != o.folder {
		if err := refreshFolder(folder); err != nil {
			return nil, err
		}
		o.folder = folder
	}
	return openAndRefresh(path)
}

// refreshFolder leaves it to the caller to meet a folder that is missing, or may be passed through but not read.
func refreshFolder(path string) error {
	folder, err := openAndRefresh(path)
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		folder, err = Open(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission):
		return nil
	case err != nil:
		return err
	}
	return folder.Close()
}

func openAndRefresh(path string) (*os.File, error) {
	// Without O_NONBLOCK, a pipe in the file's place would be waited on.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		// It is a regular file with a lease, which the kernel ends in time.
		file, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	if err := Refresh(file); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// FreshStat is os.Stat that sees what Open does.
func FreshStat(path string) (fs.FileInfo, error) { return new(Opener).Stat(path) }

// Stat describes a file that it opens.
func (o *Opener) Stat(path string) (fs.FileInfo, error) {
	file, err := o.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Stat()
}

// Names lists a folder as Open sees it, in no order.
func Names(path string) ([]string, error) {
	folder, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(0)
}
