package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/resources"
	"github.com/galestream/gale/internal/scratch"
	"github.com/galestream/gale/internal/workerdir"
)

// The logs of workers that are gone are kept for keepFolders, and only the latest keptFolders and keptBytes of them.
const (
	keepFolders = 24 * time.Hour
	keptFolders = 1000
	keptBytes   = 256 << 20
)

func (s *Supervisor) dir(k key) string {
	return filepath.Join(s.Dir, fsm.WorkerName(k.topology, k.worker))
}

// folders lists the workers that have a folder.
func (s *Supervisor) folders() []key {
	entries, _ := os.ReadDir(s.Dir) // it is made with the first worker
	var keys []key
	for _, entry := range entries {
		topology, number, _ := strings.Cut(entry.Name(), ".")
		if n, err := strconv.Atoi(number); err == nil {
			keys = append(keys, key{topology, n})
		}
	}
	return keys
}

// oldFolder is the folder of a worker that is gone.
type oldFolder struct {
	dir     string
	written time.Time
	bytes   int64
}

func oldFolderAt(dir string) oldFolder {
	folder := oldFolder{dir: dir}
	for _, path := range workerdir.Logs(dir) {
		if info, err := os.Stat(path); err == nil {
			folder.bytes += info.Size()
			if info.ModTime().After(folder.written) {
				folder.written = info.ModTime()
			}
		}
	}
	return folder
}

// expiredFolders returns the folders that are not to be kept. The newest is kept whatever its size.
func expiredFolders(all []oldFolder, now time.Time) []oldFolder {
	slices.SortFunc(all, func(a, b oldFolder) int { return b.written.Compare(a.written) })
	var bytes int64
	for i, folder := range all {
		bytes += folder.bytes
		if i == keptFolders || i > 0 && bytes > keptBytes || now.Sub(folder.written) > keepFolders {
			return all[i:]
		}
	}
	return nil
}

// removeOldFolders runs on the goroutine that starts workers, so no folder comes back into use meanwhile.
func (s *Supervisor) removeOldFolders() {
	folders := s.folders()
	s.mu.Lock()
	folders = slices.DeleteFunc(folders, func(k key) bool { return s.workers[k] != nil })
	s.foldersChanged = false
	s.mu.Unlock()
	// A worker that was killed leaves its scratch folder, which may be slow to remove.
	s.goroutines.Go(func() {
		for _, k := range folders {
			scratch.Sweep(s.dir(k))
		}
	})
	var all []oldFolder
	for _, k := range folders {
		all = append(all, oldFolderAt(s.dir(k)))
	}
	for _, folder := range expiredFolders(all, time.Now()) {
		if err := os.RemoveAll(folder.dir); err != nil {
			s.Log.Warn("cannot remove an old worker's folder", "error", err)
		}
	}
}

func resourcesDir(workerDir string) string { return filepath.Join(workerDir, "resources") }

// unpack gives a worker its own copy of the job's resources, and returns the folder, or "" if there are none.
// It does so for every launch, so nothing depends on files having survived a crash.
func (s *Supervisor) unpack(ctx context.Context, job fsm.Job, workerDir string) (string, error) {
	if job.Spec.Resources == "" {
		return "", nil
	}
	path, err := s.Resources(ctx, job.Spec.Resources)
	if err != nil {
		return "", err
	}
	archive, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	folder, err := resources.Unpack(archive, resourcesDir(workerDir))
	if err != nil {
		return "", fmt.Errorf("unpack its resources: %w", err)
	}
	return folder, nil
}

// dropResources frees the copy of a worker that is gone. It moves the copy aside first, as the removal
// may be slow. Whatever is left goes with the worker's folder.
func (s *Supervisor) dropResources(k key) {
	aside := resourcesDir(s.dir(k)) + "-" + rand.Text()
	if err := os.Rename(resourcesDir(s.dir(k)), aside); errors.Is(err, fs.ErrNotExist) {
		return
	}
	s.goroutines.Go(func() {
		if err := os.RemoveAll(aside); err != nil {
			s.Log.Warn("cannot remove an old worker's resources", "error", err)
		}
	})
}
