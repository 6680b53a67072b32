package dataplane

import (
	"cmp"

	"github.com/galestream/gale/dataplane/internal/epoch"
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

// diskBudget returns the budget of an epoch. Only a topology without checkpoints moves executors within one, and they
// share what there is.
func diskBudget(e *epoch.Epoch, memory topology.Size) *state.Budget {
	limit := int64(stateMemory(e.Spec, e.Placement().In(e.Identity.Worker), memory))
	tier := spill.New(e.Ctx, spill.Config{Dir: e.Scratch.Path, Budget: limit, Log: e.Log, Retry: e.RetryWrite, Failed: e.DiskFailed})
	return state.NewBudget(limit, tier.Open)
}
