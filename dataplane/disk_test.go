package dataplane_test

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/galestream/gale/dataplane"
	"github.com/galestream/gale/dataplane/internal/epoch"
	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/state/statetest"
	"github.com/galestream/gale/topology"
)

// startSpilling starts a topology whose bolt "count" needs a disk.
func startSpilling(t *testing.T, open func(*epoch.Epoch) (state.Disk, error)) *rig {
	const keys = 5000
	b := exactly(1)
	var gate atomic.Int64
	gate.Store(keys)
	gatedNumbers(b, keys, &gate)
	b.Bolt("count", func(t topology.Task) (topology.Bolt, error) {
		counts := topology.NewState[int](t, "counts")
		return topology.BoltFunc(func(in topology.Tuple, _ topology.Output) error {
			*counts.At(in)++
			return nil
		}), nil
	}).ByFields("numbers", "n").Stateful()
	return startWith(t, fsm.Format, dataplane.RunOnDisk(open), b)
}

// largeDisk takes longer to empty than a task may take to stop.
type largeDisk struct {
	statetest.Disk
	closed atomic.Bool
}

func (d *largeDisk) Close() {
	time.Sleep(dataplane.StopLimit + time.Second/2)
	d.closed.Store(true)
}

func TestATaskIsNotStuckWhileItsStateIsRemovedFromTheDisk(t *testing.T) {
	t.Parallel()
	var disk largeDisk
	r := startSpilling(t, func(*epoch.Epoch) (state.Disk, error) { return &disk, nil })
	r.awaitStatus(fsm.Finished)
	r.workers[1].stop()
	if !disk.closed.Load() {
		t.Error("the worker has ended before its disk was emptied")
	}
}

func TestATaskThatWaitsForTheDiskSaysSo(t *testing.T) {
	t.Parallel()
	r := startSpilling(t, func(e *epoch.Epoch) (state.Disk, error) {
		e.DiskFailed(syscall.ENOSPC)
		return nil, syscall.ENOSPC
	})
	r.await("reason", func() bool {
		blocking := r.metricsOf("count").Blocking
		return blocking != nil && strings.Contains(blocking.Why, "disk") && blocking.Stack == ""
	})
}
