package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/topology"
)

// phase is a point in a checkpoint or a restore at which a task can be paused, so that a fault hits just then.
type phase string

const (
	// aligning is a relay that delays a barrier which the tallies already have from the other relay.
	aligning phase = "aligning"
	// prepared is a sink after its Prepare, so the checkpoint cannot have been committed.
	prepared phase = "prepared"
	// committed is a sink that is about to publish a committed batch, and publishing one in the middle of that.
	committed  phase = "committed"
	publishing phase = "publishing"
	// restoring is a tally that has read its state, and republishing a sink that is given a restored batch.
	restoring    phase = "restoring"
	republishing phase = "republishing"
)

const (
	// maxPause releases a task if the chaos run has died.
	maxPause = 5 * time.Minute
	// alignFor is long enough for the other relay's barrier to arrive.
	alignFor = 25 * time.Millisecond
)

// breakpoints is a folder through which a run pauses its workers' tasks. The run creates a file that is named after a
// phase. The first task to reach that phase renames the file after its own pid, and waits until the run removes it.
type breakpoints struct {
	Dir topology.Path `json:"trap"`
}

const pausedPrefix = "caught-"

func (b breakpoints) armedFile(p phase) string { return filepath.Join(string(b.Dir), string(p)) }
func (b breakpoints) pausedFile(pid int) string {
	return filepath.Join(string(b.Dir), fmt.Sprint(pausedPrefix, pid))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (b breakpoints) arm(p phase) error { return os.WriteFile(b.armedFile(p), nil, 0o600) }

// tryHit reports whether the breakpoint was armed and the caller is the first to reach it.
func (b breakpoints) tryHit(p phase) bool {
	return os.Rename(b.armedFile(p), b.pausedFile(os.Getpid())) == nil
}

// pauseIfArmed blocks the first caller to reach an armed breakpoint, until the run releases it.
func (b breakpoints) pauseIfArmed(ctx context.Context, p phase) {
	if !b.tryHit(p) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, maxPause)
	defer cancel()
	for ctx.Err() == nil && exists(b.pausedFile(os.Getpid())) {
		backoff.Sleep(ctx, pollEvery)
	}
}

// paused returns the process that has hit a breakpoint, if any.
func (b breakpoints) paused() (pid int, ok bool) {
	entries, _ := os.ReadDir(string(b.Dir)) // after an error the run times out, and says so
	for _, entry := range entries {
		if pid, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), pausedPrefix)); err == nil {
			return pid, true
		}
	}
	return 0, false
}

func (b breakpoints) release(pid int) error { return os.Remove(b.pausedFile(pid)) }
