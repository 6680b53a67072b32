package epoch

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/galestream/gale/internal/control"
	"github.com/galestream/gale/internal/scratch"
)

// Disk is a worker's use of its machine's disk.
type Disk struct {
	// Scratch is for files that need not outlast the worker. An error in using one goes to Epoch.DiskFailed.
	Scratch *scratch.Folder
	// Local says that this is a local run, which ends if its disk fails.
	Local bool
}

// DiskFailed says that a file in Scratch cannot be written or read. The epoch then commits nothing more, and a later one
// tries again from the last checkpoint. Any goroutine may call it.
func (e *Epoch) DiskFailed(err error) {
	if e.Ctx.Err() != nil || e.PendingFailure() != nil {
		return
	}
	condition, remedy := "is failing", "check it"
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		condition, remedy = "is full", "make room on it"
	}
	trouble := fmt.Sprintf("the disk of %s, where state is kept, %s", e.Scratch.Parent(), condition)
	if e.Local {
		e.Fail(fmt.Sprintf("%s; %s, or choose another with --state-dir or TMPDIR: %v", trouble, remedy, err))
		return
	}
	e.RollBack(trouble, control.Transient)
	e.Report(fmt.Errorf("%s; %s: %w", trouble, remedy, err))
}
