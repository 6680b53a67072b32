package bounded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

// folders has the folders of the input as a task found them, by path. They tell a file that was removed, which fails
// the run, from one whose mount is lost, which is waited for.
type folders map[string]fs.FileInfo

// checkPresent makes sure that the task sees every file that is yet to be read to its end.
func checkPresent(task topology.Task, files [][]*piece) (folders, error) {
	seen := folders{}
	var opener disk.Opener
	for _, pieces := range files {
		in := pieces[0].input
		info, err := opener.Stat(in.Path)
		if err == nil && info.Size() < in.Size {
			return nil, topology.Fatal(fmt.Errorf("%s has %d bytes, but had %d when the run began; %s; %s", in.Path, info.Size(), in.Size, putItBack, disk.MustBeShared))
		}
		if dir := filepath.Dir(in.Path); err == nil && seen[dir] == nil {
			seen[dir], err = os.Stat(dir)
		}
		if err == nil {
			continue
		}
		err = fmt.Errorf("this task does not see the files that the run began with: %w; %s, and the files must stay until the run ends", disk.CannotRead(in.Path, err), disk.MustBeShared)
		if seen.showRemoved(in.Path) {
			return nil, topology.Fatal(err)
		}
		return nil, retry.IfRestarted(task, err)
	}
	return seen, nil
}

// showRemoved reports whether a file is missing from the folder that had it, or from one that is no empty mount point.
func (seen folders) showRemoved(path string) bool {
	dir := filepath.Dir(path)
	folder, err := disk.Open(dir)
	if err != nil {
		return false
	}
	defer folder.Close()
	info, err := folder.Stat()
	if err != nil {
		return false
	}
	if names, _ := folder.Readdirnames(1); len(names) == 0 && !os.SameFile(info, seen[dir]) {
		return false
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	// The folder may have gone just before the file was looked for.
	after, err := os.Stat(dir)
	return err == nil && os.SameFile(info, after)
}
