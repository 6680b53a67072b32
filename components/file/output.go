package file

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/components/file/internal/disk"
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

// copyPrefix starts the names of the hidden copies, one of which is renamed to make or replace the visible file.
func (o output) copyPrefix() string { return "." + o.Name + visibleExt }

func (o output) newCopyPath() string {
	return filepath.Join(o.staging(), o.copyPrefix()+rand.Text()[:10])
}

// removeCopies removes all hidden copies but one. The tasks that are making them can then no longer publish them.
func (o output) removeCopies(except string) error {
	names, err := disk.Names(o.staging())
	for _, name := range names {
		if strings.HasPrefix(name, o.copyPrefix()) && name != filepath.Base(except) {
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
