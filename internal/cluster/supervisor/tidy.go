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

// remains is the folder of a worker that is gone.
type remains struct {
	dir     string
	written time.Time
	bytes   int64
}

func remainsIn(dir string) remains {
	r := remains{dir: dir}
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

// surplus returns those that are not to be kept. The latest is, whatever its size.
func surplus(all []remains, now time.Time) []remains {
	slices.SortFunc(all, func(a, b remains) int { return b.written.Compare(a.written) })
	var bytes int64
	for i, r := range all {
		bytes += r.bytes
		if i == keptFolders || i > 0 && bytes > keptBytes || now.Sub(r.written) > keepFolders {
			return all[i:]
		}
	}
	return nil
}

// tidy runs on the goroutine that starts workers, so no folder comes back into use meanwhile.
func (s *Supervisor) tidy() {
	folders := s.folders()
	s.mu.Lock()
	folders = slices.DeleteFunc(folders, func(k key) bool { return s.workers[k] != nil })
	s.untidy = false
	s.mu.Unlock()
	var all []remains
	for _, k := range folders {
		all = append(all, remainsIn(s.dir(k)))
	}
	for _, r := range surplus(all, time.Now()) {
		if err := os.RemoveAll(r.dir); err != nil {
			s.Log.Warn("cannot remove an old worker's folder", "error", err)
		}
	}
}
