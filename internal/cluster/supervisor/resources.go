package supervisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/resources"
)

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
