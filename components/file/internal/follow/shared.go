package follow

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/components/internal/retry"
	"github.com/galestream/gale/topology"
)

// maxSamples bounds the files that a folderIdentity has, and the cursors that are compared with a folder's files.
const maxSamples = 64

// folderIdentity is the folder as the first task to open saw it. It is a stored format.
type folderIdentity struct {
	Inode uint64   `json:"ino"`
	Files []cursor `json:"files,omitempty"`
}

// checkShared makes sure that this task sees the run's folder. Otherwise a misspelt path, or a node that lacks the
// folder or has one of its own, would look like a folder in which nothing happens. It leaves no marker, since the spout
// may not be allowed to write there. A folder is the run's if it has the same inode, or a file that starts like one
// which the run began with or has read.
func checkShared(task topology.Task, settings Settings, pattern string, charset disk.Charset, read []cursor) (rootFolder, error) {
	folder := filepath.Dir(settings.Pattern)
	for !disk.IsLiteral(folder) {
		folder = filepath.Dir(folder)
	}
	info, err := os.Stat(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return rootFolder{}, cannotOpen(task, settings, fmt.Errorf("%w; the files to follow may come later, but not their folder, and on several machines %s", disk.CannotRead(folder, err), disk.MustBeShared))
	case err != nil:
		return rootFolder{}, cannotOpen(task, settings, disk.CannotRead(folder, err))
	}
	l, err := list(pattern, charset)
	if err != nil {
		return rootFolder{}, topology.Fatal(err)
	}
	if err := l.unreadable[folder]; err != nil && len(l.wanted) == 0 {
		return rootFolder{}, cannotOpen(task, settings, err)
	}
	here := folderIdentity{entryOf(folder, info).inode, l.samples()}
	proposal, _ := json.Marshal(here) // strings and numbers always encode
	agreed, err := task.Agree(settings.folderKey(), string(proposal))
	if err != nil {
		return rootFolder{}, err
	}
	var first folderIdentity
	if err := json.Unmarshal([]byte(agreed), &first); err != nil {
		return rootFolder{}, topology.Fatal(fmt.Errorf("what is stored about %s is damaged: %w", folder, err))
	}
	read = slices.DeleteFunc(slices.Clone(read), func(c cursor) bool { return c.Offset == 0 })
	if first.Inode == here.Inode || l.hasAny(slices.Concat(first.Files, read[max(0, len(read)-maxSamples):])) {
		return rootFolder{folder, here.Inode}, nil
	}
	return rootFolder{}, retry.IfRestarted(task, fmt.Errorf("%s is not the folder that the run began with, and has none of its files; on several machines %s", folder, disk.MustBeShared))
}

func (s Settings) folderKey() string { return "folder " + s.ID }

// cannotOpen marks an error as fatal, unless the task was restarted and the run has seen the folder before.
func cannotOpen(task topology.Task, settings Settings, err error) error {
	if !task.Agreed(settings.folderKey()) {
		return topology.Fatal(err)
	}
	return retry.IfRestarted(task, err)
}

// rootFolder is the deepest folder that holds all that the pattern can match.
type rootFolder struct {
	path  string
	inode uint64
}

// check returns an error while the folder is unavailable. So it does if another folder with no file to follow is in its
// place, such as an empty mount point.
func (h *rootFolder) check(l *listing) error {
	info, err := os.Stat(h.path)
	if err != nil {
		return disk.CannotRead(h.path, err)
	}
	inode := entryOf(h.path, info).inode
	if inode != h.inode && len(l.wanted) == 0 {
		return fmt.Errorf("%s is not the folder that was being followed, and has no file to follow", h.path)
	}
	h.inode = inode
	return nil
}

// samples returns the starts of some files that are not empty.
func (l *listing) samples() (some []cursor) {
	for _, e := range l.wanted {
		if len(some) == maxSamples {
			break
		}
		if s, err := e.sample(headSize, 0); err == nil && len(s.head) > 0 {
			some = append(some, cursor{Offset: int64(len(s.head)), Head: prefixHashes(s.head)})
		}
	}
	return some
}

func (l *listing) hasAny(known []cursor) bool {
	return slices.ContainsFunc(l.wanted, func(e *entry) bool {
		s, err := e.sample(headSize, 0)
		return err == nil && slices.ContainsFunc(known, func(c cursor) bool { return c.startsAs(s.head) })
	})
}
