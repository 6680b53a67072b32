package api

import (
	"testing"

	"github.com/galestream/gale/api/types"
	"github.com/galestream/gale/fsm"
)

func TestTheStoredKindsOfEventAreThoseThatClientsKnow(t *testing.T) {
	for stored, public := range map[fsm.EventKind]string{
		fsm.ElectionEvent: types.EventElection, fsm.NodeEvent: types.EventNode, fsm.SettingsEvent: types.EventSettings,
		fsm.TopologyEvent: types.EventTopology, fsm.MoveEvent: types.EventMove, fsm.RestartEvent: types.EventRestart,
		fsm.CheckpointEvent: types.EventCheckpoint, fsm.RollbackEvent: types.EventRollback,
	} {
		if string(stored) != public {
			t.Errorf("the API would send %q for %q", stored, public)
		}
	}
}
