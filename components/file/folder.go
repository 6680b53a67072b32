package file

import (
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
	stagingName = disk.StagingName
	visibleExt  = ".jsonl"
	journalExt  = ".part"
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
	// markerName is the file that shows this to be the run's folder. The marker has the id that the run began with.
	// A restore gives it another, but its tasks must still inherit the journals of their predecessors.
	markerName string
	marker     marker
	// latest is the newest timestamp in any name. New names sort after it, even if the clock has gone back.
	latest  time.Time
	rolling rolling
	copier  copier
}

// openFolder makes the folder unless the run has used it before, checks that all tasks see the same one, and recovers
// what crashed tasks left in it.
func openFolder(task topology.Task, dir string) (*folder, error) {
	f := &folder{task: task, dir: dir, staging: filepath.Join(dir, stagingName)}
	// Recovery treats a missing file as already recovered, so check afterwards that the folder has not gone meanwhile.
	for _, step := range []func() error{f.agreeOnMarker, f.checkMarker, f.findLatest, f.recoverAll, f.checkMarker} {
		if err := step(); err != nil {
			return nil, f.cannotOpen(err)
		}
	}
	if recent := f.sweep(); len(recent) > 0 {
		task.Go(func() error {
			f.recoverOnceIdle(recent)
			return nil
		})
	}
	return f, nil
}

// cannotOpen marks an error from openFolder. One that will not pass by itself is fatal, unless the folder has worked
// before.
func (f *folder) cannotOpen(err error) error {
	permanent := errors.Is(err, errUnavailable) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EROFS)
	if !permanent || f.task.Restarted() && f.task.Agreed(f.markerKey()) {
		return f.outage(err)
	}
	return topology.Fatal(fmt.Errorf("cannot write to %s: %w", f.dir, err))
}

func (f *folder) findLatest() error {
	for _, dir := range []string{f.staging, f.dir} {
		names, err := disk.Names(dir)
		if err != nil {
			return err
		}
		for _, name := range names {
			if stamp, _, ok := cutStamp(name); ok && stamp.After(f.latest) {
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

// nameInfix is the part of a name between its timestamp and the task's index.
func (f *folder) nameInfix(run string) string { return "-" + run + "-" + f.task.Component() + "-" }

// ownerOf returns the task that is responsible for a file which this component made in a run, even if the number of
// tasks has changed since. ours is false for any other name.
func (f *folder) ownerOf(name, run string) (index int, ours bool) {
	_, rest, stamped := cutStamp(name)
	rest, owned := strings.CutPrefix(rest, f.nameInfix(run))
	maker, err := strconv.ParseUint(rest, 10, 16)
	return int(maker) % f.task.Count(), stamped && owned && err == nil
}

func (f *folder) outage(err error) error {
	if err == nil {
		return nil
	}
	return topology.Transient(fmt.Errorf("cannot write to %s: %w", f.dir, err))
}

// nextOutput returns a name that has run in it and ends in suffix, unless the folder is unavailable.
func (f *folder) nextOutput(run, suffix string) (output, error) {
	if err := f.checkMarker(); err != nil {
		return output{}, err
	}
	f.latest = f.latest.Add(time.Microsecond)
	if now := f.task.Now(); now.After(f.latest) {
		f.latest = now
	}
	return output{f.dir, fmt.Sprintf("%s%s%d%s", f.latest.UTC().Format(stampLayout), f.nameInfix(run), f.task.Index(), suffix)}, nil
}

// newSegment starts a file, whose journal has the extension ext.
func (f *folder) newSegment(out output, ext string) (*segment, error) {
	journal, err := os.OpenFile(out.hidden(ext), os.O_RDWR|os.O_CREATE|os.O_EXCL, filePermissions)
	if err != nil {
		return nil, err
	}
	// A task that has been replaced, but is still running, could have used the name since findLatest.
	_, err = disk.FreshStat(out.visible())
	if err == nil {
		err = fmt.Errorf("%s: %w", out.visible(), fs.ErrExist)
	} else {
		err = syncPath(f.staging)
	}
	if err != nil {
		journal.Close()
		return nil, errors.Join(err, os.Remove(journal.Name()))
	}
	return &segment{folder: f, output: out, journal: journal, started: f.task.Now()}, nil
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
