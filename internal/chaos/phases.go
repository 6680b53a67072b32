package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/galestream/gale/api/types"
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

// phases says what the paused worker is doing in each phase.
var phases = map[phase]string{
	aligning:     "delays a barrier that other tasks are aligning on",
	prepared:     "has prepared a batch that is not committed",
	committed:    "has a committed batch that is not published",
	publishing:   "is in the middle of publishing a batch",
	restoring:    "is restoring its state",
	republishing: "is about to publish a restored batch",
}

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

// faultInPhase waits until a worker is paused in a phase, and returns a fault to inject while it stays there.
func (r *run) faultInPhase(ctx context.Context, p phase, s snapshot) (fault, error) {
	breakpoints := r.breakpoints()
	if err := breakpoints.arm(p); err != nil {
		return fault{}, err
	}
	var cause fault
	if p == restoring || p == republishing {
		cause = r.killWorker(s)
		if p == restoring && r.random.IntN(3) == 0 {
			cause = r.resize(ctx, s.workers)
		}
		r.logf("%s, to cause a restore", cause.description)
		if err := cause.inject(); err != nil {
			return fault{}, err
		}
	}
	if err := r.await(ctx, func(context.Context) error {
		if pid, ok := breakpoints.paused(); ok {
			s.workers = r.liveWorkers(s.topology)
			if i := slices.IndexFunc(s.workers, func(w types.Worker) bool { return w.PID == pid }); i >= 0 {
				s.target = &s.workers[i]
				return nil
			}
		}
		return fmt.Errorf("no worker %s", phases[p])
	}); err != nil {
		return fault{}, err
	}
	paused := *s.target
	choices := []func(*run, snapshot) fault{(*run).killWorker, (*run).killWorker, (*run).killWorker, (*run).killNode, (*run).freeze, (*run).partition}
	if p != publishing {
		// These may leave the paused worker to carry on.
		choices = append(choices, (*run).killLeader, func(r *run, s snapshot) fault { s.target = nil; return r.killWorker(s) })
	}
	f := choices[r.random.IntN(len(choices))](r, s)
	f.label = string(p)
	f.description = fmt.Sprintf("while pid %d %s, %s", paused.PID, phases[p], f.description)
	release := func() error {
		return errors.Join(breakpoints.release(paused.PID), signal(r.cluster.Named(paused.Node), syscall.SIGCONT, paused.PID)())
	}
	// If the paused worker is a victim but still lives, it is released only after others have taken over. That gives it
	// the best chance to do harm, as a zombie.
	if slices.Contains(f.victims, paused.PID) {
		f.heal = both(release, f.heal)
	} else {
		f.inject = both(f.inject, release)
	}
	f.victims = append(f.victims, cause.victims...)
	return f, nil
}
