package fsm

import "github.com/hashicorp/raft"

// Recovery is a machine for raft.RecoverCluster, which replays a survivor's log into it and stores its
// snapshot. That holds the Recovered state.
type Recovery struct {
	*Machine
	Survivor, Suffix string
}

// Snapshot implements raft.FSM.
func (r Recovery) Snapshot() (raft.FSMSnapshot, error) {
	if r.stuck {
		return nil, <-r.broken
	}
	return snapshotOf(r.State().Recovered(r.Survivor, r.Suffix)), nil
}
