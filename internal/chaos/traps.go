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

// moment is a point in a checkpoint or a restore at which a task can be stopped, for a fault to strike just then.
type moment string

const (
	// aligning is a relay that keeps back a barrier which the tallies have from the other relay.
	aligning moment = "aligning"
	// prepared is a sink after its Prepare, so the checkpoint cannot have been committed.
	prepared moment = "prepared"
	// committed is a sink that is about to publish a committed batch, and publishing one in the middle of that.
	committed  moment = "committed"
	publishing moment = "publishing"
	// restoring is a tally that has read its state, and republishing a sink that is given a restored batch.
	restoring    moment = "restoring"
	republishing moment = "republishing"
)

const (
	// longestHold frees a task whose run has died.
	longestHold = 5 * time.Minute
	// alignFor is ample for the other relay's barrier to arrive.
	alignFor = 25 * time.Millisecond
)

// trap is a folder in which a run and its workers meet. The run makes a file that is named after a moment. The
// first task to come to that moment renames it after its process, and waits until it is gone.
type trap struct {
	Dir topology.Path `json:"trap"`
}

const caughtPrefix = "caught-"

func (t trap) bait(m moment) string { return filepath.Join(string(t.Dir), string(m)) }
func (t trap) catch(pid int) string {
	return filepath.Join(string(t.Dir), fmt.Sprint(caughtPrefix, pid))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (t trap) arm(m moment) error { return os.WriteFile(t.bait(m), nil, 0o600) }

// spring reports whether the caller is the one that is caught.
func (t trap) spring(m moment) bool { return os.Rename(t.bait(m), t.catch(os.Getpid())) == nil }

// pass holds the caller up if it is caught.
func (t trap) pass(ctx context.Context, m moment) {
	if !t.spring(m) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, longestHold)
	defer cancel()
	for ctx.Err() == nil && exists(t.catch(os.Getpid())) {
		backoff.Sleep(ctx, pollEvery)
	}
}

// caught returns the process that is held.
func (t trap) caught() (pid int, ok bool) {
	entries, _ := os.ReadDir(string(t.Dir)) // a run that cannot read it catches nothing, and says so
	for _, entry := range entries {
		if pid, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), caughtPrefix)); err == nil {
			return pid, true
		}
	}
	return 0, false
}

func (t trap) release(pid int) error { return os.Remove(t.catch(pid)) }
