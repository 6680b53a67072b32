package dataplane

import (
	"syscall"

	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/state/statetest"
)

// The effects of a tiny budget.
const (
	spills       = "records spilled"
	diskReads    = "reads of state from disk"
	diskFailures = "disk failures"
)

// tinyBudget holds a few cells of each table.
const tinyBudget = 4 << 10

// diskFailsOneIn is the odds that a use of the disk fails.
const diskFailsOneIn = 5000

func (w *simWorker) tinyBudget(e *epoch.Epoch) *state.Budget {
	return state.NewBudget(tinyBudget, func() (state.Disk, error) { return &simDisk{worker: w, epoch: e}, nil })
}

// simDisk fails now and then.
type simDisk struct {
	statetest.Disk
	worker *simWorker
	epoch  *epoch.Epoch
}

// use comes before each.
func (d *simDisk) use(effect string, failure error) {
	d.worker.effects[effect]++
	if d.Err == nil && d.worker.oneIn(diskFailsOneIn) {
		d.worker.effects[diskFailures]++
		d.Err = failure
		d.epoch.DiskFailed(failure)
	}
}

func (d *simDisk) Get(key []byte) ([]byte, error) {
	d.use(diskReads, syscall.EIO)
	return d.Disk.Get(key)
}

func (d *simDisk) Scan(from, to []byte, backward bool, yield func(key, value []byte) bool) error {
	d.use(diskReads, syscall.EIO)
	return d.Disk.Scan(from, to, backward, yield)
}

// Write may fail part of the way through.
func (d *simDisk) Write(entries func(yield func(key, value []byte) bool)) error {
	return d.Disk.Write(func(yield func(key, value []byte) bool) {
		entries(func(key, value []byte) bool {
			d.use(spills, syscall.ENOSPC)
			return yield(key, value)
		})
	})
}
