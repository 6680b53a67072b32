package file

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/components/file/internal/disk"
	"github.com/galestream/gale/topology"
)

const (
	stagingName  = ".gale"
	markerPrefix = "run-"
	visibleExt   = ".jsonl"
	journalExt   = ".part"
	// stampLayout starts every name. It has a fixed width, so that names sort by time.
	stampLayout = "20060102T150405.000000Z"

	// Both are narrowed by the umask.
	filePermissions   = 0o666
	folderPermissions = 0o777
)

// folder is one task's use of the output folder. The names of its files start with STAMP-RUN-COMPONENT-INDEX.
type folder struct {
	task         topology.Task
	dir, staging string
	// run is the id that the run began with. A restore gives it another, but its tasks must still
	// inherit the journals of their predecessors.
	run string
	// latest is the newest stamp seen, which new names follow even if the clock has gone back.
	latest  time.Time
	rolling rolling
}

// openFolder makes the folder, checks that all tasks see the same one, and salvages what crashed
// tasks left in it.
func openFolder(task topology.Task, dir string) (*folder, error) {
	f := &folder{task: task, dir: dir, staging: filepath.Join(dir, stagingName)}
	for _, step := range []func() error{f.checkShared, f.findLatest, f.salvageAll} {
		err := step()
		if err == nil {
			continue
		}
		err = fmt.Errorf("cannot write to %s: %w", dir, err)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EROFS) {
			err = topology.Fatal(err)
		}
		return nil, err
	}
	return f, nil
}

// checkShared has every task propose a marker file of its own, and look for the one that won. That one
// stays, for the tasks that open later. Each folder has its own, since an update may name another.
func (f *folder) checkShared() error {
	if err := makeFolders(f.staging); err != nil {
		return err
	}
	mine := filepath.Join(f.staging, markerPrefix+f.task.Run()+"-"+rand.Text())
	note := "The tasks of " + f.task.Component() + " look for this file to know that they share a folder. It can go once the run has ended.\n"
	if err := cmp.Or(os.WriteFile(mine, []byte(note), filePermissions), syncPath(mine), syncPath(f.staging)); err != nil {
		_ = os.Remove(mine) // it may not exist
		return err
	}
	agreed, err := f.task.Agree("marker in "+f.dir, filepath.Base(mine))
	f.run = strings.TrimPrefix(agreed[:max(0, strings.LastIndexByte(agreed, '-'))], markerPrefix)
	if err != nil || agreed == filepath.Base(mine) {
		return err // the proposal may have won even so, and then the marker is needed
	}
	_, err = os.Stat(filepath.Join(f.staging, agreed))
	if errors.Is(err, fs.ErrNotExist) {
		err = topology.Fatal(fmt.Errorf("it is not the folder that the run began with; %s, and %s in it must stay until the run ends", disk.MustBeShared, stagingName))
	}
	return errors.Join(err, os.Remove(mine))
}

func (f *folder) findLatest() error {
	for _, dir := range []string{f.staging, f.dir} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if stamp, _, ok := cutStamp(entry.Name()); ok && stamp.After(f.latest) {
				f.latest = stamp
			}
		}
	}
	return nil
}

func cutStamp(name string) (stamp time.Time, rest string, ok bool) {
	n := min(len(stampLayout), len(name))
	stamp, err := time.Parse(stampLayout, name[:n])
	return stamp, name[n:], err == nil
}

// owner is the part of a name between its stamp and the task's index.
func (f *folder) owner(run string) string { return "-" + run + "-" + f.task.Component() + "-" }

// heir gives each file that this component made in a run one heir among the tasks, whatever their number
// was when it was made. ours is false for any other name.
func (f *folder) heir(name, run string) (index int, ours bool) {
	_, rest, stamped := cutStamp(name)
	rest, owned := strings.CutPrefix(rest, f.owner(run))
	maker, err := strconv.ParseUint(rest, 10, 16)
	return int(maker) % f.task.Count(), stamped && owned && err == nil
}

func (f *folder) explain(err error) error {
	if err == nil {
		return nil
	}
	return topology.Transient(fmt.Errorf("cannot write to %s: %w", f.dir, err))
}

// newSegment starts a file whose name has run in it and ends in suffix. Its journal has the extension ext.
func (f *folder) newSegment(run, suffix, ext string) (*segment, error) {
	if err := makeFolders(f.staging); err != nil {
		return nil, err
	}
	f.latest = f.latest.Add(time.Microsecond)
	if now := f.task.Now(); now.After(f.latest) {
		f.latest = now
	}
	out := output{f.dir, fmt.Sprintf("%s%s%d%s", f.latest.UTC().Format(stampLayout), f.owner(run), f.task.Index(), suffix)}
	journal, err := os.OpenFile(out.hidden(ext), os.O_RDWR|os.O_CREATE|os.O_EXCL, filePermissions)
	if err != nil {
		return nil, err
	}
	// A superseded task that is still running could have used the name since findLatest.
	if _, err = os.Lstat(out.visible()); err == nil {
		err = fmt.Errorf("%s: %w", out.visible(), fs.ErrExist)
	} else {
		err = syncPath(f.staging)
	}
	if err != nil {
		journal.Close()
		return nil, errors.Join(err, os.Remove(journal.Name()))
	}
	return &segment{output: out, journal: journal, started: f.task.Now()}, nil
}

// makeFolders is os.MkdirAll, made durable.
func makeFolders(dir string) error {
	existing := dir
	for existing != filepath.Dir(existing) {
		if _, err := os.Stat(existing); err == nil {
			break
		}
		existing = filepath.Dir(existing)
	}
	if err := os.MkdirAll(dir, folderPermissions); err != nil {
		return err
	}
	for ; dir != existing; dir = filepath.Dir(dir) {
		if err := syncPath(filepath.Dir(dir)); err != nil {
			return err
		}
	}
	return nil
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}
