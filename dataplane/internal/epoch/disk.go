package epoch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/galestream/gale/dataplane/internal/system"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/scratch"
)

const (
	// A disk that has failed is tried again after a time between these two.
	firstDiskRetry, slowestDiskRetry = time.Second, 10 * time.Second
	// diskWellAfter is how long a disk must work for its failures to be forgotten.
	diskWellAfter = 10 * time.Minute
)

// Disk is a worker's use of its machine's disk.
type Disk struct {
	// Scratch is for files that need not outlast the worker. An error in using one goes to Epoch.DiskFailed.
	Scratch *scratch.Folder
	// Local says that this is a local run, which ends if its disk fails.
	Local bool

	mu       sync.Mutex
	failures int
	retryAt  time.Time
}

func (d *Disk) noteFailure(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Sub(d.retryAt) > diskWellAfter {
		d.failures = 0
	}
	d.retryAt = now.Add(backoff.Delay(d.failures, firstDiskRetry, slowestDiskRetry))
	d.failures++
}

// trouble says what is wrong with the disk, and what to do.
func (d *Disk) trouble(err error) string {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return "the disk that has the state in " + d.Scratch.Parent() + " is full; make room on it"
	}
	return "the disk that has the state in " + d.Scratch.Parent() + " is failing; check it"
}

// DiskFailed says that a file in Scratch cannot be written or read. The epoch then commits nothing more, and a later one
// tries again from the last checkpoint. Any goroutine may call it.
func (e *Epoch) DiskFailed(err error) {
	if e.Ctx.Err() != nil || e.PendingFailure() != nil {
		return
	}
	if e.Local {
		e.Fail(fmt.Sprintf("%s, or choose another with --state-dir or TMPDIR (%v)", e.trouble(err), err))
		return
	}
	e.Disk.noteFailure(time.Now())
	e.reportDisk(err)
	e.RollBack(e.trouble(err), control.Transient)
}

// reportDisk leaves out the name of the file, so that the status counts repeats of one error.
func (e *Epoch) reportDisk(err error) {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	e.Report(fmt.Errorf("%s, and the topology will go on by itself (%w)", e.trouble(err), err))
}

// RetryWrite is told of a write that has failed so many times before, and reports whether to try it again. Without
// checkpoints a restart would lose the state, so the task waits for the disk instead.
func (e *Epoch) RetryWrite(err error, failures int) bool {
	if e.Local || e.Spec.Checkpoints() {
		return false
	}
	e.reportDisk(err)
	return e.BackOff(e.Ctx, failures, slowestDiskRetry)
}

// AwaitDisk holds tasks back after the disk has failed, since restoring them would fill it again at once. It reports
// false if ctx has ended.
func (e *Epoch) AwaitDisk(ctx context.Context) bool {
	e.mu.Lock()
	wait := time.Until(e.retryAt)
	e.mu.Unlock()
	return wait <= 0 || system.Sleep(ctx, e.System, wait)
}
