// Package disk finds the files that a pattern names, and gives their content as UTF-8.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// MustBeShared is the advice in an error about a file that only some nodes see.
const MustBeShared = "the folder must be shared by all nodes, at the same path"

// StagingName is the folder in which the file bolt keeps its own files, inside the one that it writes to.
const StagingName = ".gale"

// ErrFolder is wrapped by the error of Stat for a folder.
var ErrFolder = errors.New("is a folder")

// Stat describes a regular file, and refuses anything else.
func Stat(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, CannotRead(path, explainMissing(path, err))
	case info.IsDir():
		return nil, fmt.Errorf("%s %w; to read the files in it, write %s", path, ErrFolder, filepath.Join(path, "*"))
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is a pipe, socket or device; only regular files can be read", path)
	}
	return info, nil
}

// CannotRead adds the path to an error, once.
func CannotRead(path string, err error) error {
	if cause := (*fs.PathError)(nil); errors.As(err, &cause) {
		err = cause.Err
	}
	return fmt.Errorf("cannot read %s: %w", path, err)
}

// IsIOError reports whether an error came from the file system, and not from a file's content.
func IsIOError(err error) bool {
	return errors.As(err, new(syscall.Errno)) || IsMissing(err)
}

// IsMissing reports whether an error means that a path, or the target of a link, does not exist.
func IsMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errBrokenLink)
}
