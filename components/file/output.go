package file

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// output names one visible file, and the hidden ones that it is made from.
type output struct {
	Dir  string `json:"dir"`
	Name string `json:"name"`
}

func (o output) staging() string          { return filepath.Join(o.Dir, stagingName) }
func (o output) visible() string          { return filepath.Join(o.Dir, o.Name+visibleExt) }
func (o output) hidden(ext string) string { return filepath.Join(o.staging(), o.Name+ext) }

// shown is the size of the visible file, or 0 if there is none.
func (o output) shown() (int64, error) {
	info, err := os.Stat(o.visible())
	if err != nil {
		return 0, ignoreMissing(err)
	}
	return info.Size(), nil
}

// publish makes or replaces the visible file, all at once, by way of a hidden copy. Once that is written,
// approve, which may be nil, is given its path and can call the rename off.
func (o output) publish(content io.Reader, approve func(path string) error) error {
	pending, err := renameio.NewPendingFile(o.visible(), renameio.WithTempDir(o.staging()), renameio.WithPermissions(filePermissions))
	if err != nil {
		return err
	}
	_, err = io.Copy(pending, content)
	if err == nil && approve != nil {
		err = approve(pending.Name())
	}
	if err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err := errors.Join(err, pending.Cleanup()); err != nil {
		return err
	}
	return syncPath(o.Dir)
}

// removeCopies removes the hidden copies but one. Whoever is making them can then no longer show them.
func (o output) removeCopies(except string) error {
	entries, err := os.ReadDir(o.staging())
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "."+o.Name+visibleExt) && name != filepath.Base(except) {
			err = errors.Join(err, ignoreMissing(os.Remove(filepath.Join(o.staging(), name))))
		}
	}
	return err
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
