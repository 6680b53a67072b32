package supervisor

import (
	"os"
	"slices"
	"time"

	"github.com/galestream/gale/internal/workerdir"
)

// The logs of workers that are gone are kept for keepFolders, and only the latest keptFolders and keptBytes of them.
const (
	keepFolders = 24 * time.Hour
	keptFolders = 1000
	keptBytes   = 256 << 20
)

// oldFolder is the folder of a worker that is gone.
type oldFolder struct {
	dir     string
	written time.Time
	bytes   int64
}

func oldFolderAt(dir string) oldFolder {
	r := oldFolder{dir: dir}
	for _, path := range workerdir.Logs(dir) {
		if info, err := os.Stat(path); err == nil {
			r.bytes += info.Size()
			if info.ModTime().After(r.written) {
				r.written = info.ModTime()
			}
		}
	}
	return r
}

// expiredFolders returns the folders that are not to be kept. The newest is kept whatever its size.
func expiredFolders(all []oldFolder, now time.Time) []oldFolder {
	slices.SortFunc(all, func(a, b oldFolder) int { return b.written.Compare(a.written) })
	var bytes int64
	for i, r := range all {
		bytes += r.bytes
		if i == keptFolders || i > 0 && bytes > keptBytes || now.Sub(r.written) > keepFolders {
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
	var all []oldFolder
	for _, k := range folders {
		all = append(all, oldFolderAt(s.dir(k)))
	}
	for _, r := range expiredFolders(all, time.Now()) {
		if err := os.RemoveAll(r.dir); err != nil {
			s.Log.Warn("cannot remove an old worker's folder", "error", err)
		}
	}
}
