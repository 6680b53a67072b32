package file

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/galestream/gale/components/file/internal/disk"
)

// A run knows its output folder by a marker file in it. Each folder has its own, since an update may name another.
const markerPrefix = "run-"

var errUnavailable = errors.New("it is away, or is not the folder that the run began with")

func (f *folder) markerKey() string { return "marker in " + f.dir }

// agreeOnMarker finds the run's marker. The first tasks each make one and propose it, and all but the winner's are
// removed. Later tasks make nothing: if the folder is missing by then, they must wait for it and not make a new one.
func (f *folder) agreeOnMarker() error {
	mine := filepath.Join(f.staging, markerPrefix+f.task.Run()+"-"+rand.Text())
	isFirst := !f.task.Agreed(f.markerKey())
	if isFirst {
		if err := f.makeMarker(mine); err != nil {
			return err
		}
	}
	agreed, err := f.task.Agree(f.markerKey(), filepath.Base(mine))
	if err != nil {
		return err // the proposal may have won even so, and then its marker is needed
	}
	f.marker = filepath.Join(f.staging, agreed)
	f.run = strings.TrimPrefix(agreed[:max(0, strings.LastIndexByte(agreed, '-'))], markerPrefix)
	if isFirst && f.marker != mine {
		return os.Remove(mine)
	}
	return nil
}

func (f *folder) makeMarker(path string) error {
	if err := makeFolders(f.staging); err != nil {
		return err
	}
	committable := "The tasks of " + f.task.Component() + " look for this file to know that they share a folder. It can go once the run has ended.\n"
	err := cmp.Or(os.WriteFile(path, []byte(committable), filePermissions), syncPath(path), syncPath(f.staging))
	if err != nil {
		_ = os.Remove(path) // it may not exist
	}
	return err
}

// checkMarker returns errUnavailable if the folder is missing, or another is in its place.
func (f *folder) checkMarker() error {
	_, err := os.Stat(f.marker)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; %s, and %s in it must stay until the run ends; if it is gone for good, make the empty file %s", errUnavailable, disk.MustBeShared, stagingName, f.marker)
	}
	return err
}
