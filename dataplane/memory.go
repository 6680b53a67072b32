package dataplane

import (
	"cmp"

	"github.com/galestream/gale/internal/state"
	"github.com/galestream/gale/internal/state/spill"
	"github.com/galestream/gale/topology"
)

// stateShare divides a worker's memory to give its default state_memory. State takes up to twice its budget, with the
// disk's cache and a checkpoint under way, and the rest is for the queues and the components.
const stateShare = 3

// stateMemory returns the budget of a worker with some executors, which has so much memory if they request none.
func stateMemory(spec *topology.Spec, executors []int, memory topology.Size) topology.Size {
	const mib = 1 << 20
	share := cmp.Or(spec.MemoryLimit(executors), memory) / stateShare
	return cmp.Or(spec.Config.StateMemory, max(share/mib, 1)*mib)
}

// newBudget returns that of the epoch. Only a topology without checkpoints moves executors within one, and they make do with it.
func (r *run) newBudget() *state.Budget {
	limit := int64(stateMemory(r.Spec, r.Placement().In(r.Identity.Worker), r.worker.config.Memory))
	open := r.worker.openDisk
	if open == nil {
		open = spill.New(r.Ctx, spill.Config{Dir: r.Scratch.Path, Budget: limit, Log: r.Log, Retry: r.RetryWrite, Failed: r.DiskFailed}).Open
	}
	return state.NewBudget(limit, open)
}
