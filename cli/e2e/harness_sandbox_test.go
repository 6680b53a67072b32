package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// sandbox is a folder with its own home, temporary folder and link to the binary. Nodes and workers run
// programs from within it, which is how they are told from all other processes, whoever their parent is.
type sandbox string

func newSandbox() (sandbox, error) {
	dir, err := os.MkdirTemp(scratch, "")
	if err != nil {
		return "", err
	}
	s := sandbox(dir)
	return s, errors.Join(os.Mkdir(s.path("home"), 0o700), os.Mkdir(s.path("tmp"), 0o700), os.Link(filepath.Join(scratch, "gale"), s.path("gale")))
}

func (s sandbox) path(name string) string { return filepath.Join(string(s), name) }

// variables has race reports written to files, where they are found even if a process's log is deleted.
func (s sandbox) variables() []string {
	return []string{
		"HOME=" + s.path("home"), "XDG_CACHE_HOME=" + s.path("home/.cache"), "TMPDIR=" + s.path("tmp"),
		"GORACE=atexit_sleep_ms=0 log_path=" + s.path("race"),
	}
}

// processes returns the command lines of the sandbox's live processes, by pid.
func (s sandbox) processes() map[int]string {
	all := commandLines()
	maps.DeleteFunc(all, func(_ int, line string) bool { return !strings.HasPrefix(line, string(s)+"/") })
	return all
}

func (s sandbox) running(pid int) bool { return s.processes()[pid] != "" }

// audit reports data races, and processes that are left, which it ends.
func (s sandbox) audit() (err error) {
	for pid, line := range s.processes() {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		err = errors.Join(err, fmt.Errorf("process %d was left running: %s", pid, line))
	}
	return errors.Join(err, s.races())
}

func (s sandbox) races() error {
	reports, err := filepath.Glob(s.path("race.*"))
	for _, report := range reports {
		err = errors.Join(err, errors.New(contents(report)))
	}
	return err
}

// logs returns the end of each node's and worker's log, but for the workers whose folders skip picks.
func (s sandbox) logs(skip func(workerFolder string) bool) string {
	const shown = 4 << 10
	var all strings.Builder
	_ = filepath.WalkDir(string(s), func(path string, entry fs.DirEntry, _ error) error { // it skips what it cannot read
		if filepath.Ext(path) == ".log" && (entry.Name() != "worker.log" || !skip(filepath.Dir(path))) {
			text := contents(path)
			fmt.Fprintf(&all, "\n--- %s\n%s", strings.TrimPrefix(path, string(s)+"/"), text[max(0, len(text)-shown):])
		}
		return nil
	})
	return all.String()
}

// contents returns "" for a file that is not there yet.
func contents(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
