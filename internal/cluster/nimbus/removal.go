package nimbus

import (
	"context"
	"time"

	"github.com/galestream/gale/fsm"
	"github.com/galestream/gale/internal/backoff"
	"github.com/galestream/gale/internal/cluster/consensus"
	"github.com/galestream/gale/internal/cluster/wait"
)

// lastRemovalRetry is the longest pause after a failure to copy blobs.
const lastRemovalRetry = 30 * time.Second

// finishRemovals expels each node that is to be removed, once it is empty and its blobs are safe. The
// group then takes it out of Raft. Copying may take minutes, so this runs beside the scheduling.
func (n *nimbus) finishRemovals(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		changed := n.Machine.Changed()
		if err := n.expelReady(ctx); err != nil && ctx.Err() == nil {
			n.Log.Warn("cannot remove a node yet", "error", err)
			failures++
			backoff.Sleep(ctx, backoff.Delay(failures, probeEvery, lastRemovalRetry))
			continue
		}
		failures = 0
		wait.Any(ctx, reconcileEvery, changed)
	}
}

func (n *nimbus) expelReady(ctx context.Context) error {
	state := n.Machine.State()
	leaving := func(id string) bool { return state.Departures[id] == fsm.Remove }
	for _, m := range n.Group.Members() {
		if leaving(m.ID) && !state.Expelled(m.ID) && len(state.On(m.ID)) == 0 && n.Group.CanSpare(leaving) {
			if err := n.expel(ctx, state, m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *nimbus) expel(ctx context.Context, state *fsm.State, m consensus.Member) error {
	for name := range state.Blobs() {
		if err := n.Blobs.Evacuate(ctx, name, func(id string) bool { return state.Departures[id] != fsm.Remove }); err != nil {
			return err
		}
	}
	// A refusal means that the removal was cancelled meanwhile.
	_, err := n.commit(ctx, fsm.Command{Expel: &fsm.Expel{Node: m.ID}})
	return err
}
