package fsm

import (
	"maps"

	"github.com/hashicorp/raft"
)

// Recovery is a machine for raft.RecoverCluster, which replays a survivor's log into it and stores its
// snapshot. That holds the Recovered state.
type Recovery struct {
	*Machine
	Survivor, Suffix string
	// Choices come from a History of the same log.
	Choices []Choice
}

// Snapshot implements raft.FSM.
func (r Recovery) Snapshot() (raft.FSMSnapshot, error) {
	if r.stuck {
		return nil, <-r.broken
	}
	state := *r.State()
	state.Topologies = maps.Clone(state.Topologies)
	for _, c := range r.Choices {
		if c.Earlier != nil {
			earlier := *c.Earlier
			earlier.Born = state.Topologies[earlier.ID].Born
			state.Topologies[earlier.ID] = &earlier
		}
	}
	return snapshotOf(state.Recovered(r.Survivor, r.Suffix)), nil
}
