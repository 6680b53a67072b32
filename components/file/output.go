package file

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/google/renameio/v2"
)

// output names one visible file, and the hidden ones that it is made from. Tasks on other machines change them, so
// no decision about them may rest on os.Stat or os.Open, which can answer from a cache. See disk.Open.
type output struct {
	Dir  string `json:"dir"`
	Name string `json:"name"`
}

func (o output) staging() string          { return filepath.Join(o.Dir, stagingName) }
func (o output) visible() string          { return filepath.Join(o.Dir, o.Name+visibleExt) }
func (o output) hidden(ext string) string { return filepath.Join(o.staging(), o.Name+ext) }

// visibleSize is the size of the visible file, or 0 if there is none.
func (o output) visibleSize() (int64, error) {
	info, err := disk.FreshStat(o.visible())
	if err != nil {
		return 0, ignoreMissing(err)
	}
	return info.Size(), nil
}

// publish makes or replaces the visible file atomically, by renaming a hidden copy. Before the rename, fence, which may
// be nil, is given the copy's path, and can prevent the rename by returning an error.
func (o output) publish(content io.Reader, fence func(path string) error) error {
	pending, err := renameio.NewPendingFile(o.visible(), renameio.WithTempDir(o.staging()), renameio.WithPermissions(filePermissions))
	if err != nil {
		return err
	}
	_, err = io.Copy(pending, content)
	if err == nil && fence != nil {
		err = fence(pending.Name())
	}
	if err == nil {
		err = pending.CloseAtomicallyReplace()
	}
	if err := errors.Join(err, pending.Cleanup()); err != nil {
		return err
	}
	return syncPath(o.Dir)
}

// removeCopies removes all hidden copies but one. The tasks that are making them can then no longer publish them.
func (o output) removeCopies(except string) error {
	names, err := disk.Names(o.staging())
	for _, name := range names {
		if strings.HasPrefix(name, "."+o.Name+visibleExt) && name != filepath.Base(except) {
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
